// What is read from across the room: the verdict, a tile for each breaker, and all traffic.

import { find, make, rebuildOnChange, setText } from "./dom.js";
import { STATUS_LABELS, counted, number } from "./format.js";
import { Traffic } from "./traffic.js";

/** @typedef {import("./api.js").Breaker} Breaker */
/** @typedef {import("./api.js").Status} Status */

const MAX_TILES = 1000;

export class Overview {
  #traffic = new Traffic(find("#all-traffic"));
  #ranges = [...find("#ranges").querySelectorAll("button")];

  /** @param {typeof import("./address.js").setOptions} choose */
  constructor(choose) {
    for (const button of this.#ranges) button.addEventListener("click", () => choose({ range: button.value || null }));
  }

  /**
   * @param {Breaker[]} breakers The most urgent first.
   * @param {import("./api.js").Chart | undefined} chart
   * @returns {string} The headline.
   */
  show(breakers, chart) {
    /** @type {Map<Status, number>} */
    const counts = new Map();
    for (const status of /** @type {Status[]} */ (Object.keys(STATUS_LABELS))) {
      const count = breakers.filter((breaker) => breaker.status === status).length;
      if (count > 0) counts.set(status, count);
    }
    const [status, headline] = verdict(counts, breakers);
    find("#overview").dataset.status = status;
    setText(find("#headline"), headline);
    const parts = [...counts].map(([status, count]) => `${number(count)} ${STATUS_LABELS[status].toLowerCase()}`);
    const limiting = breakers.filter(({ limit }) => limit?.isLimiting).length;
    const subline = [counted(breakers.length, "breaker"), ...(counts.size > 1 ? parts : [])];
    setText(find("#subline"), [...subline, ...(limiting > 0 ? [`${number(limiting)} limiting`] : [])].join(" · "));
    showMosaic(breakers.slice(0, MAX_TILES).map(({ status }) => status));
    const disabled = counts.get("DISABLED") ?? 0;
    this.#traffic.show(chart, disabled === 0 || disabled < breakers.length);
    setText(find("#uncounted"), disabled > 0 ? `Without the calls of ${counted(disabled, "disabled breaker")}` : "");
    // What is drawn, which is not what was asked for while the connection is lost.
    const range = chart?.slotSeconds === 60 ? "hour" : "";
    for (const button of this.#ranges) button.ariaPressed = String(button.value === range);
    return headline;
  }
}

/**
 * @param {Map<Status, number>} counts
 * @param {Breaker[]} breakers
 * @returns {[Status, string]}
 */
function verdict(counts, breakers) {
  /** @param {Status[]} statuses */
  const count = (...statuses) => statuses.reduce((sum, status) => sum + (counts.get(status) ?? 0), 0);
  const open = count("OPEN", "FORCED_OPEN");
  const overruled = count("DISABLED", "METRICS_ONLY");
  if (open > 0) return ["OPEN", `${counted(open, "circuit")} open`];
  if (count("HALF_OPEN") > 0) return ["HALF_OPEN", `${counted(count("HALF_OPEN"), "circuit")} probing`];
  const silent = breakers.filter(({ silence }) => silence).length;
  if (silent > 0) return ["HALF_OPEN", `${counted(silent, "circuit")} waiting`];
  if (overruled > 0) return ["DISABLED", `${counted(overruled, "circuit")} held closed`];
  return breakers.length === 0 ? ["DISABLED", "No breakers yet"] : ["CLOSED", "All circuits closed"];
}

/** @param {Status[]} statuses */
function showMosaic(statuses) {
  const mosaic = find("#mosaic");
  mosaic.dataset.size = statuses.length <= 16 ? "large" : statuses.length <= 150 ? "medium" : "small";
  rebuildOnChange(mosaic, statuses, () =>
    statuses.map((status) => {
      const tile = make("i", "");
      tile.dataset.status = status;
      return tile;
    }),
  );
}
