// The cards: which breakers get one, and in what order.

import { option } from "./address.js";
import { Card } from "./card.js";
import { arrange, find, make, reveal, setText } from "./dom.js";
import { STATUS_LABELS, number } from "./format.js";
import { isOverruled } from "./orders.js";
import { isNearLimit } from "./rules.js";

/** @typedef {import("./api.js").Breaker} Breaker */

// Only cards cost anything to draw, so the page is as quick with thousands of breakers as with dozens.
const PAGE_SIZE = 48;
// The server sends no more than 1,000 charts at once.
const MAX_CARDS = 20 * PAGE_SIZE;
const URGENCY = Object.keys(STATUS_LABELS);

/** @type {[string, (breaker: Breaker) => boolean][]} */
const GROUPS = [
  ["All", () => true],
  ["Open", ({ status }) => status === "OPEN" || status === "FORCED_OPEN"],
  ["Half-open", ({ status }) => status === "HALF_OPEN"],
  ["Overruled", isOverruled],
  ["Closed", (breaker) => !breaker.status.endsWith("OPEN") && !isOverruled(breaker)],
];

/**
 * Open circuits first, then overruled ones, and of the others those in trouble, whatever mode they are
 * configured with. The server's order, by name, settles ties.
 * @param {Breaker[]} breakers
 */
export function byUrgency(breakers) {
  /** @param {Breaker} breaker */
  const rank = (breaker) => {
    const { status, rules, limit, silence } = breaker;
    if (status.endsWith("OPEN") || isOverruled(breaker)) return URGENCY.indexOf(status);
    return URGENCY.length + (silence || limit?.isLimiting || rules.some(isNearLimit) ? 0 : 1);
  };
  return breakers.toSorted((a, b) => rank(a) - rank(b));
}

/**
 * Those whose names have the filter's text in them, in any case.
 * @template {{name: string}} Named
 * @param {Named[]} all
 */
export function filterByName(all) {
  const wanted = option("filter")?.trim().toLowerCase() ?? "";
  return all.filter(({ name }) => name.toLowerCase().includes(wanted));
}

export class Grid {
  filter = /** @type {HTMLInputElement} */ (find("#filter"));
  /** @type {number[]} The keys of the breakers that have a card. */
  keys = [];
  /** @type {Map<string, Card>} */
  #cards = new Map();
  #choose;

  /** @param {typeof import("./address.js").setOptions} choose */
  constructor(choose) {
    this.#choose = choose;
    GROUPS.forEach(([label], index) => {
      const button = make("button", "", `${label} `, make("b", ""));
      button.addEventListener("click", () => choose({ show: index > 0 ? label.toLowerCase() : null, cards: null }));
      find("#groups").append(button);
    });
    this.filter.addEventListener("input", () => choose({ filter: this.filter.value || null, cards: null }));
    find("#more").addEventListener("click", () => {
      const firstNew = this.#cards.size;
      choose({ cards: String(firstNew + PAGE_SIZE) });
      reveal(find("#cards").children[firstNew]?.querySelector("button"));
    });
  }

  /** @param {string} name */
  buttonOf(name) {
    return this.#cards.get(name)?.element.querySelector("button");
  }

  /**
   * @param {Breaker[]} breakers In the order to show them.
   * @param {import("./api.js").Data["fleet"]} fleet
   */
  show(breakers, fleet) {
    const filter = option("filter") ?? "";
    if (this.filter.value !== filter) this.filter.value = filter;
    const named = filterByName(breakers);
    const groups = GROUPS.map(([, has]) => named.filter(has));
    const group = Math.max(0, GROUPS.findIndex(([label]) => label.toLowerCase() === option("show")));
    [...find("#groups").children].forEach((button, index) => {
      button.ariaPressed = String(index === group);
      setText(find("b", button), number(groups[index].length));
    });

    const matching = groups[group];
    const shown = matching.slice(0, Math.min(Math.max(Number(option("cards")) || 0, PAGE_SIZE), MAX_CARDS));
    const previous = this.#cards;
    this.#cards = new Map();
    for (const breaker of shown) {
      const card = previous.get(breaker.name) ?? this.#makeCard(breaker.name);
      card.show(breaker, fleet);
      this.#cards.set(breaker.name, card);
    }
    this.keys = shown.map(({ key }) => key).sort();
    arrange(find("#cards"), [...this.#cards.values()].map((card) => card.element));

    const left = matching.length - shown.length;
    const isFull = left > 0 && shown.length === MAX_CARDS;
    find("#more").hidden = left === 0 || isFull;
    setText(find("#more"), `Show ${Math.min(left, PAGE_SIZE)} more of the other ${number(left)}`);
    find("#empty").hidden = matching.length > 0 && !isFull;
    const none = breakers.length === 0 ? "A breaker appears here once it is configured or first used." : "No breaker matches.";
    setText(find("#empty"), isFull ? `Filter to find the other ${number(left)}.` : none);
  }

  /** @param {string} name */
  #makeCard(name) {
    const card = new Card();
    find(".name", card.element).addEventListener("click", () => this.#choose({ breaker: name }));
    return card;
  }
}
