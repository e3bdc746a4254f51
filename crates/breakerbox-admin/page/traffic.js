// The current rates, and a chart with a stacked bar for each second or minute.

import { find, fromTemplate, setText } from "./dom.js";
import { rate } from "./format.js";

/** @typedef {import("./api.js").Chart} Chart */

const CLASSES = ["succeeded", "failed", "rejected"];
const SLOTS_STEP = 60;
const HEIGHT = 100;
// One failure among thousands of successes must still be seen.
const THINNEST = 2;
/** @type {Chart} */
const UNKNOWN = { slotSeconds: 0, points: [], current: [null, null, null] };

export class Traffic {
  #element;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
    element.append(fromTemplate("traffic-template"));
  }

  /**
   * @param {Chart | undefined} chart
   * @param {boolean} isCounted Whether successes and failures are being counted now.
   */
  show(chart, isCounted) {
    const { slotSeconds, points, current } = chart ?? UNKNOWN;
    // A young server's few seconds are not squeezed into a corner.
    const slots = Math.max(1, Math.ceil(points.length / SLOTS_STEP)) * SLOTS_STEP;
    const svg = find(".chart", this.#element);
    const peak = Math.max(0, ...points.map(([good, bad, rejected]) => (good ?? 0) + (bad ?? 0) + (rejected ?? 0)));
    const paths = CLASSES.map(() => "");
    // The track lies behind what was counted, so that no figure differs from a figure of zero.
    let track = "";
    points.forEach((rates, index) => {
      const x = slots - points.length + index;
      if (rates[0] !== null) track += bar(x, HEIGHT, HEIGHT);
      let bottom = HEIGHT;
      rates.forEach((value, kind) => {
        if (!value) return;
        const height = Math.max(THINNEST, (value / peak) * (HEIGHT - 2 * THINNEST));
        paths[kind] += bar(x, bottom, height);
        bottom -= height;
      });
    });
    svg.setAttribute("viewBox", `0 0 ${slots} ${HEIGHT}`);
    find(".track", svg).setAttribute("d", track);
    CLASSES.forEach((name, kind) => {
      find(`.${name}`, svg).setAttribute("d", paths[kind]);
      const figure = find(`.rates .${name} dd`, this.#element);
      const value = isCounted || name === "rejected" ? current[kind] : null;
      setText(figure, value === null ? "–" : rate(value));
      figure.classList.toggle("idle", !value);
      figure.classList.toggle("unknown", value === null);
    });
    const span = `${(slots * slotSeconds) / 60} min`;
    const most = peak > 0 ? `${slotSeconds > 1 ? "busiest minute" : "peak"} ${rate(peak)}/s` : "no calls counted";
    const summary = !isCounted ? "calls are not counted" : points.length > 0 ? most : "no figures";
    setText(find(".start", this.#element), chart ? `${span} ago` : "");
    setText(find(".peak", this.#element), summary);
    svg.setAttribute("aria-label", `Calls per second${chart ? ` over ${span}` : ""}: ${summary}`);
  }
}

/**
 * @param {number} x
 * @param {number} bottom
 * @param {number} height
 */
function bar(x, bottom, height) {
  return `M${x} ${bottom.toFixed(1)}v-${height.toFixed(1)}h1V${bottom.toFixed(1)}z`;
}
