// One breaker: its state and why, its traffic, and its rules.

import { find, fromTemplate, setText } from "./dom.js";
import { STATUS_LABELS, counted, displayName, duration, number } from "./format.js";
import { showRules } from "./rules.js";
import { Traffic } from "./traffic.js";

/** @typedef {import("./api.js").Breaker} Breaker */

export class Card {
  element = find(".card", fromTemplate("card-template"));
  #traffic;

  /** @param {number} seconds How far back its chart goes. */
  constructor(seconds) {
    this.#traffic = new Traffic(find(".traffic", this.element), seconds);
  }

  /**
   * @param {Breaker} breaker
   * @param {import("./history.js").Series} series
   */
  show(breaker, series) {
    const card = this.element;
    card.dataset.status = breaker.status;
    setText(find(".name", card), displayName(breaker.name));
    setText(find(".state", card), STATUS_LABELS[breaker.status]);
    setText(find(".why", card), why(breaker));
    setText(find(".next", card), whatNext(breaker));
    setText(find(".agreement", card), agreement(breaker));
    this.#traffic.show(series);
    showRules(find(".rules", card), breaker.rules);
    showLimit(find(".limiting", card), breaker);
  }
}

/**
 * @param {HTMLElement} row
 * @param {Breaker} breaker
 */
function showLimit(row, { status, limit }) {
  // An open circuit leaves a limit ready for its closing, which holds nothing back yet.
  row.hidden = !limit || status.endsWith("OPEN");
  if (!limit) return;
  setText(find(".value", row), number(limit.inFlight));
  setText(find(".limit", row), `limit ${number(limit.calls)}`);
  find(".fill", row).style.width = `${Math.min(limit.inFlight / limit.calls, 1) * 100}%`;
}

/** @param {Breaker} breaker */
function why({ sinceMs, reason }) {
  const since = `For ${duration(sinceMs)}`;
  return reason === undefined || reason === "mode changed" ? since : `${since} · ${reason}`;
}

/** @param {Breaker} breaker */
function whatNext({ status, probeInMs, limit }) {
  if (probeInMs === 0) return "Next call probes";
  if (probeInMs !== undefined) return `Probe in ${duration(probeInMs + 999)}`;
  if (status === "HALF_OPEN") return "Probing";
  if (status === "CLOSED") return limit ? "Limiting" : "";
  return "Until reset";
}

/** @param {Breaker} breaker */
function agreement({ agreement }) {
  return agreement ? `Found down by ${number(agreement.open)} of ${counted(agreement.nodes, "node")}` : "";
}
