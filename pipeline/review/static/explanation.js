// Waiting for the models, and showing their explain page: in a dialog for a dataset's line, or in the Try tab.
import { url } from "./address.js";
import { count, emptyState, fill, h, key } from "./dom.js";
import { call, callOnce, newKey, sleep, withToken } from "./server.js";

const POLL_MS = 400;

export function cancelJob(job) {
  navigator.sendBeacon(withToken("api/cancel"), JSON.stringify({ key: job }));
}

// Shows a job's step, its place in the queue and a Cancel button, and then its page. `started` gives its first state.
export async function showJob(element, job, started, onCancel) {
  const step = h("p", { role: "status" }, "Sending the question…");
  const clock = h("p.faint");
  const waiting = h("div.waiting", {}, h("progress"), step, clock, h("button", { onclick: onCancel }, "Cancel"));
  const since = Date.now();
  fill(element, waiting);
  try {
    let progress = await started;
    while (["waiting", "running"].includes(progress.state) && waiting.isConnected) {
      fill(step, progress.ahead ? `Waiting for ${count(progress.ahead, "earlier question")}…` : `${progress.step || "Starting"}…`);
      fill(clock, `${Math.round((Date.now() - since) / 1000)} s`);
      await sleep(POLL_MS);
      progress = await call("job", { key: job });
    }
    if (progress.state !== "done") throw new Error(progress.error || "It was cancelled.");
    const frame = h("iframe.explanation", { src: withToken(`explanation/${job}`), sandbox: "allow-scripts", title: "Explanation" });
    if (waiting.isConnected) fill(element, frame);
  } catch (error) {
    if (waiting.isConnected) fill(element, emptyState("No answer", error.message));
  }
}

const dialog = document.querySelector("#explain-dialog");
const close = () => url.set({ explain: "" });
let shown = null; // {id, job}

export function closeExplanation() {
  if (shown) cancelJob(shown.job);
  shown = null;
  dialog.close();
  fill(dialog);
}

// Opens, changes or closes the dialog, so that it explains the line that the address names.
export function updateExplanation() {
  const id = url.get("explain");
  if (id === (shown?.id ?? "")) return;
  closeExplanation();
  if (!id) return;
  shown = { id, job: newKey() };
  const body = h("div.body");
  fill(dialog, h("div.row.spread", {}, h("h2", {}, "Explanation"), h("button", { onclick: close }, "Close", key("Esc"))), body);
  dialog.showModal();
  showJob(body, shown.job, callOnce("explain", { id, key: shown.job }), close);
}

dialog.oncancel = (event) => {
  event.preventDefault();
  close();
};
dialog.onclose = () => shown && !dialog.open && close();
addEventListener("message", ({ data, source }) => data === "Escape" && source === dialog.querySelector("iframe")?.contentWindow && close());
addEventListener("pagehide", () => shown && cancelJob(shown.job));
