// One breaker in full, with the controls. They are here and not on the cards, which change places
// under the pointer.

import { Card } from "./card.js";
import { find, make, rebuildOnChange, setText } from "./dom.js";
import { displayName } from "./format.js";
import { OutageList } from "./outages.js";
import { showTransitions } from "./transitions.js";

export class Details {
  /** @type {string | null} */
  name = null;
  #dialog = /** @type {HTMLDialogElement} */ (find("#details"));
  #buttons = [...find(".actions", this.#dialog).querySelectorAll("button")];
  #card = new Card();
  #outages = new OutageList(find("#details-outages"));
  #orders;

  /**
   * @param {import("./orders.js").Orders} orders
   * @param {() => void} onClose
   */
  constructor(orders, onClose) {
    this.#orders = orders;
    find("h2", this.#card.element).hidden = true;
    find("#details-card").append(this.#card.element);
    find("#details-close").addEventListener("click", onClose);
    this.#dialog.addEventListener("cancel", onClose);
    // A browser may close a dialog without a `cancel` first.
    this.#dialog.addEventListener("close", () => !this.#dialog.open && this.name !== null && onClose());
    for (const button of this.#buttons) {
      button.addEventListener("click", () => {
        const update = /** @type {import("./api.js").Update} */ (button.dataset.update);
        if (this.name !== null && button.ariaDisabled !== "true") orders.propose(this.name, update);
      });
    }
  }

  close() {
    this.name = null;
    this.#orders.cancel();
    this.#dialog.close();
  }

  /**
   * @param {string} name
   * @param {import("./api.js").Data} data
   * @param {boolean} isLive
   */
  show(name, data, isLive) {
    if (name !== this.name) this.#orders.cancel();
    const isNew = this.name === null;
    this.name = name;
    setText(find("#details-name"), displayName(name));
    const breaker = data.breakers.find((each) => each.name === name);
    find("#details-missing").hidden = breaker !== undefined || !isLive;
    this.#card.element.hidden = !breaker;
    if (breaker) this.#card.show(breaker, data.fleet);
    // Not `disabled`, which would take the focus away.
    const isOff = !breaker || !data.mayControl || this.#orders.isPending;
    for (const button of this.#buttons) button.ariaDisabled = String(isOff);
    find("#details-read-only").hidden = data.mayControl;

    const own = data.selected?.name === name ? data.selected : null;
    const { settings = [], outages = [], transitions = [] } = own ?? {};
    const none = !isLive ? "Not known while the connection is lost." : own ? "None on record." : "Loading…";
    rebuildOnChange(find("#details-settings"), settings, () =>
      settings.flatMap(([label, value]) => [make("dt", "", label), make("dd", "", value)]),
    );
    this.#outages.show(outages, outages.length > 0 ? "" : none);
    showTransitions(find("#details-feed"), transitions, none);
    if (isNew) this.#dialog.showModal();
  }
}
