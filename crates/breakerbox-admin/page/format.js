// Figures and states in words.

/** @type {Record<import("./api.js").Status, string>} */
export const STATUS_LABELS = {
  OPEN: "Open",
  FORCED_OPEN: "Forced open",
  HALF_OPEN: "Half-open",
  DISABLED: "Disabled",
  METRICS_ONLY: "Metrics only",
  CLOSED: "Closed",
};

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const share = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "short", hourCycle: "h23" });

/**
 * Quotes a name that would look like another, and spells out what cannot be seen in it.
 * @param {string} name
 */
export function displayName(name) {
  const visible = name.replace(/(?! )[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
  return name === "" || name !== visible.trim() ? `"${visible}"` : name;
}

/** @param {number} value */
export function number(value) {
  return whole.format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} perSecond */
export function rate(perSecond) {
  if (perSecond > 0 && perSecond < 0.05) return "<0.1";
  return compact.format(perSecond < 1 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond));
}

/** @param {number} value From 0 to 1. */
export function percent(value) {
  return share.format(value);
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  if (hours < 24) return `${hours} h ${minutes % 60} min`;
  return `${number(Math.floor(hours / 24))} d ${hours % 24} h`;
}

/** @param {number} ms */
export function preciseDuration(ms) {
  if (ms < 1000) return `${ms} ms`;
  return ms < 60_000 ? `${Math.round(ms / 100) / 10} s` : duration(ms);
}

/**
 * The time of day, with the date unless it is today's.
 * @param {number} epochMs
 */
export function moment(epochMs) {
  const today = new Date(epochMs).toDateString() === new Date().toDateString();
  return (today ? clock : calendar).format(epochMs);
}
