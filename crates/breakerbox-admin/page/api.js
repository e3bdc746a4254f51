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
 * @property {Status} status
 * @property {number} sinceMs
 * @property {number[]} totals Successes, failures and rejections since it was built.
 * @property {Rule[]} rules
 * @property {string} [reason]
 * @property {number} [probeInMs]
 * @property {{open: number, nodes: number}} [agreement]
 * @property {{calls: number, inFlight: number}} [limit] Set while an adaptive limit is in force.
 */

/**
 * @typedef {object} Transition
 * @property {number} at
 * @property {string} name
 * @property {Status} from
 * @property {Status} to
 * @property {string} reason
 * @property {number | null} cooldownMs
 * @property {number} times How many failed rounds of probes it stands for, or 1.
 */

/**
 * @typedef {object} Data
 * @property {number} now
 * @property {boolean} mayControl
 * @property {Breaker[]} breakers
 * @property {Transition[]} transitions
 * @property {{name: string, settings: [string, string][], transitions: Transition[]} | null} selected
 * @property {{storeReachable: boolean, nodes: number} | null} fleet
 * @property {{name: string, broken: boolean, label: string}[]} switches
 */

// A frozen server must count as a lost one.
const TIMEOUT_MS = 5000;
const TOKEN_KEY = `breakerbox token ${location.pathname}`;

export class Unauthorized extends Error {}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string | null} token Kept until the tab is closed. */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token.trim());
}

/**
 * @param {string | null} selected The breaker whose settings and transitions are wanted.
 * @returns {Promise<Data>}
 */
export function fetchData(selected) {
  return request(selected === null ? "dashboard/data" : `dashboard/data?${new URLSearchParams({ selected })}`);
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
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: {
      ...(token !== null && { authorization: `Bearer ${token}` }),
      ...(body && { "content-type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("The server does not answer");
  });
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  const message = `The server answered ${response.status}${refusal.message ? `: ${refusal.message}` : ""}`;
  throw response.status === 401 ? new Unauthorized(message) : new Error(message);
}
