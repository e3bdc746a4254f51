// Requests to the admin service. The shapes are those of src/status/, which decides and words all that is shown.

/** @typedef {"bad" | "warn" | "note" | "good"} Level */
/** @typedef {"FORCE_OPEN" | "DISABLE" | "CLOSE"} Update */
/** @typedef {Record<"served" | "failed" | "refused" | "retries" | "fallbacks" | "failedFallbacks", number>} Counts */

/**
 * @typedef {object} Traffic
 * @property {Record<"served" | "failed" | "refused", number>} rates Per second.
 * @property {Counts} recent
 * @property {Counts} total
 * @property {{slotSeconds: number, points: number[][]}} chart The same three rates, oldest first.
 */

/**
 * @typedef {object} Part
 * @property {"circuit" | "limit" | "instance" | "endpoint"} kind
 * @property {string} name
 * @property {string | null} breaker The name by which the part's breaker is overruled.
 * @property {Level} level
 * @property {string} state
 * @property {string} text
 */

/**
 * @typedef {object} RouteFields
 * @property {string} name
 * @property {Level} level
 * @property {string} state
 * @property {string} summary
 * @property {boolean} counted False for a disabled breaker that belongs to no route or pipeline.
 * @property {{outcome: "failed" | "refused", text: string, recent: number, total: number}[]} reasons
 * @property {Part[]} parts
 */

/** @typedef {RouteFields & Traffic} Route A route, a pipeline, or a breaker on its own. */

/**
 * @typedef {object} Outage
 * @property {string} name
 * @property {number} at
 * @property {string} length
 * @property {boolean} ongoing
 * @property {string} title
 * @property {string} cause
 * @property {string} cost
 */

/**
 * @typedef {object} Breaker
 * @property {string} name
 * @property {string} status
 * @property {string | null} configured The status that the configured mode imposes, or null if the breaker decides by itself.
 * @property {{text: string, nearness: number}[]} meters
 * @property {{at: number, level: Level, to: string, text: string}[]} transitions
 * @property {[string, string][]} settings
 */

/**
 * @typedef {object} Page
 * @property {boolean} mayControl
 * @property {Level[]} tiles
 * @property {[string, number][]} groups
 * @property {Record<string, string>} overruled The status of each breaker that an operator has overruled.
 * @property {{route: Route, outages: Outage[], settings: [string, string][], breaker: Breaker | null} | null} selected
 * @property {{name: string, broken: boolean, label: string}[]} switches
 */

/**
 * @typedef {object} DataFields
 * @property {Level} level
 * @property {string} headline
 * @property {string} detail
 * @property {"route" | "pipeline" | "breaker"} unit
 * @property {Route[]} routes
 * @property {Outage[]} outages
 * @property {number} omittedOutages
 * @property {{storeReachable: boolean, nodes: number} | null} fleet
 * @property {number} startedAt
 * @property {Page} page
 */

/** @typedef {DataFields & Traffic} Data */

export const NO_ANSWER = "The server does not answer";
const TIMEOUT_MS = 5000;
const TOKEN_KEY = `breakerbox token ${location.pathname}`;

/** The server has certainly not done what was asked. */
export class Refused extends Error {}
export class Unauthorized extends Refused {}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string | null} token The token is kept until the tab is closed. */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token.trim());
}

/**
 * @param {string} query See src/status/query.rs.
 * @returns {Promise<Data>}
 */
export function fetchData(query) {
  return request(`status?${query}`);
}

/**
 * @param {string} name
 * @param {Update} updateState
 */
export async function overrule(name, updateState) {
  await request("actuator/circuitbreakers", { name, updateState });
}

/**
 * @param {string} name
 * @param {boolean} broken
 */
export async function flipSwitch(name, broken) {
  await request("dashboard/switch", { name, broken });
}

/**
 * @param {string} path
 * @param {object} [body]
 */
async function request(path, body) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  // No header could carry such a token, and `fetch` would report it as a network error.
  if (token !== null && /[^!-~]/.test(token)) throw new Unauthorized("The token is not valid");
  const noAnswer = () => Promise.reject(new Error(NO_ANSWER));
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: {
      ...(token !== null && { authorization: `Bearer ${token}` }),
      ...(body && { "content-type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(noAnswer);
  if (response.ok) return response.json().catch(noAnswer);
  const refusal = await response.json().catch(() => ({}));
  const message = `The server answered ${response.status}${refusal.message ? `: ${refusal.message}` : ""}`;
  if (response.status === 401) throw new Unauthorized(message);
  // A proxy's 502 or 504 does not say whether the request arrived.
  throw response.status < 500 ? new Refused(message) : new Error(message);
}
