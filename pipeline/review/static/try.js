// The Try tab: a dropped clip or a typed line, and the models' explain page for it.
// The browser tab keeps the form, and the address the job, so both are still there after a reload or another tab.
import { url } from "./address.js";
import { emptyState, fill, h, toast, whenChanged } from "./dom.js";
import { cancelJob, showJob } from "./explanation.js";
import { call, callOnce, newKey, post } from "./server.js";

let uploading = null; // while a clip is on its way: {name, size, controller, done}

export function tryClip(main, project) {
  if (project.untrained) {
    fill(main, emptyState("There is no model to ask yet", project.untrained));
    return {};
  }
  const storageKey = `try ${project.id}`;
  const stored = () => JSON.parse(sessionStorage[storageKey] ?? "{}"); // the fields, and `clip` and `hadClip`
  const store = (changes) => (sessionStorage[storageKey] = JSON.stringify({ ...stored(), ...changes }));
  const limit = `${project.upload_limit / 1e6} MB`;

  const result = h("div.result");
  const chooser = h("input.unseen", { type: "file", "aria-label": "Clip", onchange: () => take(chooser.files[0]) });
  const dropText = h("span");
  const remove = h("button.quiet", { type: "button", onclick: () => take(null) }, "Remove the clip");
  const field = (title, tag, name, placeholder, maxlength) =>
    h("label.stacked", {}, title, h(tag, { name, placeholder, maxlength, rows: 2, dir: "auto", value: stored()[name] ?? "" }));
  const times = h("div.row", {}, field("Start", "input", "start", "like 1:02.5"), field("End", "input", "end", "like 1:05"));
  const form = h("form.card.asking", { onsubmit: ask, oninput: () => store(fields()) },
    h("label.drop", {}, chooser, dropText), remove, times,
    field("The line", "textarea", "text", "With a clip, leave it empty and Whisper transcribes.", 5000),
    field("Speaker", "input", "speaker", "optional", 200),
    field("What was said before", "textarea", "context", "A turn a line, the oldest first.", 20000),
    h("button.primary", {}, "Ask the models"));
  const fields = () => Object.fromEntries(new FormData(form));
  let starting = null; // {job, progress, asked} of the question that was just asked

  function drawClip() {
    const clip = uploading ?? stored().clip;
    remove.hidden = times.hidden = !clip;
    fill(dropText, h("b", {}, clip?.name ?? "Drop a clip here, or click"),
      h("span.faint", {}, clip ? `${(clip.size / 1e6).toFixed(1)} MB${uploading ? ", uploading…" : ""}` : `Video or sound, up to ${limit}`));
  }

  function forgetAnswer() {
    if (url.get("job")) cancelJob(url.get("job"));
    url.set({ job: "" });
  }

  function upload(file) {
    const controller = new AbortController();
    const mine = (uploading = { name: file.name, size: file.size, controller });
    mine.done = post(`upload?${new URLSearchParams({ name: file.name })}`, file, controller.signal)
      .then((answer) => store({ clip: { name: file.name, size: file.size, upload: answer.upload } }))
      .finally(() => uploading === mine && (uploading = null));
    const fail = (error) => controller.signal.aborted || (main.isConnected ? fill(result, emptyState("No clip", error.message)) : toast(error.message, true));
    mine.done.catch(fail).finally(drawClip);
  }

  // What was typed for an earlier clip is not true of the next one.
  function take(file) {
    chooser.value = "";
    if (file === undefined) return;
    if (file?.size > project.upload_limit) return toast(`${file.name} is over the limit of ${limit}. Cut the line out of it first.`, true);
    uploading?.controller.abort();
    uploading = null;
    form.elements.start.value = form.elements.end.value = "";
    if (file && stored().hadClip) for (const name of ["text", "speaker", "context"]) form.elements[name].value = "";
    store({ ...fields(), clip: null, hadClip: Boolean(file) || stored().hadClip });
    forgetAnswer();
    drawIntroduction();
    if (file) upload(file);
    drawClip();
  }

  function ask(event) {
    event.preventDefault();
    if (result.querySelector(".waiting") && starting?.asked === JSON.stringify(fields())) return; // as after a double click
    if (url.get("job")) cancelJob(url.get("job"));
    const job = newKey();
    const asked = fields();
    const progress = Promise.resolve(uploading?.done).then(() => {
      const { clip } = stored();
      return callOnce("try_line", { ...asked, key: job, upload: clip?.upload ?? "", clip_name: clip?.name.slice(-300) ?? "" });
    });
    starting = { job, progress, asked: JSON.stringify(asked) };
    url.set({ job });
    if (matchMedia("(max-width: 900px)").matches) result.scrollIntoView();
  }

  const drawIntroduction = () => fill(result, emptyState("What do the models make of it?", "Drop a clip, type a line, or both."));
  const drawAnswer = whenChanged((job) => {
    if (job) showJob(result, job, starting?.job === job ? starting.progress : call("job", { key: job }), forgetAnswer);
    else drawIntroduction();
  });

  form.elements.text.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && ask(event));
  const drop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  };
  fill(main, h("div.trying", { ondragover: (event) => event.preventDefault(), ondrop: drop }, form, result));
  drawClip();
  uploading?.done.then(drawClip, drawClip);
  const update = () => drawAnswer(url.get("job"));
  update();
  return { update };
}
