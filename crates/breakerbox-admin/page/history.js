// Calls per second over the last two minutes, from the totals that each poll brings.

export const KEPT_SECONDS = 120;
/** Successes, failures and rejections. */
export const KINDS = 3;
// Over a longer silence an average would hide what happened, so the chart shows a gap.
const LONGEST_AVERAGE_SECONDS = 5;
const SHORTEST_INTERVAL_MS = 700;
const SMOOTHING_SECONDS = 2;

/** The rates of each second, oldest first. NaN is a second that was not seen. */
export class Series {
  #rates = new Float32Array(KEPT_SECONDS * KINDS).fill(NaN);

  /**
   * @param {number[]} rates
   * @param {number} seconds How many seconds they held for.
   */
  push(rates, seconds) {
    const added = Math.min(seconds, KEPT_SECONDS) * KINDS;
    this.#rates.copyWithin(0, added);
    for (let at = this.#rates.length - added; at < this.#rates.length; at += KINDS) this.#rates.set(rates, at);
  }

  /** @param {number} secondsAgo */
  at(secondsAgo) {
    const start = (KEPT_SECONDS - 1 - secondsAgo) * KINDS;
    return Array.from(this.#rates.subarray(start, start + KINDS));
  }

  /** The latest rates, smoothed enough to be read. */
  current() {
    const seen = Array.from({ length: SMOOTHING_SECONDS }, (_, ago) => this.at(ago)).filter(isSeen);
    return Array.from({ length: KINDS }, (_, kind) => sum(seen.map((rates) => rates[kind])) / seen.length);
  }
}

/** @param {number[]} rates */
export function isSeen(rates) {
  return !Number.isNaN(rates[0]);
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

export class History {
  all = new Series();
  /** @type {Map<string, {totals: number[], series: Series}>} */
  #breakers = new Map();
  #lastAt = -Infinity;

  /** @param {string} name */
  of(name) {
    return this.#breakers.get(name)?.series ?? new Series();
  }

  /** @param {import("./api.js").Data} data */
  record(data) {
    const elapsedMs = data.now - this.#lastAt;
    if (elapsedMs >= 0 && elapsedMs < SHORTEST_INTERVAL_MS) return;
    this.#lastAt = data.now;
    const seconds = Math.max(1, Math.round(elapsedMs / 1000));
    const measured = elapsedMs > 0 && seconds <= LONGEST_AVERAGE_SECONDS;
    const unseen = Array(KINDS).fill(NaN);
    const combined = measured ? Array(KINDS).fill(0) : unseen;
    const previous = this.#breakers;
    this.#breakers = new Map();
    for (const { name, totals } of data.breakers) {
      const earlier = previous.get(name);
      const series = earlier?.series ?? new Series();
      this.#breakers.set(name, { totals, series });
      if (!earlier) continue;
      const rates = totals.map((total, kind) => ((total - earlier.totals[kind]) * 1000) / elapsedMs);
      // Totals go down when the server restarts.
      const valid = measured && rates.every((rate) => rate >= 0);
      series.push(valid ? rates : unseen, seconds);
      if (valid) rates.forEach((rate, kind) => (combined[kind] += rate));
    }
    this.all.push(combined, seconds);
  }
}
