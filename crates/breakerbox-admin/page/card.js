// One breaker: its state and why, its traffic, its rules and its limit.

import { find, fromTemplate, setText } from "./dom.js";
import { STATUS_LABELS, counted, displayName, duration, number } from "./format.js";
import { isOverruled } from "./orders.js";
import { cost, length } from "./outages.js";
import { showRules } from "./rules.js";
import { Traffic } from "./traffic.js";

/** @typedef {import("./api.js").Breaker} Breaker */
/** @typedef {import("./api.js").Data["fleet"]} Fleet */

export class Card {
  element = find(".card", fromTemplate("card-template"));
  #traffic = new Traffic(find(".traffic", this.element));

  /**
   * @param {Breaker} breaker
   * @param {Fleet} fleet
   */
  show(breaker, fleet) {
    const card = this.element;
    card.dataset.status = breaker.status;
    setText(find(".name", card), displayName(breaker.name));
    setText(find(".state", card), STATUS_LABELS[breaker.status]);
    setText(find(".why", card), why(breaker));
    setText(find(".next", card), whatNext(breaker, fleet));
    setText(find(".silence", card), silence(breaker));
    setText(find(".agreement", card), agreement(breaker));
    setText(find(".outage", card), lastOutage(breaker));
    this.#traffic.show(breaker.chart, breaker.status !== "DISABLED");
    showRules(find(".rules", card), breaker.rules);
    showLimit(find(".limiting", card), breaker);
  }
}

/**
 * @param {HTMLElement} row
 * @param {Breaker} breaker
 */
function showLimit(row, { limit }) {
  row.hidden = !limit;
  if (!limit) return;
  const { calls, inFlight, refusals } = limit;
  setText(find(".value", row), number(inFlight));
  setText(find(".note", row), `· ${number(refusals)} refused`);
  setText(find(".limit", row), calls === null ? "no limit now" : `limit ${number(calls)}`);
  find(".fill", row).style.width = `${calls ? Math.min(inFlight / calls, 1) * 100 : 0}%`;
}

/** @param {Breaker} breaker */
function why({ sinceMs, reason }) {
  const since = `For ${duration(sinceMs)}`;
  return reason === undefined || reason === "mode changed" ? since : `${since} · ${reason}`;
}

/**
 * @param {Breaker} breaker
 * @param {Fleet} fleet
 */
function whatNext(breaker, fleet) {
  const { status, probeInMs, limit } = breaker;
  if (probeInMs === 0) return "Next call probes";
  if (probeInMs !== undefined) return `Probe in ${duration(probeInMs + 999)}`;
  if (status === "HALF_OPEN") return "Probing";
  if (status === "CLOSED") return limit?.isLimiting ? "Limiting" : "";
  if (!isOverruled(breaker)) return "As configured";
  return fleet?.storeReachable ? "Until reset" : "Until reset or restart";
}

/** @param {Breaker} breaker */
function silence({ silence }) {
  return silence ? `No answer for ${duration(silence.ms)} · ${counted(silence.waiting, "call")} waiting` : "";
}

/** @param {Breaker} breaker */
function lastOutage({ lastOutage: outage }) {
  if (!outage) return "";
  if (!outage.end) return `This outage: ${cost(outage)}`;
  return `Outage of ${length(outage)}, ended ${duration(outage.end.agoMs)} ago`;
}

/** @param {Breaker} breaker */
function agreement({ agreement }) {
  return agreement ? `Found down by ${number(agreement.open)} of ${counted(agreement.nodes, "node")}` : "";
}
