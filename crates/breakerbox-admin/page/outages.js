// A list of outages: when each began, how long it lasted and why, and what it cost.

import { find, fromTemplate, setText, showList } from "./dom.js";
import { displayName, moment } from "./format.js";

/**
 * @param {HTMLElement} list
 * @param {import("./api.js").Outage[]} outages
 * @param {(name: string) => void} [onSelect] If this is given, each entry has a button that opens its route's details.
 */
export function showOutages(list, outages, onSelect) {
  showList(
    list,
    outages,
    ({ at, name }) => `${at} ${name}`,
    ({ name }) => {
      const item = find("li", fromTemplate("outage-template"));
      const button = find(".name", item);
      if (!onSelect) button.remove();
      setText(button, displayName(name));
      button.addEventListener("click", () => onSelect?.(name));
      return item;
    },
    (item, { at, length, ongoing, title, cause, cost }) => {
      item.dataset.level = ongoing ? "bad" : "note";
      setText(find("time", item), moment(at));
      find("time", item).setAttribute("datetime", new Date(at).toISOString());
      setText(find(".to", item), `${title}, ${ongoing ? `${length} so far` : `lasted ${length}`}`);
      setText(find(".reason", item), cause);
      setText(find(".cost", item), cost);
    },
  );
}
