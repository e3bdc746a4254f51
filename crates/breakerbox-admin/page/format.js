// Names, figures and times as text.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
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

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * The time of day, with the date unless it is today's.
 * @param {number} epochMs
 */
export function moment(epochMs) {
  const today = new Date(epochMs).toDateString() === new Date().toDateString();
  return (today ? clock : calendar).format(epochMs);
}
