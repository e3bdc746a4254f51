// The current rates, and a chart with a stacked bar for each second.

import { find, fromTemplate, setText } from "./dom.js";
import { rate } from "./format.js";
import { isSeen, sum } from "./history.js";

const CLASSES = ["succeeded", "failed", "rejected"];
const HEIGHT = 100;
const BAR_WIDTH = 0.72;
// One failure among thousands of successes must still be seen.
const THINNEST = 2;

export class Traffic {
  #element;
  #seconds;

  /**
   * @param {HTMLElement} element
   * @param {number} seconds How far back the chart goes.
   */
  constructor(element, seconds) {
    this.#element = element;
    this.#seconds = seconds;
    element.append(fromTemplate("traffic-template"));
    find(".chart", element).setAttribute("viewBox", `0 0 ${seconds} ${HEIGHT}`);
    find(".start", element).textContent = `${seconds} s ago`;
    const slots = Array.from({ length: seconds }, (_, x) => bar(x, HEIGHT, HEIGHT));
    find(".track", element).setAttribute("d", slots.join(""));
  }

  /** @param {import("./history.js").Series} series */
  show(series) {
    const seconds = Array.from({ length: this.#seconds }, (_, x) => series.at(this.#seconds - 1 - x));
    const peak = Math.max(0, ...seconds.filter(isSeen).map(sum));
    const paths = CLASSES.map(() => "");
    seconds.forEach((rates, x) => {
      let bottom = HEIGHT;
      rates.forEach((value, kind) => {
        if (!(value > 0)) return;
        const height = Math.max(THINNEST, (value / peak) * (HEIGHT - 2 * THINNEST));
        paths[kind] += bar(x, bottom, height);
        bottom -= height;
      });
    });
    const current = series.current();
    CLASSES.forEach((name, kind) => {
      find(`.chart .${name}`, this.#element).setAttribute("d", paths[kind]);
      const figure = find(`.rates .${name} dd`, this.#element);
      setText(figure, rate(current[kind]));
      figure.classList.toggle("idle", !(current[kind] > 0));
    });
    setText(find(".peak", this.#element), peak > 0 ? `peak ${rate(peak)}/s` : "no calls seen");
    const label = `Calls per second over the last ${this.#seconds} seconds, at most ${rate(peak)}`;
    find(".chart", this.#element).setAttribute("aria-label", label);
  }
}

/**
 * @param {number} x
 * @param {number} bottom
 * @param {number} height
 */
function bar(x, bottom, height) {
  return `M${x + (1 - BAR_WIDTH) / 2} ${bottom.toFixed(1)}v-${height.toFixed(1)}h${BAR_WIDTH}V${bottom.toFixed(1)}z`;
}
