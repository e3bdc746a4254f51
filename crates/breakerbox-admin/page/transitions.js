// A breaker's transitions, newest first.

import { make, rebuildOnChange } from "./dom.js";
import { STATUS_LABELS, moment, number, preciseDuration } from "./format.js";

/** @typedef {import("./api.js").Transition} Transition */

/**
 * @param {HTMLElement} list
 * @param {Transition[]} transitions
 * @param {string} none What to say if there are none.
 */
export function showTransitions(list, transitions, none) {
  const today = new Date().toDateString();
  rebuildOnChange(list, [transitions, none, today], () =>
    transitions.length === 0 ? [make("li", "none", none)] : transitions.map(entry),
  );
}

/** @param {Transition} transition */
function entry({ at, from, to, reason, cooldownMs, times }) {
  const time = make("time", "", moment(at));
  time.dateTime = new Date(at).toISOString();
  const cooldown = cooldownMs === null ? "" : ` · cooldown ${preciseDuration(cooldownMs)}`;
  const before = from === to ? "" : ` · was ${STATUS_LABELS[from].toLowerCase()}`;
  const detail = times > 1 ? ` ${number(times)} times` : before;
  const item = make("li", "", make("b", "to", STATUS_LABELS[to]), time, make("span", "reason", `${reason}${detail}${cooldown}`));
  item.dataset.status = to;
  return item;
}
