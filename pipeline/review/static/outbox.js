// The labeller's changes on their way to the server. The page acts as if they were stored, so it never has to wait.
// They are sent in order, each under its own key and until the server answers, and this browser keeps them meanwhile.
import { url } from "./address.js";
import { count, fill, h, message } from "./dom.js";
import { labeller } from "./labeller.js";
import { RETRY_MS, callOnce, newKey, oneAtATime, sleep } from "./server.js";

const SLOW_MS = 2000;
const GIVE_UP_MS = 15000; // on one attempt
const REFUSALS = [409, 413, 422];

const entries = []; // {name, request, about, time}, and `answer` once the server has stored it
let refused = []; // such entries, with a `reason`
let trouble = "";
let storagePrefix;
let listener = () => {};
let lastTime = 0;

const waiting = () => entries.filter((entry) => !entry.answer);
const forget = (entry) => localStorage.removeItem(storagePrefix + entry.request.key);

function drop(entry) {
  forget(entry);
  if (entries.includes(entry)) entries.splice(entries.indexOf(entry), 1);
  for (const later of entries) if (later.request.after === entry.request.key) later.request.after = entry.request.after;
}

function refusalNotice(entry) {
  const { data, role, line } = entry.request;
  const dismiss = () => {
    refused = refused.filter((other) => other !== entry);
    changed();
  };
  const goToLine = () => {
    dismiss();
    url.go(url.of({ answer: "label", flag: "browse", decision: "agree" }[role], data));
    url.set({ id: line.id });
  };
  return h("p.notice.bad", {}, h("b", {}, `Not saved: ${entry.about}. `), message(entry.reason),
    line && h("button.quiet", { onclick: goToLine }, "Go to the line"), h("button.quiet", { onclick: dismiss }, "Dismiss"));
}

function changed() {
  const unsent = waiting();
  const discard = () => {
    if (!confirm(`Discard ${count(unsent.length, "change")} that the server has not confirmed?`)) return;
    unsent.forEach(drop);
    changed();
  };
  fill(document.querySelector("#saving"), unsent.length ? "Saving…" : entries.length > 0 && "All saved");
  fill(document.querySelector("#unsaved"), refused.map(refusalNotice),
    unsent.length > 0 && trouble && h("p.notice.bad", {}, h("b", {}, `Not saved yet: ${count(unsent.length, "change")}. `),
      message(trouble), " This browser keeps your work, and goes on trying.", h("button.quiet", { onclick: discard }, "Discard")));
  listener();
}

function report(text) {
  if (text === trouble) return;
  trouble = text;
  changed();
}

// Resolves when nothing is left to send.
export const sendAll = oneAtATime(async () => {
  for (let entry; ([entry] = waiting()).length;) {
    const slow = setTimeout(() => report(trouble || "the server does not answer."), SLOW_MS);
    const error = await callOnce(entry.name, entry.request, AbortSignal.timeout(GIVE_UP_MS))
      .then((answer) => void (entry.answer = answer), (failure) => failure);
    clearTimeout(slow);
    if (error && !REFUSALS.includes(error.status)) {
      report(error.message);
      await sleep(RETRY_MS);
      continue;
    }
    if (error) {
      drop(entry);
      refused.push({ ...entry, reason: error.message });
    }
    forget(entry);
    trouble = "";
    changed();
  }
});

// Takes up what an earlier page of this project left unsent. `onChange` is called whenever a change is added or ends.
export function openOutbox(projectId, onChange) {
  storagePrefix = `outbox ${projectId} `;
  listener = onChange;
  const left = Object.entries(localStorage).filter(([name]) => name.startsWith(storagePrefix));
  entries.push(...left.map(([, stored]) => JSON.parse(stored)).sort((a, b) => a.time - b.time));
  changed();
  sendAll();
}

export const refusalCount = () => refused.length;

// Returns a writer for one dataset, task and role, under the present name. `about` describes a change if it is refused.
export function ownWork(role, task) {
  const data = url.get("data");
  const send = (name, request, about) => {
    lastTime = Math.max(Date.now(), lastTime + 1);
    const entry = { name, about, time: lastTime, request: { data, task, labeller: labeller(), role, key: newKey(), ...request } };
    localStorage[storagePrefix + entry.request.key] = JSON.stringify(entry);
    entries.push(entry);
    changed();
    sendAll();
  };
  const isOurs = ({ request }) => request.data === data && request.task === task && request.role === role && request.labeller === labeller();
  // The entries that `loaded`, the server's list of the labeller's changes, may not have yet.
  const since = (loaded) => entries.filter((entry) => isOurs(entry) && !(entry.answer?.events <= loaded.events));

  // The labeller's changes that are in force, as {key, id, change}, the oldest first.
  function changes(loaded, { savedOnly = false } = {}) {
    const newer = since(loaded).filter((entry) => entry.answer || !savedOnly).map((entry) => entry.request);
    const known = new Set(loaded.changes.map(({ key }) => key));
    const undone = new Set(newer.flatMap((request) => request.undoes ?? []));
    const added = newer.filter(({ key, undoes }) => !undoes && !known.has(key)).map(({ key, line, change }) => ({ key, id: line?.id, change }));
    return [...loaded.changes, ...added].filter(({ key }) => !undone.has(key));
  }

  return {
    send,
    since,
    changes,
    // What the labeller says of each line, by id, with the `keys` of the changes that it is made of.
    byLine(loaded, options) {
      const said = new Map();
      for (const { key, id, change } of changes(loaded, options)) {
        said.set(id, { ...said.get(id), ...change, keys: [...said.get(id)?.keys ?? [], key] });
      }
      return said;
    },
    // `said` is what the page shows of the line. The server refuses to replace anything newer.
    save: (line, change, said, about) => send("save", { line, change, after: said?.keys?.at(-1) ?? "" }, about),
    undo: (keys) => send("undo", { undoes: keys }, "an undo"),
  };
}
