// Every request to the server.

import { createDecoder } from "./feed.js";
import { pass } from "./pass.js";

const SILENCE_MS = 20_000; // The feed says something every 5 s.
const POST_MS = 30_000;
const UPLOAD_BYTES_PER_MS = 50;

/** Asking again would not help. The message is the server's. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, options) {
  const used = pass;
  const headers = { Authorization: `Bearer ${encodeURIComponent(used)}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { ...options, headers, cache: "no-store" });
  if (response.ok) return response;
  const reason = (await response.text()).slice(0, 300);
  const isFinal = [400, 401, 403, 413].includes(response.status) || (response.status === 404 && /^(files|logo)\b/.test(path));
  if (isFinal && pass === used) throw new Refusal(response.status, reason);
  throw new Error(`status ${response.status}`);
}

function pause(failures) {
  const ms = Math.min(250 * 2 ** failures, 5000) * (0.5 + Math.random());
  return new Promise((resume) => setTimeout(resume, ms));
}

async function untilAnswered(attempt, onFailure) {
  for (let failures = 0; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Refusal) throw error;
    }
    onFailure?.();
    await pause(failures);
  }
}

/** Posts until the server has it or refuses it. The server takes a repeat only once. */
export function post(path, fields) {
  const body = JSON.stringify(fields);
  return untilAnswered(async () => {
    const signal = AbortSignal.timeout(Math.ceil(POST_MS + body.length / UPLOAD_BYTES_PER_MS));
    return (await request(path, { method: "POST", body, signal })).json();
  });
}

/** Returns a file as a blob, under a type that the caller knows to be harmless. */
export async function download(path, type, onFailure) {
  const bytes = await untilAnswered(async () => (await request(path)).arrayBuffer(), onFailure);
  return new Blob([bytes], { type });
}

export function dataUrlOf(blob) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(blob);
  });
}

async function readFeed(onEvent) {
  const abort = new AbortController();
  const giveUp = () => abort.abort();
  let timer = setTimeout(giveUp, SILENCE_MS);
  // A browser has six connections for each HTTP/1 server, so a hidden tab gives its own back.
  document.addEventListener("visibilitychange", giveUp, { signal: abort.signal });
  try {
    const response = await request("feed", { signal: abort.signal });
    const decode = createDecoder();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done; ) {
      clearTimeout(timer);
      timer = setTimeout(giveUp, SILENCE_MS);
      const events = (rest + read.value).split("\n\n");
      rest = events.pop();
      for (const event of events) onEvent(decode(JSON.parse(event.slice("data: ".length))));
    }
  } finally {
    clearTimeout(timer);
    giveUp();
  }
}

/** Follows the chat until it is refused, and returns that. Each connection starts with the whole chat. */
export async function follow(onEvent, onBreak) {
  for (let failures = 0; ; failures++) {
    try {
      await readFeed((event) => {
        if (event.type === "changes") failures = 0;
        onEvent(event);
      });
    } catch (error) {
      if (error instanceof Refusal) return error;
    }
    if (document.hidden) {
      await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    } else {
      onBreak();
      await pause(failures);
    }
  }
}
