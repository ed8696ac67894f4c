// Asking the server. Addresses are relative, so that the page works under a proxy's path.
import { token, url } from "./address.js";
import { labeller } from "./labeller.js";

export const RETRY_MS = 1000;
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// `crypto.randomUUID` is missing where a proxy serves the page without HTTPS.
export const newKey = () => [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("-");

export function withToken(address, changes = {}) {
  const whole = new URL(address, location.href);
  for (const pair of Object.entries({ ...changes, token })) whole.searchParams.set(...pair);
  return whole.href;
}

// Rejects with an error whose `status` is the server's, or 0 if no answer of the server's own arrived.
export async function post(address, body, signal) {
  const fail = (text, status) => Promise.reject(Object.assign(new Error(text), { status }));
  const unreachable = () => fail("the server does not answer. Is `deadpan review` still running?", 0);
  const response = await fetch(withToken(address), { method: "POST", body, signal }).catch(unreachable);
  const answer = await response.json().catch(unreachable);
  if (response.ok) return answer;
  return typeof answer.error === "string" ? fail(answer.error, response.status) : unreachable();
}

export const callOnce = (name, request = {}, signal = undefined) =>
  post(`api/${name}`, JSON.stringify({ data: url.get("data"), labeller: labeller(), ...request }), signal);

let view = 0;
export const leaveView = () => view++;

// Asks until the server answers. If the user has left the view by then, the call never ends.
export async function call(name, request) {
  const asked = view;
  while (asked === view) {
    try {
      const answer = await callOnce(name, request);
      if (asked === view) return answer;
    } catch (error) {
      if (asked === view && error.status) throw error;
      await sleep(RETRY_MS);
    }
  }
  return new Promise(() => {});
}

// Returns a function that starts `work`, or if that is under way, has it run once more afterwards.
// A quick user then never fills the browser's few connections, for which a save would have to wait.
export function oneAtATime(work) {
  let running = null;
  let isWanted = false;
  async function run() {
    while (isWanted) {
      isWanted = false;
      await work();
    }
  }
  return () => {
    isWanted = true;
    return (running ??= run().finally(() => (running = null)));
  };
}
