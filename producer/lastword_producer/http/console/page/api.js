// Calls the HTTP API. The token is kept for this tab alone, and travels only in a header.

const KEY = "lastword-token";
const TIMEOUT_MS = 30000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const keepToken = (token) => sessionStorage.setItem(KEY, token);
export const dropToken = () => sessionStorage.removeItem(KEY);

export const get = (path, query = {}) => call("GET", `${path}?${new URLSearchParams(query)}`);

export async function call(method, path, body) {
  // A header takes bytes, and the server reads them as UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(KEY)));
  const response = await fetch(`../v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Refusal(0, "ingress does not answer");
  });
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => null);
  throw new Refusal(response.status, refusal?.error?.message ?? `the status was ${response.status}`);
}
