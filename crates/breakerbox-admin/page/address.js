// The viewer's choices are kept after the `#` of the address, so that Back, reload and links keep them. Browsers never
// send that part, so a token there reaches no log.

/** @typedef {"token" | "theme" | "filter" | "show" | "range" | "cards" | "route" | "breaker"} Option */

function options() {
  // A plus is common in tokens, and would be read as a space.
  return new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
}

/** @param {Option} name */
export function option(name) {
  return options().get(name);
}

/**
 * Opening or closing a card is a step that Back undoes. Other changes are not.
 * @param {Partial<Record<Option, string | null>>} changes Null removes an option.
 */
export function setOptions(changes) {
  const all = options();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) all.delete(name);
    else all.set(name, value);
  }
  const address = all.size > 0 ? `#${String(all).replaceAll("+", "%20")}` : location.pathname + location.search;
  if ("route" in changes) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
}
