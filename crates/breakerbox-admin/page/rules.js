// How near a breaker is to each limit that opens it.

import { find, fromTemplate, setText } from "./dom.js";
import { counted, number, percent } from "./format.js";

/** @typedef {import("./api.js").Rule} Rule */

const WARN_FROM = 0.5;

/**
 * Whether the rule is at least half way to opening the circuit.
 * @param {Rule} rule
 */
export function isNearLimit(rule) {
  return nearness(rule) >= WARN_FROM;
}

/**
 * 1 at the limit. A rate counts for nothing while there are too few calls to judge it.
 * @param {Rule} rule
 */
function nearness(rule) {
  if (rule.kind === "evidence") return rule.share;
  if (rule.kind === "streak") return rule.count / rule.limit;
  return rule.calls < rule.minimum ? 0 : rule.count / rule.calls / rule.limit;
}

/**
 * `fill` and `mark` are shares of the meter's length.
 * @param {Rule} rule
 */
function describe(rule) {
  if (rule.kind === "evidence") {
    const value = percent(Math.round(rule.share * 100) / 100);
    return { label: "Evidence of failure", value, note: "", limit: "100%", fill: rule.share, mark: 1 };
  }
  if (rule.kind === "streak") {
    const [value, limit] = [number(rule.count), number(rule.limit)];
    return { label: "Failures in a row", value, note: "", limit, fill: nearness(rule), mark: 1 };
  }
  const judged = rule.calls >= rule.minimum;
  return {
    label: rule.kind === "slow" ? "Slow calls" : "Failure rate",
    value: judged ? percent(rule.count / rule.calls) : "",
    note: judged ? `of ${number(rule.calls)}` : `needs ${counted(rule.minimum - rule.calls, "more call")}`,
    limit: percent(rule.limit),
    fill: judged ? rule.count / rule.calls : 0,
    mark: rule.limit,
  };
}

/**
 * @param {HTMLElement} element
 * @param {Rule[]} rules
 */
export function showRules(element, rules) {
  if (element.children.length !== rules.length) {
    element.replaceChildren(...rules.map(() => fromTemplate("rule-template")));
  }
  rules.forEach((rule, index) => {
    const row = /** @type {HTMLElement} */ (element.children[index]);
    const { label, value, note, limit, fill, mark } = describe(rule);
    row.dataset.level = nearness(rule) >= 1 ? "over" : isNearLimit(rule) ? "near" : "low";
    setText(find(".label", row), label);
    setText(find(".value", row), value);
    setText(find(".note", row), note);
    setText(find(".limit", row), `limit ${limit}`);
    find(".fill", row).style.width = `${Math.min(fill, 1) * 100}%`;
    find(".mark", row).style.left = `${mark * 100}%`;
  });
}
