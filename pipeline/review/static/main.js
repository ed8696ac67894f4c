// Draws the tab that the address names, and keeps it in step with the server.
//
// A tab is a function of its element and the dataset. It returns a view, with any of these methods:
//   update()        the address or the outbox has changed
//   hear(status)    the server has said how things stand
//   leave()         the view is about to go, and must hand in what was typed
import { url } from "./address.js";
import { agree } from "./agree.js";
import { browse } from "./browse.js";
import { busy, emptyState, fill, h, notice, toast, useKeys, whenChanged } from "./dom.js";
import { closeExplanation, updateExplanation } from "./explanation.js";
import { label } from "./label.js";
import { askName, labeller, showName } from "./labeller.js";
import { openOutbox } from "./outbox.js";
import { call, callOnce, leaveView, oneAtATime } from "./server.js";
import { tryClip } from "./try.js";

const TABS = { browse, label, agree };
const POLL_MS = 2000;
const SLOW_MS = 3000;
const datasets = document.querySelector("#dataset");
const links = document.querySelectorAll("nav a");

let project = null;
let shown = {}; // {subject, view, dataset, hasStatus, hasFailed, mayPass}

const subject = () => JSON.stringify([url.tab(), url.get("data")]);
const showNotices = whenChanged((texts) => fill(document.querySelector("#notices"), texts.map(notice)));
const showConnection = whenChanged((text) => fill(document.querySelector("#connection"), text && notice(text)));
const showDatasets = whenChanged((names) => fill(datasets, names.map((name) => h("option", { value: name }, name))));

function drawHeader() {
  for (const link of links) {
    link.href = url.of(link.dataset.tab);
    link.ariaCurrent = link.dataset.tab === url.tab() ? "page" : null;
  }
  showDatasets(project.datasets);
  datasets.value = url.get("data");
  datasets.parentElement.hidden = url.tab() === "try";
}

async function draw() {
  shown.view?.leave?.();
  leaveView();
  closeExplanation();
  useKeys(() => ({}));
  showNotices([]);
  drawHeader();
  const main = h("main", {}, busy("Reading the dataset"));
  document.querySelector("main").replaceWith(main);
  const mine = (shown = { subject: subject() });
  try {
    const asked = await Promise.all([call("project"), url.tab() !== "try" && call("dataset")]);
    [project, mine.dataset] = asked;
    drawHeader();
    if (!mine.dataset) return (mine.view = tryClip(main, project));
    document.title = `${mine.dataset.name} · deadpan review`;
    showNotices(mine.dataset.notices);
    mine.view = await (TABS[url.tab()] ?? browse)(main, mine.dataset);
    if (shown === mine) update();
    poll();
  } catch (error) {
    mine.hasFailed = true;
    mine.mayPass = error.status && error.status !== 422; // as while DVC rewrites params.yaml, unlike a wrong address
    fill(main, emptyState("This cannot be shown yet", error.message));
  }
}

function update() {
  if (shown.subject !== subject()) return draw();
  drawHeader();
  shown.view?.update?.();
  if (shown.view) updateExplanation();
}

// The first status can be slow for a good reason: it reads the dataset.
const poll = oneAtATime(async () => {
  const asked = shown;
  const slow = asked.hasStatus && setTimeout(() => showConnection("the server is slow to answer."), SLOW_MS);
  const status = await callOnce(url.tab() === "try" ? "project" : "status", {}, asked.hasStatus ? AbortSignal.timeout(10 * SLOW_MS) : undefined)
    .catch((error) => showConnection(asked.hasFailed && error.status ? "" : error.message));
  clearTimeout(slow);
  if (!status) return;
  showConnection("");
  if (asked !== shown || !status.versions) return;
  if (asked.mayPass) return draw();
  if (!asked.view) return;
  asked.hasStatus = true;
  const { table, run } = asked.dataset.versions;
  if (status.versions.table !== table || (status.versions.run !== run && url.tab() === "browse")) return draw();
  showNotices([...asked.dataset.notices, ...status.notices]);
  asked.view.hear?.(status);
});

for (const link of links) {
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    url.go(url.of(link.dataset.tab));
  };
}
datasets.onchange = () => url.go(url.of(url.tab(), datasets.value));
document.querySelector("#who").onclick = async () => {
  const before = labeller();
  shown.view?.leave?.();
  if (await askName() === before) return;
  if (url.tab() === "label") {
    shown.subject = null; // another labeller goes on from their own place
    url.set({ id: "" });
  } else draw();
};
addEventListener("pagehide", () => shown.view?.leave?.());
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message, true);
});
showName();

try {
  project = await call("project");
  // The address names the dataset, since params.yaml may name another one later.
  url.set({ data: url.get("data") || project.datasets[0] });
  url.onChange(update);
  openOutbox(project.id, update);
  addEventListener("focus", poll);
  setInterval(() => document.hidden || poll(), POLL_MS);
} catch (error) {
  fill(document.querySelector("main"), emptyState("This page cannot be opened", error.message));
}
