// The cards: which breakers get one, and in what order.

import { Card } from "./card.js";
import { arrange, find, make, setText } from "./dom.js";
import { STATUS_LABELS, number } from "./format.js";
import { isNearLimit } from "./rules.js";

/** @typedef {import("./api.js").Breaker} Breaker */
/** @typedef {import("./api.js").Status} Status */

// Only cards cost anything to draw, so the page is as quick with thousands of breakers as with dozens.
const PAGE_SIZE = 48;
const CHART_SECONDS = 60;
const URGENCY = Object.keys(STATUS_LABELS);

/** @type {[string, Status[] | null][]} */
const GROUPS = [
  ["All", null],
  ["Open", ["OPEN", "FORCED_OPEN"]],
  ["Half-open", ["HALF_OPEN"]],
  ["Overruled", ["FORCED_OPEN", "DISABLED", "METRICS_ONLY"]],
  ["Closed", ["CLOSED"]],
];

/**
 * Open circuits first, and closed ones that are limiting or near a limit before the rest. The server's
 * order, by name, settles ties.
 * @param {Breaker[]} breakers
 */
export function byUrgency(breakers) {
  /** @param {Breaker} breaker */
  const rank = ({ status, rules, limit }) =>
    URGENCY.indexOf(status) + (status === "CLOSED" && !limit && !rules.some(isNearLimit) ? 1 : 0);
  return breakers.toSorted((a, b) => rank(a) - rank(b));
}

export class Grid {
  filter = /** @type {HTMLInputElement} */ (find("#filter"));
  #history;
  #onSelect;
  /** @type {Breaker[]} */
  #breakers = [];
  /** @type {Map<string, Card>} */
  #cards = new Map();
  #group = 0;
  #limit = PAGE_SIZE;

  /**
   * @param {import("./history.js").History} history
   * @param {(name: string) => void} onSelect
   */
  constructor(history, onSelect) {
    this.#history = history;
    this.#onSelect = onSelect;
    GROUPS.forEach(([label], index) => {
      const button = make("button", "", `${label} `, make("b", ""));
      button.addEventListener("click", () => this.#narrow(index));
      find("#groups").append(button);
    });
    this.filter.addEventListener("input", () => this.#narrow(this.#group));
    find("#more").addEventListener("click", () => {
      const firstNew = this.#limit;
      this.#limit += PAGE_SIZE;
      this.#draw();
      find("#cards").children[firstNew]?.querySelector("button")?.focus();
    });
  }

  /** @param {Breaker[]} breakers In the order to show them. */
  show(breakers) {
    this.#breakers = breakers;
    this.#draw();
  }

  /** @param {number} group */
  #narrow(group) {
    this.#group = group;
    this.#limit = PAGE_SIZE;
    this.#draw();
  }

  #draw() {
    const wanted = this.filter.value.trim().toLowerCase();
    const named = this.#breakers.filter(({ name }) => name.toLowerCase().includes(wanted));
    const groups = GROUPS.map(([, statuses]) => named.filter(({ status }) => statuses?.includes(status) ?? true));
    [...find("#groups").children].forEach((button, index) => {
      button.setAttribute("aria-pressed", String(index === this.#group));
      setText(find("b", button), number(groups[index].length));
    });

    const matching = groups[this.#group];
    const previous = this.#cards;
    this.#cards = new Map();
    for (const breaker of matching.slice(0, this.#limit)) {
      const card = previous.get(breaker.name) ?? this.#makeCard(breaker.name);
      card.show(breaker, this.#history.of(breaker.name));
      this.#cards.set(breaker.name, card);
    }
    arrange(find("#cards"), [...this.#cards.values()].map((card) => card.element));

    const left = matching.length - this.#cards.size;
    find("#more").hidden = left === 0;
    setText(find("#more"), `Show ${Math.min(left, PAGE_SIZE)} more of the other ${number(left)}`);
    find("#empty").hidden = matching.length > 0;
    const none = this.#breakers.length === 0;
    setText(find("#empty"), none ? "A breaker appears here once it is configured or first used." : "No breaker matches.");
  }

  /** @param {string} name */
  #makeCard(name) {
    const card = new Card(CHART_SECONDS);
    const button = find(".name", card.element);
    button.setAttribute("aria-haspopup", "dialog");
    button.addEventListener("click", () => this.#onSelect(name));
    return card;
  }
}
