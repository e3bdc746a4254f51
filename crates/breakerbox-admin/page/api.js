// Requests to the admin service. The shapes are those of src/dashboard/data.rs.

/** @typedef {"CLOSED" | "OPEN" | "HALF_OPEN" | "FORCED_OPEN" | "DISABLED" | "METRICS_ONLY"} Status */
/** @typedef {"FORCE_OPEN" | "DISABLE" | "CLOSE"} Update */

/**
 * @typedef {{kind: "failures" | "slow", count: number, calls: number, minimum: number, limit: number}
 *   | {kind: "streak", count: number, limit: number}
 *   | {kind: "evidence", share: number}} Rule
 */

/**
 * @typedef {object} Breaker
 * @property {string} name
 * @property {number} key What to ask for its chart by.
 * @property {Status} status
 * @property {Status} [configured] Set if its configuration does not leave it to decide for itself.
 * @property {number} sinceMs
 * @property {number[]} totals Successes, failures and rejections since it was built.
 * @property {Rule[]} rules
 * @property {string} [reason]
 * @property {number} [probeInMs]
 * @property {{open: number, nodes: number}} [agreement]
 * @property {{calls: number | null, inFlight: number, refusals: number, isLimiting: boolean}} [limit]
 * @property {{ms: number, waiting: number}} [silence] Calls are piling up, and none has had a result.
 * @property {Chart} [chart] This and the last outage come only when they are asked for.
 * @property {Outage} [lastOutage]
 */

/** @typedef {(number | null)[]} Rates Successes, failures and rejections per second. Null is "not counted". */

/**
 * @typedef {object} Chart
 * @property {number} slotSeconds
 * @property {Rates[]} points Oldest first, and none from before the breaker or the server was there.
 * @property {Rates} current
 */

/**
 * @typedef {object} Outage
 * @property {number} id
 * @property {string} name
 * @property {number} at
 * @property {number} lengthMs
 * @property {string} cause
 * @property {{agoMs: number, reason: string} | null} end
 * @property {number} openings
 * @property {number} failed
 * @property {number} refused
 */

/**
 * @typedef {object} Transition
 * @property {number} at
 * @property {Status} from
 * @property {Status} to
 * @property {string} reason
 * @property {number | null} cooldownMs
 * @property {number} times How many failed rounds of probes it stands for, or 1.
 */

/**
 * @typedef {object} Data
 * @property {number} startedAt
 * @property {boolean} mayControl
 * @property {Breaker[]} breakers
 * @property {Chart} chart
 * @property {{entries: Outage[], omitted: number}} outages
 * @property {{name: string, settings: [string, string][], outages: Outage[], transitions: Transition[]} | null} selected
 * @property {{storeReachable: boolean, nodes: number} | null} fleet
 * @property {{name: string, broken: boolean, label: string}[]} switches
 */

export const NO_ANSWER = "The server does not answer";
const TIMEOUT_MS = 5000;
const TOKEN_KEY = `breakerbox token ${location.pathname}`;

/** The server has certainly not done what was asked. */
export class Refused extends Error {}
export class Unauthorized extends Refused {}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string | null} token Kept until the tab is closed. */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token.trim());
}

/**
 * @param {string} query See src/dashboard/query.rs.
 * @returns {Promise<Data>}
 */
export function fetchData(query) {
  return request(`dashboard/data?${query}`);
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
  const silence = () => Promise.reject(new Error(NO_ANSWER));
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: {
      ...(token !== null && { authorization: `Bearer ${token}` }),
      ...(body && { "content-type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(silence);
  if (response.ok) return response.json().catch(silence);
  const refusal = await response.json().catch(() => ({}));
  const message = `The server answered ${response.status}${refusal.message ? `: ${refusal.message}` : ""}`;
  if (response.status === 401) throw new Unauthorized(message);
  // A proxy's 502 or 504 does not say whether the request arrived.
  throw response.status < 500 ? new Refused(message) : new Error(message);
}
