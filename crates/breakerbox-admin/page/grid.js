// The cards, and the tools that choose which routes get one.

import { option } from "./address.js";
import { makeCard, showCard } from "./card.js";
import { find, make, setText, showList } from "./dom.js";
import { capitalized, number } from "./format.js";

// The server sends only the routes that have cards, so the page is as quick with thousands as with dozens.
const PAGE_SIZE = 48;
// This is the most cards that the server sends in one reply.
const MAX_CARDS = 20 * PAGE_SIZE;

export function wantedCards() {
  return Math.min(Math.max(Math.floor(Number(option("cards"))) || 0, PAGE_SIZE), MAX_CARDS);
}

export class Grid {
  filter = /** @type {HTMLInputElement} */ (find("#filter"));
  #cards = find("#cards");
  /** @type {number | null} The index of the first card that "Show more" has asked for. */
  #firstNew = null;
  #choose;

  /** @param {typeof import("./address.js").setOptions} choose */
  constructor(choose) {
    this.#choose = choose;
    this.filter.addEventListener("input", () => choose({ filter: this.filter.value || null, cards: null }));
    find("#more").addEventListener("click", () => {
      this.#firstNew = this.#cards.children.length;
      choose({ cards: String(this.#firstNew + PAGE_SIZE) });
    });
  }

  /** @param {string} name */
  buttonOf(name) {
    return this.#cards.querySelector(`[data-key="${CSS.escape(name)}"] button`);
  }

  /** Returns the button of the first card that "Show more" has added, once that card has arrived. */
  takeFirstNew() {
    const card = this.#cards.children[this.#firstNew ?? -1];
    if (card) this.#firstNew = null;
    return card?.querySelector("button");
  }

  /** @param {import("./api.js").Data | null} data */
  show(data) {
    const filter = option("filter") ?? "";
    if (this.filter.value !== filter) this.filter.value = filter;
    const [groups, routes] = [data?.page.groups ?? [], data?.routes ?? []];
    const [shownGroup, count] = groups.find(([name]) => name === option("show")) ?? groups[0] ?? ["", 0];
    showList(find("#groups"), groups, ([name]) => name, ([name]) => this.#makeGroup(name), (button, [name, size]) => {
      button.ariaPressed = String(name === shownGroup);
      setText(find("b", button), number(size));
    });
    showList(this.#cards, routes, ({ name }) => name, ({ name }) => this.#makeCard(name), showCard);

    const left = count - routes.length;
    const isFull = left > 0 && routes.length === MAX_CARDS;
    find("#more").hidden = left <= 0 || routes.length < PAGE_SIZE || isFull;
    setText(find("#more"), `Show ${Math.min(left, PAGE_SIZE)} more of the other ${number(left)}`);
    find("#empty").hidden = routes.length > 0 && !isFull;
    const none = data?.page.tiles.length ? `No ${data.unit} matches.` : `A ${data?.unit} appears here once it is configured or first used.`;
    setText(find("#empty"), isFull ? `Filter to find the other ${number(left)}.` : none);
  }

  /** @param {string} name */
  #makeGroup(name) {
    const button = make("button", "", `${capitalized(name)} `, make("b", ""));
    button.addEventListener("click", () => this.#choose({ show: name === "all" ? null : name, cards: null }));
    return button;
  }

  /** @param {string} name */
  #makeCard(name) {
    const card = makeCard();
    find(".name", card).addEventListener("click", () => this.#choose({ route: name, breaker: null }));
    return card;
  }
}
