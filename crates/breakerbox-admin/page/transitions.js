// A list of transitions, newest first.

import { make, rebuildOnChange } from "./dom.js";
import { STATUS_LABELS, displayName, moment, number, preciseDuration } from "./format.js";

/** @typedef {import("./api.js").Transition} Transition */

/**
 * @param {HTMLElement} list
 * @param {Transition[]} transitions
 * @param {{named: boolean}} options
 */
export function showTransitions(list, transitions, { named }) {
  const today = new Date().toDateString();
  rebuildOnChange(list, [transitions, today], () =>
    transitions.length === 0 ? [make("li", "none", "None so far.")] : transitions.map((each) => entry(each, named)),
  );
}

/**
 * @param {Transition} transition
 * @param {boolean} named
 */
function entry({ at, name, from, to, reason, cooldownMs, times }, named) {
  const time = make("time", "", moment(at));
  time.dateTime = new Date(at).toISOString();
  const what = make("span", "what", make("b", "to", STATUS_LABELS[to]));
  if (named) what.prepend(make("bdi", "", displayName(name)));
  const cooldown = cooldownMs === null ? "" : ` · for ${preciseDuration(cooldownMs)}`;
  const before = from === to ? "" : ` · was ${STATUS_LABELS[from].toLowerCase()}`;
  const detail = times > 1 ? ` ${number(times)} times` : before;
  const item = make("li", "", what, time, make("span", "reason", `${reason}${detail}${cooldown}`));
  item.dataset.status = to;
  return item;
}
