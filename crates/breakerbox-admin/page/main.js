// Draws the page from two things: what the service last said, and what the address asks for.

import { option, setOptions } from "./address.js";
import { hasToken, setToken } from "./api.js";
import { Connection } from "./connection.js";
import { Details } from "./details.js";
import { find, hasFocus, keepFocus, reveal, setText } from "./dom.js";
import { counted, moment, number } from "./format.js";
import { Grid, wantedCards } from "./grid.js";
import { Notice } from "./notice.js";
import { Orders } from "./orders.js";
import { showOutages } from "./outages.js";
import { Overview } from "./overview.js";
import { showSwitches } from "./switches.js";

/** @typedef {import("./api.js").Data} Data */

const THEME_KEY = "breakerbox theme";
const LABELS = { connecting: "Connecting", live: "Live", lost: "Connection lost", "signed-out": "Signed out" };

const connection = new Connection(query, draw);
const lost = new Notice();
const overview = new Overview(choose);
const grid = new Grid(choose);
const orders = new Orders(refresh);
const details = new Details(orders, choose);
const tokenInput = /** @type {HTMLInputElement} */ (find("#token"));

function query() {
  const query = new URLSearchParams({ cards: String(wantedCards()) });
  for (const name of /** @type {const} */ (["filter", "show", "range", "route", "breaker"])) {
    const value = option(name);
    if (value !== null) query.set(name, value);
  }
  return String(query);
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
  const [open, isLive] = [details.name, state === "live"];
  const wasSignedOut = document.body.dataset.connection === "signed-out";
  keepFocus(() => {
    drawConnection();
    drawBoard(data, isLive);
    details.show(data, isLive, connection.dataQuery === query());
    orders.show(data, details.breaker, isLive);
  });
  const firstNew = grid.takeFirstNew();
  if (firstNew) reveal(firstNew);
  if (state === "signed-out") {
    if (!wasSignedOut) tokenInput.focus();
  } else if (open !== null && details.name === null) {
    // Return the focus to the route's card. The element that opened the details may have moved or gone since.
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
  find("#read-only").hidden = data?.page.mayControl ?? true;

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
  if (data && isLive) document.title = `${data.headline} · breakerbox`;
  overview.show(data);
  grid.show(data);
  showSwitches(data?.page.switches ?? [], connection.poll);

  const { outages = [], omittedOutages = 0 } = data ?? {};
  showOutages(find("#outages"), outages, (route) => choose({ route, breaker: null }));
  const none = !isLive ? "Not known while the connection is lost." : option("filter")?.trim() ? "None match the filter." : "None.";
  const more = omittedOutages > 0 ? `${number(omittedOutages)} more in the details.` : "";
  setText(find("#outages-note"), outages.length === 0 ? none : more);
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
