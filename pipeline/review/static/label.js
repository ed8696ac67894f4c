// The Label tab: one line at a time, by keyboard. The next lines are loaded ahead, so an answer moves on at once.
import { url } from "./address.js";
import { choice, count, emptyState, fill, h, key, notice, setStyle, spanText, toast, useKeys, whenChanged } from "./dom.js";
import { FixEditor } from "./fix_editor.js";
import { askName, labeller, wasSeenWithoutName } from "./labeller.js";
import { ownWork, refusalCount, sendAll } from "./outbox.js";
import { firstClick, labelChooser, labelName, opinionList, systemAnswers } from "./panels.js";
import { Player } from "./player.js";
import { call, oneAtATime } from "./server.js";

const LINES_AHEAD = 20;

function statusOf(said) {
  if (said?.unsure) return "unsure";
  return said?.label != null ? "done" : "open";
}

export async function label(main, dataset) {
  const { scheme } = dataset;
  if (scheme.kind !== "number" && scheme.classes.length < 2) {
    fill(main, emptyState(`The classes of ${scheme.task} are not known yet`, "Name them: run `deadpan review --classes FIRST,SECOND,THIRD`."));
    return {};
  }
  if (!labeller()) {
    fill(main, emptyState("Who is labelling?", "Set your name at the top right. Your answers are saved under it."));
    if (!await askName() || !main.isConnected) return {};
  }
  let order = url.get("order", "auto");
  let [queue, loaded] = await Promise.all([call("queue", { order }), call("answers")]);
  const work = ownWork("answer", scheme.task);
  const scenes = new Map();
  let said = work.byLine(loaded); // what the labeller says of each line, with what is still being saved
  let id = ""; // of the line that is shown
  let scene = null; // of that line, once it has arrived
  let answerInView = ""; // the labeller's answer to it, when they came to it or last changed it in this tab
  let chooser = null;
  let autoplay = true;
  let refusals = refusalCount();

  const player = new Player({ onSpan: (span) => editor.moveSpan(scene, mine(), span) });
  const editor = new FixEditor(player, (fixed, change, about) => work.save(fixed.line, change, said.get(fixed.id), `${about} for ${fixed.id}`), drawLine);
  const tally = h("b");
  const toUnsure = h("button.quiet", { onclick: () => go(nextWith("unsure")) });
  const orders = choice("Order", queue.order, [["table", "in the table's order"], ["shuffled", "shuffled"]], (value) => url.set({ order: value }));
  const previous = h("button", { "aria-label": "Previous line", onclick: () => step(-1) }, "←");
  const next = h("button", { "aria-label": "Next line", onclick: () => step(1) }, "→");
  const position = h("span.place");
  const bar = h("div.bar");
  const finished = h("p.notice.good", {}, `You have been through all ${count(queue.ids.length, "line")}. Compare and merge them under Agree.`);
  const elsewhere = h("div");
  const answering = h("div.answering");
  const lastAction = h("p.faint.saved", { role: "status" }, "Answers go to ", h("code", {}, queue.folder));
  const known = h("div.facts");
  const reveal = h("input", { type: "checkbox", onchange: () => loadKnown() });

  const place = () => queue.ids.indexOf(id);
  const mine = () => said.get(id) ?? {};
  const answerName = (answer) => (answer.unsure ? "unsure" : labelName(scheme, answer.label));
  const following = () => [...queue.ids.slice(place() + 1), ...queue.ids.slice(0, place() + 1)];
  const nextWith = (status) => following().find((each) => statusOf(said.get(each)) === status);

  function go(to) {
    if (to !== undefined && editor.handIn()) url.set({ id: to });
  }

  function step(lines) {
    go(queue.ids[place() + lines]);
  }

  // The counts are of the answers that the server has confirmed.
  function drawProgress() {
    const total = queue.ids.length;
    const statuses = [...work.byLine(loaded, { savedOnly: true }).values()].map(statusOf);
    const done = statuses.filter((status) => status === "done").length;
    const unsure = statuses.filter((status) => status === "unsure").length;
    fill(tally, `${done.toLocaleString("en")} of ${total.toLocaleString("en")} labelled`);
    fill(toUnsure, `${unsure} unsure`).hidden = !unsure;
    fill(position, `Line ${place() + 1}`);
    previous.disabled = place() === 0;
    next.disabled = place() === total - 1;
    setStyle(bar, { "--done": done / total, "--unsure": unsure / total });
    finished.hidden = done + unsure < total;
  }

  const drawChooser = whenChanged((_, hasArrived, hasOwnClip, { label: current, unsure, transcript, span, note }) => {
    const tool = (title, letter) => h("button", { onclick: firstClick(keys[letter]) }, title, key(letter.toUpperCase()));
    chooser = labelChooser(scheme, current, (value) => answer({ label: value, unsure: false }));
    chooser.element.append(h("button.choice", { type: "button", "aria-pressed": String(Boolean(unsure)), onclick: firstClick(keys.u) }, "unsure", key("U")));
    answering.ariaBusy = !hasArrived;
    fill(answering, chooser.element,
      h("div.row", {}, tool("Undo", "z"), tool("Fix transcript", "t"), hasOwnClip && tool("Fix span", "s"), tool("Note", "n")),
      transcript && scene && transcript !== scene.text && h("p.faint", {}, `You fixed the transcript. It was “${scene.text}”`),
      span && h("p.faint", {}, `You set the span: ${spanText(span)}`),
      note && h("p.said.note", { dir: "auto" }, note));
  });

  const drawPlayer = whenChanged((_, hasArrived, transcript, span) => {
    if (hasArrived) player.show(scene, { autoplay, transcript, span });
    else player.wait();
  });

  function drawLine() {
    const { label: current, unsure, transcript = null, span = null, note = "" } = mine();
    drawPlayer(id, Boolean(scene), transcript, editor.span ?? span);
    drawChooser(id, Boolean(scene), scene?.has_own_clip, { label: current, unsure, transcript, span, note });
    const isChanged = answerName(mine()) !== answerInView && statusOf(mine()) !== "open";
    if (isChanged && !elsewhere.firstChild) fill(elsewhere, notice(`In another tab, you answered this line: ${answerName(mine())}.`));
  }

  const loadKnown = oneAtATime(async () => {
    fill(known);
    if (!reveal.checked) return;
    await sendAll(); // an answer that was given blind must arrive before its line counts as seen
    const asked = id;
    const line = reveal.checked && await call("line", { id: asked });
    if (line && asked === id && reveal.checked) fill(known, opinionList(scheme, line.given, line.opinions), systemAnswers(dataset, line.row));
  });

  const loadScenes = oneAtATime(async () => {
    const open = following().filter((each) => statusOf(said.get(each)) === "open");
    const near = (lines) => [id, ...open.slice(0, lines), ...queue.ids.slice(Math.max(0, place() - lines / 2), place() + lines / 2),
      ...work.changes(loaded).slice(-5).map((change) => change.id)].filter((each) => !scenes.has(each) && queue.ids.includes(each));
    if (near(LINES_AHEAD / 2).length) {
      for (const pair of Object.entries(await call("scenes", { ids: [...new Set(near(LINES_AHEAD))] }))) scenes.set(...pair);
      update();
    }
    const coming = scenes.get(nextWith("open"));
    if (coming && coming !== scene) player.prepare(coming);
  });

  const loadAnswers = oneAtATime(async () => {
    loaded = await call("answers");
    update();
  });

  const loadQueue = oneAtATime(async () => {
    queue = await call("queue", { order });
    orders.value = queue.order;
    url.set({ id: "" });
  });

  function update() {
    said = work.byLine(loaded);
    if (order !== (order = url.get("order", "auto"))) loadQueue();
    if (refusals < (refusals = refusalCount())) {
      fill(lastAction);
      loadAnswers();
    }
    if (!queue.ids.includes(url.get("id"))) {
      return url.set({ id: queue.ids.find((each) => statusOf(said.get(each)) === "open") ?? queue.ids[0] });
    }
    if (id !== (id = url.get("id"))) {
      answerInView = answerName(mine());
      scene = null;
      fill(elsewhere);
      fill(known);
      editor.leave();
      loadKnown();
      loadScenes();
    }
    scene = scenes.get(id) ?? null;
    drawLine();
    drawProgress();
  }

  // A key for a line that is not on the screen yet would be a guess.
  const onceShown = (action) => (...values) => (scene ? action(...values) : toast("That key was not taken: the line has not arrived yet.", true));

  const answer = onceShown((change) => {
    const before = answerName(mine());
    const isUnseen = before !== answerInView && statusOf(mine()) !== "open";
    if (isUnseen && before !== answerName(change)) {
      answerInView = before;
      return fill(elsewhere, notice(`In another tab, you answered this line: ${before}. Answer again to replace that, or go on with →.`));
    }
    if (!editor.handIn()) return;
    const aided = wasSeenWithoutName(url.get("data"), id);
    answerInView = answerName(change);
    fill(elsewhere);
    fill(lastAction, `Line ${place() + 1}: ${answerName(change)}.`);
    work.save(scene.line, { ...change, aided }, mine(), `“${answerName(change)}” for ${id}`);
    const open = nextWith("open");
    autoplay = open !== undefined;
    go(open ?? queue.ids[place() + 1]);
    autoplay = true;
  });

  function undo() {
    if (!editor.handIn()) return;
    const last = work.changes(loaded).at(-1);
    if (!last) return toast("There is nothing to undo.");
    work.undo([last.key]);
    go(last.id);
    answerInView = answerName(mine());
    fill(elsewhere);
    fill(lastAction, `Took back your last change, on line ${place() + 1}.`);
  }

  function hear({ own_answers: stored }) {
    if (stored !== loaded.own_events + work.since(loaded).filter((entry) => entry.answer).length) loadAnswers();
  }

  const keys = {
    ...player.keys,
    u: () => answer({ label: null, unsure: true }),
    z: undo,
    t: onceShown(() => editor.editText(scene, "transcript", mine().transcript ?? scene.text)),
    n: onceShown(() => editor.editText(scene, "note", mine().note ?? "")),
    s: onceShown(() => editor.editSpan(scene, mine())),
    Enter: () => editor.handIn(),
    Escape: () => editor.close(),
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
  };
  useKeys(() => ({ ...keys, ...chooser?.keys }));
  fill(main, h("div.labelling", {},
    h("div.progress", {},
      h("div.row.spread", {}, h("span.row", {}, tally, toUnsure), h("span.row", {}, orders, previous, position, next)), bar, finished),
    h("div.stage", {}, player.media,
      h("div.words-side", {}, player.dialogue, editor.element, elsewhere, answering, lastAction,
        h("label.check.faint", {}, reveal, "Show the predictions and other people's labels (your answer then stays out of the agreement)"), known))));
  return { update, hear, leave: () => editor.leave() };
}
