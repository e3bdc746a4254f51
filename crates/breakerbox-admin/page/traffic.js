// The current rates, and a chart with a stacked bar for each second or minute.

import { find, fromTemplate, setText } from "./dom.js";
import { rate } from "./format.js";

const OUTCOMES = /** @type {const} */ (["served", "failed", "refused"]);
const SLOTS_STEP = 60;
const HEIGHT = 100;
// One failure among thousands of successes must still be seen.
const THINNEST = 2;

/**
 * @param {HTMLElement} element
 * @param {import("./api.js").Traffic | null} traffic
 * @param {boolean} isCounted Whether requests that are served or fail are being counted now.
 */
export function showTraffic(element, traffic, isCounted) {
  if (!element.querySelector(".chart")) element.append(fromTemplate("traffic-template"));
  const { slotSeconds, points } = traffic?.chart ?? { slotSeconds: 0, points: [] };
  // The time axis grows a minute at a time, so that the first seconds after a start are not squeezed into a corner.
  const slots = Math.max(1, Math.ceil(points.length / SLOTS_STEP)) * SLOTS_STEP;
  const svg = find(".chart", element);
  const peak = Math.max(0, ...points.map(([served, failed, refused]) => served + failed + refused));
  const paths = OUTCOMES.map(() => "");
  points.forEach((rates, index) => {
    let bottom = HEIGHT;
    rates.forEach((value, kind) => {
      if (!value) return;
      const height = Math.max(THINNEST, (value / peak) * (HEIGHT - 2 * THINNEST));
      paths[kind] += bar(slots - points.length + index, bottom, height);
      bottom -= height;
    });
  });
  svg.setAttribute("viewBox", `0 0 ${slots} ${HEIGHT}`);
  // The background covers only the time that was sampled, so that missing data looks different from zero requests.
  find(".track", svg).setAttribute("d", `M${slots} 0h-${points.length}V${HEIGHT}H${slots}z`);
  OUTCOMES.forEach((name, kind) => {
    find(`.${name}`, svg).setAttribute("d", paths[kind]);
    const figure = find(`.rates .${name} dd`, element);
    const value = traffic && (isCounted || name === "refused") ? traffic.rates[name] : null;
    setText(figure, value === null ? "–" : rate(value));
    figure.classList.toggle("idle", !value);
    figure.classList.toggle("unknown", value === null);
  });
  const span = `${(slots * slotSeconds) / 60} min`;
  const most = peak > 0 ? `${slotSeconds > 1 ? "busiest minute" : "peak"} ${rate(peak)}/s` : "no requests";
  const summary = isCounted ? most : "not counted now";
  setText(find(".start", element), `${span} ago`);
  setText(find(".peak", element), summary);
  svg.setAttribute("aria-label", `Requests per second over ${span}: ${summary}`);
}

/**
 * @param {number} x
 * @param {number} bottom
 * @param {number} height
 */
function bar(x, bottom, height) {
  return `M${x} ${bottom.toFixed(1)}v-${height.toFixed(1)}h1V${bottom.toFixed(1)}z`;
}
