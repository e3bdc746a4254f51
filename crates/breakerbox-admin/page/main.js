// Draws the page from two things: what the service last said, and what the address asks for.

import { option, setOptions } from "./address.js";
import { hasToken, setToken } from "./api.js";
import { Connection } from "./connection.js";
import { Details } from "./details.js";
import { find, hasFocus, keepFocus, reveal, setText } from "./dom.js";
import { counted, moment, number } from "./format.js";
import { Grid, byUrgency, filterByName } from "./grid.js";
import { Notice } from "./notice.js";
import { Orders } from "./orders.js";
import { OutageList } from "./outages.js";
import { Overview } from "./overview.js";
import { showSwitches } from "./switches.js";

/** @typedef {import("./api.js").Data} Data */

const THEME_KEY = "breakerbox theme";
const LABELS = { connecting: "Connecting", live: "Live", lost: "Connection lost", "signed-out": "Signed out" };

const connection = new Connection(query, draw);
const lost = new Notice();
const overview = new Overview(choose);
const grid = new Grid(choose);
const outages = new OutageList(find("#outages"), (breaker) => choose({ breaker }));
const orders = new Orders(refresh);
const details = new Details(orders, () => choose({ breaker: null }));
const tokenInput = /** @type {HTMLInputElement} */ (find("#token"));

function query() {
  const selected = option("breaker");
  const [filter, range] = [option("filter")?.trim() ?? "", option("range") ?? ""];
  return String(new URLSearchParams({ ...(selected !== null && { selected }), filter, range, charts: grid.keys.join(".") }));
}

/** @type {typeof setOptions} */
function choose(changes) {
  setOptions(changes);
  draw();
  connection.follow();
}

function refresh() {
  draw();
  connection.poll();
}

function draw() {
  const { data, state } = connection;
  const [open, wanted] = [details.name, option("breaker")];
  const wasSignedOut = document.body.dataset.connection === "signed-out";
  keepFocus(() => {
    drawConnection();
    drawBoard(data, state === "live");
    orders.show(data, state === "live");
    if (data && wanted !== null) details.show(wanted, data, state === "live");
    else details.close();
  });
  if (state === "signed-out") {
    if (!wasSignedOut) tokenInput.focus();
  } else if (open !== null && details.name === null) {
    // What opened the details may have moved or gone, or have been a link.
    reveal(hasFocus(find("#outages")) ? document.activeElement : grid.buttonOf(open));
  }
}

function drawConnection() {
  const { data, state, trouble, receivedAt } = connection;
  document.body.dataset.connection = state;
  document.title = `${LABELS[state]} · breakerbox`;
  setText(find("#connection"), LABELS[state]);
  const age = data ? ` These figures are from ${moment(receivedAt)}.` : "";
  lost.show(state === "lost" ? `Connection lost. ${trouble}.${age} Trying again.` : "");
  find("#sign-in").hidden = state !== "signed-out";
  setText(find("#sign-in-error"), state === "signed-out" ? trouble : "");
  find("#sign-out").hidden = !hasToken();
  find("#read-only").hidden = data?.mayControl ?? true;

  const fleet = state === "live" ? data?.fleet : null;
  find("#fleet").hidden = !fleet;
  if (!fleet) return;
  find("#fleet").classList.toggle("alarm", !fleet.storeReachable);
  const reachable = `${counted(fleet.nodes, "node")} · store reachable`;
  setText(find("#fleet"), fleet.storeReachable ? reachable : "Store unreachable · deciding alone");
}

/**
 * @param {Data | null} data
 * @param {boolean} isLive
 */
function drawBoard(data, isLive) {
  find("#board").hidden = data === null;
  const breakers = byUrgency(data?.breakers ?? []);
  const headline = overview.show(breakers, data?.chart);
  if (isLive) document.title = `${headline} · breakerbox`;
  grid.show(breakers, data?.fleet ?? null);
  showSwitches(data?.switches ?? [], connection.poll);

  // The server filters them too, but its last answer may be for another filter.
  const entries = filterByName(data?.outages.entries ?? []);
  const omitted = entries.length === data?.outages.entries.length ? data.outages.omitted : 0;
  const none = !isLive ? "Not known while the connection is lost." : option("filter")?.trim() ? "None match the filter." : "None.";
  const more = omitted > 0 ? `${number(omitted)} more in their breakers' details.` : "";
  outages.show(entries, entries.length === 0 ? none : more);
  setText(find("#outages-since"), data ? `since ${moment(data.startedAt)}` : "");
}

function followAddress() {
  if (option("token") !== null) {
    setToken(option("token"));
    setOptions({ token: null });
  }
  document.documentElement.dataset.theme = option("theme") ?? localStorage.getItem(THEME_KEY) ?? "";
  refresh();
}

find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(tokenInput.value);
  tokenInput.value = "";
  connection.poll();
});
find("#sign-out").addEventListener("click", () => {
  connection.signOut();
  // A service that has no token lets the viewer back in.
  connection.poll();
});
find("#theme").addEventListener("click", () => {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  localStorage.setItem(THEME_KEY, root.dataset.theme);
  setOptions({ theme: null });
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  grid.filter.focus();
});
addEventListener("hashchange", followAddress);
// A hidden tab's timers may run only once a minute.
document.addEventListener("visibilitychange", () => document.hidden || connection.poll());

setText(find("#host"), location.host);
followAddress();
