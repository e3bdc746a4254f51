// One breaker in full, with the controls. They are here and not on the cards, which change places
// under the pointer.

import { overrule } from "./api.js";
import { Card } from "./card.js";
import { find, make, rebuildOnChange, setText } from "./dom.js";
import { displayName } from "./format.js";
import { KEPT_SECONDS } from "./history.js";
import { showTransitions } from "./transitions.js";

/** @typedef {import("./api.js").Update} Update */

/** @type {Record<Update, {verb: string, effect: string}>} */
const UPDATES = {
  FORCE_OPEN: { verb: "Force open", effect: "Every call will be rejected until the breaker is reset." },
  DISABLE: { verb: "Disable", effect: "Every call will go through, uncounted, until the breaker is reset." },
  CLOSE: { verb: "Reset", effect: "The circuit closes, forgets its recent calls, and decides for itself again." },
};

/** @param {import("./api.js").Data["fleet"]} fleet */
function reach(fleet) {
  if (fleet === null) return "";
  return fleet.storeReachable
    ? " This applies to every node of the fleet."
    : " The fleet's store is unreachable, so the other nodes cannot be told now.";
}

export class Details {
  /** @type {string | null} */
  selected = null;
  #dialog = /** @type {HTMLDialogElement} */ (find("#details"));
  #confirm = /** @type {HTMLDialogElement} */ (find("#confirm"));
  #yes = /** @type {HTMLButtonElement} */ (find("#confirm-yes"));
  #buttons = [...find(".actions", this.#dialog).querySelectorAll("button")];
  #card = new Card(KEPT_SECONDS);
  #reach = "";
  #refresh;

  /** @param {() => void} refresh Asks for fresh data. */
  constructor(refresh) {
    this.#refresh = refresh;
    find("h2", this.#card.element).hidden = true;
    find("#details-card").append(this.#card.element);
    find("#details-close").addEventListener("click", () => this.close());
    find("#confirm-no").addEventListener("click", () => this.#confirm.close());
    this.#dialog.addEventListener("close", () => {
      if (!this.#dialog.open) this.selected = null;
    });
    for (const button of this.#buttons) {
      button.addEventListener("click", () => this.#ask(/** @type {Update} */ (button.dataset.update)));
    }
  }

  /** @param {string} name */
  open(name) {
    this.selected = name;
    setText(find("#details-name"), displayName(name));
    this.#showSettingsAndTransitions([], []);
    this.#dialog.showModal();
  }

  close() {
    this.#confirm.close();
    this.#dialog.close();
  }

  /**
   * @param {import("./api.js").Data} data
   * @param {import("./history.js").History} history
   */
  show(data, history) {
    if (this.selected === null) return;
    const breaker = data.breakers.find(({ name }) => name === this.selected);
    this.showNotice(breaker ? "" : "There is no breaker of this name now.");
    this.#reach = reach(data.fleet);
    this.#card.element.hidden = !breaker;
    for (const button of this.#buttons) button.disabled = !breaker || !data.mayControl;
    find("#details-read-only").hidden = data.mayControl;
    if (breaker) this.#card.show(breaker, history.of(breaker.name));
    if (data.selected?.name === this.selected) {
      this.#showSettingsAndTransitions(data.selected.settings, data.selected.transitions);
    }
  }

  /** @param {string} text */
  showNotice(text) {
    find("#details-notice").hidden = text === "";
    setText(find("#details-notice"), text);
  }

  /**
   * @param {[string, string][]} settings
   * @param {import("./api.js").Transition[]} transitions
   */
  #showSettingsAndTransitions(settings, transitions) {
    rebuildOnChange(find("#details-settings"), settings, () =>
      settings.flatMap(([label, value]) => [make("dt", "", label), make("dd", "", value)]),
    );
    showTransitions(find("#details-feed"), transitions, { named: false });
  }

  /** @param {Update} update */
  #ask(update) {
    const name = this.selected;
    if (name === null) return;
    const { verb, effect } = UPDATES[update];
    setText(find("#confirm-verb"), verb);
    setText(find("#confirm-name"), displayName(name));
    setText(find("#confirm-effect"), `${effect}${this.#reach}`);
    setText(find("#confirm-error"), "");
    setText(this.#yes, verb);
    this.#yes.onclick = () => this.#send(name, update);
    this.#confirm.showModal();
  }

  /**
   * @param {string} name
   * @param {Update} update
   */
  async #send(name, update) {
    this.#yes.disabled = true;
    try {
      await overrule(name, update);
      this.#confirm.close();
    } catch (error) {
      setText(find("#confirm-error"), `${/** @type {Error} */ (error).message}.`);
    }
    this.#yes.disabled = false;
    this.#refresh();
  }
}
