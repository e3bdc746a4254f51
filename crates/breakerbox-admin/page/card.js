// One route: its state and why, what its clients got, and its parts.

import { find, fromTemplate, make, setText, showList } from "./dom.js";
import { capitalized, displayName, number } from "./format.js";
import { showParts } from "./parts.js";
import { showTraffic } from "./traffic.js";

/** @typedef {import("./api.js").Route} Route */

export function makeCard() {
  return find(".card", fromTemplate("card-template"));
}

/**
 * @param {HTMLElement} card
 * @param {Route} route
 * @param {import("./parts.js").Choice} [choice] If this is given, all parts are shown, and their breakers can be chosen.
 */
export function showCard(card, route, choice) {
  card.dataset.level = route.level;
  setText(find(".name", card), displayName(route.name));
  setText(find(".state", card), route.state);
  setText(find(".summary", card), route.summary);
  showTraffic(find(".traffic", card), route, route.counted);
  showCounts(find(".counts tbody", card), route);
  showParts(card, route, choice);
}

/**
 * @param {HTMLElement} table
 * @param {Route} route
 */
function showCounts(table, { recent, total, reasons }) {
  const extras = [
    { outcome: "fallbacks", label: "Handed to a fallback", recent: recent.fallbacks, total: total.fallbacks },
    { outcome: "fallbacks", label: "The fallback failed too", recent: recent.failedFallbacks, total: total.failedFallbacks },
    { outcome: "retries", label: "Retries", recent: recent.retries, total: total.retries },
  ];
  const rows = [
    { outcome: "served", label: "Served", recent: recent.served, total: total.served },
    ...reasons.map((reason) => ({ ...reason, label: `${capitalized(reason.outcome)}: ${reason.text}` })),
    ...extras.filter((extra) => extra.total > 0),
  ];
  showList(
    table,
    rows,
    ({ label }) => label,
    ({ outcome, label }) => make("tr", outcome, make("th", "", label), make("td", ""), make("td", "")),
    (row, counts) => {
      row.classList.toggle("idle", counts.recent === 0);
      setText(row.children[1], number(counts.recent));
      setText(row.children[2], number(counts.total));
    },
  );
}
