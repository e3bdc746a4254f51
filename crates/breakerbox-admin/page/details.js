// The details of one route, with the controls of one of its breakers. The controls are not on the cards, because cards
// change places under the pointer.

import { option } from "./address.js";
import { makeCard, showCard } from "./card.js";
import { find, make, rebuildOnChange, setText, showList } from "./dom.js";
import { displayName, moment } from "./format.js";
import { showOutages } from "./outages.js";

/** @typedef {import("./api.js").Breaker} Breaker */
/** @typedef {import("./api.js").Data} Data */

export class Details {
  /** @type {string | null} */
  name = null;
  /** @type {Breaker | null} The breaker that the buttons act on. */
  breaker = null;
  #dialog = /** @type {HTMLDialogElement} */ (find("#details"));
  #buttons = [...find(".actions", this.#dialog).querySelectorAll("button")];
  #orders;
  #choose;

  /**
   * @param {import("./orders.js").Orders} orders
   * @param {typeof import("./address.js").setOptions} choose
   */
  constructor(orders, choose) {
    this.#orders = orders;
    this.#choose = choose;
    const close = () => choose({ route: null, breaker: null });
    find("#details-close").addEventListener("click", close);
    this.#dialog.addEventListener("cancel", close);
    // A browser may close a dialog without a `cancel` first.
    this.#dialog.addEventListener("close", () => !this.#dialog.open && this.name !== null && close());
    for (const button of this.#buttons) {
      const update = /** @type {import("./api.js").Update} */ (button.dataset.update);
      button.addEventListener("click", () => button.ariaDisabled !== "true" && orders.propose(update));
    }
  }

  /**
   * Shows what the address asks for. Closed details are empty, so that nothing is left after signing out.
   * @param {Data | null} data
   * @param {boolean} isLive
   * @param {boolean} isCurrent Whether the data answers what the address asks for now.
   */
  show(data, isLive, isCurrent) {
    const [name, breaker] = [option("route"), option("breaker")];
    /** @param {import("./api.js").Route} route */
    const isWanted = (route) => (name === null ? breaker !== null && route.parts.some((part) => part.breaker === breaker) : route.name === name);
    const selected = data?.page.selected && isWanted(data.page.selected.route) ? data.page.selected : null;
    const route = selected?.route ?? data?.routes.find(isWanted);
    this.name = data && (route?.name ?? name ?? breaker);
    this.breaker = selected?.breaker && (breaker ?? selected.breaker.name) === selected.breaker.name ? selected.breaker : null;

    setText(find("#details-name"), this.name === null ? "" : displayName(this.name));
    find("#details-missing").hidden = !isLive || !isCurrent || (selected !== null && (breaker === null || this.breaker !== null));
    const choice = { chosen: this.breaker?.name, choose: (/** @type {string} */ breaker) => this.#choose({ breaker }) };
    showList(find("#details-card"), route ? [route] : [], (each) => each.name, makeCard, (card, each) => {
      find("h2", card).hidden = true;
      showCard(card, each, choice);
    });
    showOutages(find("#details-outages"), selected?.outages ?? []);
    const none = !isLive ? "Not known while the connection is lost." : selected || isCurrent ? "None on record." : "Loading…";
    setText(find("#details-outages-note"), selected?.outages.length ? "" : none);
    showSettings(find("#details-settings"), selected?.settings ?? []);
    showBreaker(this.breaker);

    // The attribute `disabled` would take the focus away from the button.
    for (const button of this.#buttons) button.ariaDisabled = String(!data?.page.mayControl || this.#orders.isPending);
    find("#details-read-only").hidden = data?.page.mayControl ?? true;
    if (this.name === null) this.#dialog.close();
    else if (!this.#dialog.open) this.#dialog.showModal();
  }
}

/** @param {Breaker | null} breaker */
function showBreaker(breaker) {
  const { meters = [], transitions = [], settings = [] } = breaker ?? {};
  find("#breaker").hidden = breaker === null;
  setText(find("#breaker-name"), breaker ? displayName(breaker.name) : "");
  setText(find("#breaker-status"), breaker?.status ?? "");
  rebuildOnChange(find("#breaker-meters"), meters, () => meters.map(meter));
  rebuildOnChange(find("#breaker-feed"), [transitions, new Date().toDateString()], () => transitions.map(transition));
  find("#breaker-feed-note").hidden = transitions.length > 0;
  showSettings(find("#breaker-settings"), settings);
}

/** @param {Breaker["meters"][number]} meter */
function meter({ text, nearness }) {
  const fill = make("i", "fill");
  fill.dataset.level = nearness >= 1 ? "bad" : nearness >= 0.5 ? "warn" : "note";
  fill.style.width = `${Math.min(nearness, 1) * 100}%`;
  return make("div", "rule", make("p", "", text), make("div", "meter", fill));
}

/** @param {Breaker["transitions"][number]} transition */
function transition({ at, level, to, text }) {
  const time = make("time", "", moment(at));
  time.dateTime = new Date(at).toISOString();
  const item = make("li", "", make("b", "to", to), time, make("span", "reason", text));
  item.dataset.level = level;
  return item;
}

/**
 * @param {HTMLElement} list
 * @param {[string, string][]} settings
 */
function showSettings(list, settings) {
  rebuildOnChange(list, settings, () => settings.flatMap(([label, value]) => [make("dt", "", label), make("dd", "", value)]));
}
