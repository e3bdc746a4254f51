// A list of outages: when each began, how long it lasted and why, and what it cost.

import { arrange, find, fromTemplate, make, setText } from "./dom.js";
import { displayName, duration, moment, number, preciseDuration } from "./format.js";

/** @typedef {import("./api.js").Outage} Outage */

/** @param {Outage} outage */
export function cost({ failed, refused }) {
  return `${number(failed)} failed · ${number(refused)} refused`;
}

/** @param {Outage} outage */
export function length({ lengthMs }) {
  return lengthMs < 10_000 ? preciseDuration(lengthMs) : duration(lengthMs);
}

export class OutageList {
  #list;
  #onSelect;
  /** @type {Map<string, HTMLElement>} Entries stay in the document, or a click or the focus would be lost. */
  #items = new Map();
  #note = make("li", "none");

  /**
   * @param {HTMLElement} list
   * @param {(name: string) => void} [onSelect] With it, each entry names its breaker and leads to it.
   */
  constructor(list, onSelect) {
    this.#list = list;
    this.#onSelect = onSelect;
  }

  /**
   * @param {Outage[]} outages
   * @param {string} note What to say after them, if anything.
   */
  show(outages, note) {
    const previous = this.#items;
    this.#items = new Map();
    for (const outage of outages) {
      const key = `${outage.id} ${outage.name}`;
      const item = previous.get(key) ?? this.#makeItem(outage.name);
      fill(item, outage);
      this.#items.set(key, item);
    }
    setText(this.#note, note);
    arrange(this.#list, [...this.#items.values(), ...(note === "" ? [] : [this.#note])]);
  }

  /** @param {string} name */
  #makeItem(name) {
    const item = find("li", fromTemplate("outage-template"));
    const button = find(".name", item);
    if (!this.#onSelect) button.remove();
    setText(button, displayName(name));
    button.addEventListener("click", () => this.#onSelect?.(name));
    return item;
  }
}

/**
 * @param {HTMLElement} item
 * @param {Outage} outage
 */
function fill(item, outage) {
  const { at, cause, end, openings } = outage;
  item.dataset.status = end ? "OVER" : "OPEN";
  setText(find("time", item), moment(at));
  find("time", item).setAttribute("datetime", new Date(at).toISOString());
  setText(find(".to", item), end ? `Lasted ${length(outage)}` : `Ongoing, ${duration(outage.lengthMs)}`);
  const story = [cause === "fleet" ? "found down by other nodes" : cause];
  if (openings > 1) story.push(`opened ${number(openings)} times`);
  if (end && end.reason !== "probes succeeded") story.push(`ended: ${end.reason}`);
  setText(find(".reason", item), story.join(" · "));
  setText(find(".cost", item), cost(outage));
}
