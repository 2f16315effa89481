// Calls the HTTP API. The token is kept for this tab alone, and travels only in a header.

const KEY = "lastword-token";
const TIMEOUT_MS = 30000;
const PAGE_ROWS = 50;

export class Refusal extends Error {
  constructor(status, message, code) {
    super(message);
    Object.assign(this, { status, code });
  }

  /** Whether the request may have taken effect, and may succeed if it is made again. */
  get isTransient() {
    return this.status === 0 || this.status >= 500;
  }
}

/** The token's name, scopes and accounts, once the server has accepted it. */
export let me = null;

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const may = (scope) => me.scopes.includes(scope);
export const seesFleet = () => me.accounts === null;

/** The token in the settings and the command line have fixed names, which are in brackets. */
export const isOperator = (token) => token.startsWith("(");

export function keepToken(token) {
  sessionStorage.setItem(KEY, token);
  me = null;
}

export async function identify() {
  me = await get("me");
}

/** Forgets the token, and with it the drafts of replies. */
export function signOut() {
  sessionStorage.clear();
  me = null;
}

/** A tag for a path, which keeps each value within its own segment. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** Leaves out the parameters that have no value. */
export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

export const get = (route, query) => call("GET", route, { query });
export const getPage = (route, query) => get(route, { limit: PAGE_ROWS, ...query });

/** The body is `json` or `text`. A request with a `key` takes effect once, however often it is made. */
export async function call(method, route, { query = {}, json, text, key } = {}) {
  // A header takes bytes, and the server reads them as UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(KEY)));
  const unanswered = () => {
    throw new Refusal(0, "ingress does not answer");
  };
  const response = await fetch(`../v1/${route}?${queryOf(query)}`, {
    method,
    headers: {
      Authorization: `Bearer ${token}`,
      "Content-Type": text ? "text/plain; charset=utf-8" : "application/json",
      ...(key && { "Idempotency-Key": key }),
    },
    body: text ?? JSON.stringify(json),
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(unanswered);
  if (response.ok) return response.json().catch(unanswered);
  const error = (await response.json().catch(() => null))?.error;
  throw new Refusal(response.status, error?.message ?? `the status was ${response.status}`, error?.code);
}

/** `crypto.randomUUID` is missing on a page that came without TLS. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
