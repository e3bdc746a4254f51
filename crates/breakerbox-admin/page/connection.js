// Polls the service, and tracks whether the last answer is still current.

import { NO_ANSWER, Unauthorized, fetchData, hasToken, setToken } from "./api.js";

const POLL_MS = 1000;
// After this long without an answer, the figures are marked as stale. The request is not cancelled.
const LATE_MS = 2000;

export class Connection {
  /** @type {"connecting" | "live" | "lost" | "signed-out"} */
  state = "connecting";
  /** Why the connection is lost, or why the viewer is signed out. */
  trouble = "";
  /** @type {import("./api.js").Data | null} */
  data = null;
  receivedAt = 0;
  /** The query that the data answers. */
  dataQuery = "";
  #query;
  #onChange;
  #timer = 0;
  #asked = 0;
  #answered = 0;

  /**
   * @param {() => string} query What the page needs now.
   * @param {() => void} onChange
   */
  constructor(query, onChange) {
    this.#query = query;
    this.#onChange = onChange;
  }

  /** Asks now, and then once a second. */
  poll = () => this.#ask(true);

  /** Asks for what the page needs now. If a request is pending, its answer triggers the new request instead. */
  follow() {
    if (this.#answered === this.#asked) this.poll();
  }

  /** Forgets the figures at once, whether or not the server can be reached. */
  signOut(trouble = "") {
    setToken(null);
    clearTimeout(this.#timer);
    this.#answered = ++this.#asked;
    this.data = null;
    this.#enter("signed-out", trouble);
  }

  /** @param {boolean} mayFollowUp Whether to ask again at once if the page needs more by the time of the answer. */
  async #ask(mayFollowUp) {
    clearTimeout(this.#timer);
    const [own, started, query] = [++this.#asked, performance.now(), this.#query()];
    const late = setTimeout(() => own > this.#answered && this.#lose(NO_ANSWER), LATE_MS);
    const answer = await fetchData(query).catch((/** @type {Error} */ error) => error);
    clearTimeout(late);
    // A later request may carry another token.
    if (own < (answer instanceof Unauthorized ? this.#asked : this.#answered)) return;
    this.#answered = own;
    if (answer instanceof Unauthorized) return this.signOut(hasToken() ? "That token is not valid." : "");
    if (own === this.#asked) this.#timer = setTimeout(this.poll, POLL_MS - (performance.now() - started));
    if (answer instanceof Error) return this.#lose(answer.message);
    [this.data, this.dataQuery, this.receivedAt] = [answer, query, Date.now()];
    this.#enter("live", "");
    if (mayFollowUp && own === this.#asked && this.#query() !== query) this.#ask(false);
  }

  /** @param {string} trouble */
  #lose(trouble) {
    if (this.state !== "signed-out" || hasToken()) this.#enter("lost", trouble);
  }

  /**
   * @param {Connection["state"]} state
   * @param {string} trouble
   */
  #enter(state, trouble) {
    [this.state, this.trouble] = [state, trouble];
    this.#onChange();
  }
}
