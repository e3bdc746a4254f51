// Polls the service, and hands what it says to the parts of the page.

import { Unauthorized, fetchData, hasToken, setToken } from "./api.js";
import { Details } from "./details.js";
import { find, setText } from "./dom.js";
import { counted, moment } from "./format.js";
import { Grid, byUrgency } from "./grid.js";
import { History } from "./history.js";
import { Overview } from "./overview.js";
import { showSwitches } from "./switches.js";
import { showTransitions } from "./transitions.js";

/** @typedef {import("./api.js").Data} Data */

const POLL_MS = 1000;
const THEME_KEY = "breakerbox theme";

const callHistory = new History();
const overview = new Overview();
const details = new Details(poll);
const grid = new Grid(callHistory, select);
const tokenInput = /** @type {HTMLInputElement} */ (find("#token"));

/** @type {{data: Data, at: number} | null} */
let latest = null;
/** @type {string | null} A breaker to open once there is data. */
let linked = null;
let timer = 0;
let polls = 0;

async function poll() {
  clearTimeout(timer);
  const own = ++polls;
  const started = performance.now();
  const answer = await fetchData(details.selected).catch((/** @type {Error} */ error) => error);
  if (own !== polls) return;
  if (answer instanceof Unauthorized) {
    askForToken();
    return;
  }
  timer = setTimeout(poll, POLL_MS - (performance.now() - started));
  if (answer instanceof Error) showLost(answer);
  else show(answer);
}

/** @param {Data} data */
function show(data) {
  latest = { data, at: Date.now() };
  callHistory.record(data);
  setConnection("live", "Live");
  const breakers = byUrgency(data.breakers);
  document.title = `${overview.show(breakers, callHistory.all)} · breakerbox`;
  grid.show(breakers);
  details.show(data, callHistory);
  showTransitions(find("#feed"), data.transitions, { named: true });
  showSwitches(data.switches, poll);
  showFleet(data.fleet);
  find("#read-only").hidden = data.mayControl;
  if (linked !== null) select(linked);
}

/** @param {Data["fleet"]} fleet */
function showFleet(fleet) {
  const tag = find("#fleet");
  tag.hidden = fleet === null;
  if (fleet === null) return;
  tag.classList.toggle("alarm", !fleet.storeReachable);
  const reachable = `${counted(fleet.nodes, "node")} · store reachable`;
  setText(tag, fleet.storeReachable ? reachable : "Store unreachable · deciding alone");
}

/** @param {Error} error */
function showLost(error) {
  setConnection("lost", "Connection lost");
  const age = latest ? ` These figures are from ${moment(latest.at)}.` : "";
  const notice = `Connection lost. ${error.message}.${age} Trying again every second.`;
  setText(find("#lost"), notice);
  details.showNotice(notice);
  document.title = "Connection lost · breakerbox";
}

function askForToken() {
  setText(find("#sign-in-error"), hasToken() ? "That token is not valid." : "");
  setToken(null);
  latest = null;
  details.close();
  setConnection("signed-out", "Signed out");
  find("#read-only").hidden = find("#fleet").hidden = true;
  document.title = "Sign in · breakerbox";
  tokenInput.focus();
}

/**
 * @param {"live" | "lost" | "signed-out"} connection
 * @param {string} label
 */
function setConnection(connection, label) {
  document.body.dataset.connection = connection;
  setText(find("#connection"), label);
  find("#lost").hidden = connection !== "lost";
  find("#sign-in").hidden = connection !== "signed-out";
  find("#sign-out").hidden = !hasToken();
  find("#board").hidden = latest === null;
}

/** @param {string} name */
function select(name) {
  linked = null;
  details.open(name);
  if (latest) details.show(latest.data, callHistory);
  poll();
}

/** Options come after the `#`, which browsers never send, so a token there reaches no log. */
function followAddress() {
  // A plus is common in tokens, and would be read as a space.
  const options = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  if (options.has("token")) {
    setToken(options.get("token"));
    const rest = location.hash.slice(1).split("&").filter((option) => !option.startsWith("token="));
    history.replaceState(null, "", rest.length > 0 ? `#${rest.join("&")}` : location.pathname);
  }
  grid.filter.value = options.get("filter") ?? "";
  linked = options.get("breaker");
  document.documentElement.dataset.theme = options.get("theme") ?? localStorage.getItem(THEME_KEY) ?? "";
  poll();
}

find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(tokenInput.value);
  tokenInput.value = "";
  poll();
});
find("#sign-out").addEventListener("click", () => {
  setToken(null);
  poll();
});
find("#theme").addEventListener("click", () => {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  localStorage.setItem(THEME_KEY, root.dataset.theme);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  grid.filter.focus();
});
addEventListener("hashchange", followAddress);

setText(find("#host"), location.host);
followAddress();
