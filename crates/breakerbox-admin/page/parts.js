// The parts that a card lists: the route's circuits, limits, instances and endpoints.

import { find, fromTemplate, make, setText, showList } from "./dom.js";
import { capitalized, displayName, number } from "./format.js";

/** @typedef {{chosen: string | undefined, choose: (breaker: string) => void}} Choice */

// The parts come worst first, so a card can leave out the rest.
const ON_CARD = 5;

/**
 * @param {HTMLElement} card
 * @param {import("./api.js").Route} route
 * @param {Choice} [choice]
 */
export function showParts(card, { name: routeName, parts }, choice) {
  const shown = choice ? parts : parts.slice(0, ON_CARD);
  showList(
    find(".parts", card),
    shown,
    ({ kind, name, breaker }) => JSON.stringify([routeName, kind, name, breaker]),
    ({ kind, name, breaker }) => {
      const item = find("li", fromTemplate("part-template"));
      const label = [capitalized(kind), ...(name === routeName ? [] : [" ", make("bdi", "", displayName(name))])];
      const isButton = choice && breaker !== null;
      const title = make(isButton ? "button" : "span", "part", ...label);
      if (isButton) title.addEventListener("click", () => choice.choose(breaker));
      item.prepend(title);
      return item;
    },
    (item, { level, state, text, breaker }) => {
      item.dataset.level = level;
      item.querySelector("button")?.setAttribute("aria-pressed", String(breaker === choice?.chosen));
      setText(find(".to", item), state);
      setText(find(".reason", item), text);
    },
  );
  const left = parts.length - shown.length;
  setText(find(".other-parts", card), left > 0 ? `and ${number(left)} more` : "");
}
