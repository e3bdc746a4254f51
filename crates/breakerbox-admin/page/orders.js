// Overruling or resetting a breaker, which this file calls an order: the confirmation, the result, and the banner
// about overrides that a restart has ended.

import { Refused, overrule } from "./api.js";
import { find, setText } from "./dom.js";
import { displayName, moment, number } from "./format.js";
import { Notice } from "./notice.js";

/** @typedef {import("./api.js").Breaker} Breaker */
/** @typedef {import("./api.js").Data} Data */
/** @typedef {import("./api.js").Update} Update */

/** @type {Record<Update, string>} */
const VERBS = { FORCE_OPEN: "Force open", DISABLE: "Disable", CLOSE: "Reset" };
// Most orders finish within this time, and a banner for them would only flash.
const BANNER_DELAY_MS = 300;
const MOST_NAMED = 5;

/**
 * @param {Update} update
 * @param {Breaker} breaker
 * @param {Data["fleet"]} fleet
 */
function effect(update, { configured }, fleet) {
  const until = fleet ? "until it is reset" : "until it is reset or the server restarts";
  if (update === "FORCE_OPEN") return `The breaker will refuse every call, ${until}.`;
  if (update === "DISABLE") return `The breaker will admit every call and count none, ${until}.`;
  if (configured === null) return "The circuit closes, forgets its recent calls, and decides for itself again.";
  return configured === "Forced open"
    ? "The circuit closes and decides for itself. Its configuration forces it open again at a restart."
    : `The breaker forgets its recent calls and is ${configured.toLowerCase()}, as configured: it refuses nothing.`;
}

/**
 * @param {Data["fleet"]} fleet
 * @param {boolean} isLive
 */
function scope(fleet, isLive) {
  if (!isLive) return " The connection is lost, so the order may not arrive.";
  if (fleet === null) return "";
  return fleet.storeReachable
    ? " This applies to every node of the fleet, whose overrides outlast restarts."
    : " The fleet's store is unreachable, so the other nodes cannot be told now. If this node restarts first, the order is lost.";
}

export class Orders {
  isPending = false;
  #confirm = /** @type {HTMLDialogElement} */ (find("#confirm"));
  #outcome = new Notice(() => {});
  #restart = new Notice(() => (this.#lifted = []));
  /** @type {[string, string][]} The breakers whose overrides a restart has ended, each with the status that it had. */
  #lifted = [];
  /** @type {Data | null} */
  #data = null;
  #isLive = false;
  /** @type {Breaker | null} */
  #breaker = null;
  /** @type {Update} */
  #update = "CLOSE";
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    find("#confirm-no").addEventListener("click", () => this.#confirm.close());
    find("#confirm-yes").addEventListener("click", () => this.#send());
  }

  /**
   * @param {Data | null} data
   * @param {Breaker | null} breaker The breaker that is chosen in the details.
   * @param {boolean} isLive
   */
  show(data, breaker, isLive) {
    const before = this.#data;
    if (breaker?.name !== this.#breaker?.name) this.#confirm.close();
    [this.#data, this.#breaker, this.#isLive] = [data, breaker, isLive];
    if (data === null) this.#outcome.show("");
    if (before && data && before.startedAt !== data.startedAt) this.#lifted.push(...Object.entries(before.page.overruled));
    this.#showLifted(data);
    this.#explain();
  }

  /** @param {Update} update */
  propose(update) {
    this.#update = update;
    this.#explain();
    this.#confirm.showModal();
  }

  #explain() {
    const [breaker, update, fleet] = [this.#breaker, this.#update, this.#data?.fleet ?? null];
    setText(find("#confirm-verb"), VERBS[update]);
    setText(find("#confirm-yes"), VERBS[update]);
    setText(find("#confirm-name"), breaker ? displayName(breaker.name) : "");
    setText(find("#confirm-effect"), breaker ? effect(update, breaker, fleet) + scope(fleet, this.#isLive) : "");
  }

  /** Closes the confirmation before sending, since its Cancel button cannot stop an order that is sent. */
  async #send() {
    if (!this.#confirm.open || !this.#breaker) return;
    this.#confirm.close();
    const [{ name }, update] = [this.#breaker, this.#update];
    const order = `${VERBS[update]} ${displayName(name)}`;
    const report = (/** @type {string} */ text) => this.#outcome.show(this.#data && text ? `${order}: ${text}` : "");
    report("");
    const waiting = setTimeout(() => report("sent, and cannot be taken back. Waiting for the server."), BANNER_DELAY_MS);
    this.isPending = true;
    this.#onChange();
    try {
      await overrule(name, update);
      report("");
    } catch (error) {
      const fate = error instanceof Refused ? "not carried out" : "not confirmed, but it may still take effect";
      report(`${fate}. ${/** @type {Error} */ (error).message}.`);
    }
    clearTimeout(waiting);
    this.isPending = false;
    this.#onChange();
  }

  /** @param {Data | null} data */
  #showLifted(data) {
    // An override can come back: a fleet restores it a moment after the restart, or an operator sets it again.
    this.#lifted = this.#lifted.filter(([name, status]) => data && data.page.overruled[name] !== status);
    if (!data || this.#lifted.length === 0) return this.#restart.show("");
    const named = this.#lifted.slice(0, MOST_NAMED);
    const parts = named.map(([name, status]) => `${displayName(name)} is no longer ${status.toLowerCase()}`);
    if (this.#lifted.length > MOST_NAMED) parts.push(`and ${number(this.#lifted.length - MOST_NAMED)} more`);
    this.#restart.show(`The server restarted at ${moment(data.startedAt)}: ${parts.join(", ")}.`);
  }
}
