// The Agree tab: how far labellers agree, the lines to settle, and the merged table.
import { url } from "./address.js";
import { busy, count, emptyState, fill, h, key, message, notice, spanText, toast, useKeys, whenChanged } from "./dom.js";
import { asLabeller, noteSeen } from "./labeller.js";
import { ownWork, refusalCount, sendAll } from "./outbox.js";
import { firstClick, labelChip, labelChooser, labelName, opinionChip, opinionList } from "./panels.js";
import { Player } from "./player.js";
import { call, oneAtATime } from "./server.js";

const REASONS = { label: "", flag: "flagged", transcript: "transcripts differ", span: "spans differ" };

function agreementTable(rows) {
  if (!rows.length) return h("p.faint", {}, "Agreement needs lines that two people have labelled blind, or that already had a label.");
  const alpha = ({ alpha: value, interval }) => {
    if (value == null) return h("span.faint", {}, "only one label given");
    const range = interval ? `${interval[0].toFixed(2)} to ${interval[1].toFixed(2)}` : "no interval";
    return [h("b", {}, value.toFixed(2)), h("span.faint", {}, ` (${range})`)];
  };
  return h("table.plain.agreement", {},
    h("tr", {}, ["Between", "Lines", "Same label", "Krippendorff's α (95%)"].map((title) => h("th", {}, title))),
    rows.map((row) => h("tr", {}, h("td", {}, row.between), h("td", {}, row.lines), h("td", {}, `${Math.round(100 * row.same)}%`), h("td", {}, alpha(row)))));
}

function labellerSummary(labellers) {
  return Object.entries(labellers).map(([name, { labels = 0, unsure, aided, flags }]) => {
    const parts = [count(labels, "label"), unsure && `${unsure} unsure`, aided && `${aided} after seeing other answers`, flags && count(flags, "flag")];
    return `${name}: ${parts.filter(Boolean).join(", ")}.`;
  }).join(" ");
}

// Returns the card of the merged table, and a function that brings it up to date.
function mergeCard(dataset, disputes) {
  const element = h("section.card", {}, h("h2", {}, "Merged table"), busy("Merging"));
  const train = h("input", { type: "checkbox", checked: !dataset.evaluation });
  const merge = oneAtATime(async () => {
    await sendAll();
    await call("merge", { train: train.checked });
    await refresh();
  });
  const draw = whenChanged((table, isUnsettled, isFlagged) => {
    const counts = { "newly labelled": table.new_labels, relabelled: table.changed_labels, fixed: table.fixed_lines, "left out": table.left_out };
    const changes = Object.entries(counts).filter(([, number]) => number).map(([what, number]) => `${number} ${what}`);
    const command = table.in_use ? "`params.yaml` names it. Run `dvc repro` to train on it." : "To train on it, merge with the box ticked.";
    fill(element, h("h2", {}, "Merged table"),
      h("p", {}, h("b", {}, count(table.lines, "line")), `: ${changes.join(", ") || "none differs from the dataset"}.`),
      table.held_back > 0 && notice(`The test part came without labels. It stays so until each of its lines has one, which holds back ${count(table.held_back, "label")}.`),
      isUnsettled && h("p.faint", {}, "Until a line is settled, it keeps the dataset's label, or is left out if it has none."),
      isFlagged && h("p.faint", {}, "If you correct only the labels that a model got wrong, its next score will be too high."),
      table.written && h("p.notice.good", {}, message(`Written to \`raw/${table.name}\`. ${command}`)),
      !(table.written && table.in_use) && h("div.row", {},
        h("button.primary", { disabled: !table.lines, onclick: firstClick(merge) }, "Merge"),
        h("label.check", {}, train, h("span", {}, "and name it in ", h("code", {}, "params.yaml")))));
  });
  const refresh = oneAtATime(async () => draw(await call("merge_preview"), disputes().open > 0, disputes().flagged));
  return { element, refresh };
}

export async function agree(main, dataset) {
  const { scheme } = dataset;
  const player = new Player();
  const work = ownWork("decision", scheme.task);
  const showsSettled = () => url.get("list") === "settled";
  let state = null; // as the server last gave it
  let lastAsked = [showsSettled(), refusalCount()].join();
  const rows = new Map(); // every line that has been listed, by id, so that an undo can show its line at once
  const scenes = new Map();
  let highlighted = "";
  let picked = {}; // the transcript and the span that were chosen for it
  let chooser = null;
  let autoplay = false;

  const measures = h("div.scroll", {}, busy("Resampling the lines"));
  const people = h("p.faint");
  const merging = mergeCard(dataset, () => state);
  const listButton = (name) => h("button", { onclick: () => url.set({ list: name }, { push: true }) });
  const [openButton, settledButton] = ["", "settled"].map(listButton);
  const majorityButton = h("button", { onclick: firstClick(() => asLabeller(() => work.send("settle_by_majority", {}, "settling by majority"))) });
  const undoButton = h("button.quiet", { onclick: firstClick(undo) }, "Undo", key("Z"));
  const list = h("div.list");
  const facts = h("div.facts");
  const deciding = h("section.deciding");
  const close = h("button.close", { "aria-label": "Close", onclick: () => choose("") }, "✕");
  const detail = h("aside.detail.settling", { hidden: true }, close, player.media, player.dialogue, facts, deciding);
  const hint = h("aside.detail.hint", {}, h("p", {}, "Click a line to watch it and settle it."));
  const page = h("div.split", {},
    h("div.master.agreeing", {},
      h("div.cards", {}, h("section.card", {}, h("h2", {}, "Agreement"), measures, people), merging.element),
      h("div.row.spread", {}, h("div.views", {}, openButton, settledButton), h("div.row", {}, undoButton, majorityButton)), list),
    detail, hint);
  const nobody = emptyState("Nobody has labelled or flagged a line yet",
    "Label some lines under Label, or flag errors under Browse. Then this tab shows how far you agree, and merges your labels.");

  // The ids of the lines that the labeller has settled since the server last listed them.
  function justSettled() {
    const known = new Set(state.own.changes.map((change) => change.key));
    return new Set(work.changes(state.own).filter((change) => !known.has(change.key)).map((change) => change.id));
  }

  function listed() {
    const done = justSettled();
    return state.rows.filter(({ id, outcome }) => {
      const isOpen = outcome.disputes.length > 0 && !done.has(id);
      return showsSettled() ? !isOpen && (done.has(id) || outcome.source === "settled") : isOpen;
    });
  }

  const loadMeasures = oneAtATime(async () => fill(measures, agreementTable((await call("agreement")).rows)));
  const measureAnew = whenChanged(loadMeasures);

  const load = oneAtATime(async () => {
    state = await call("disputes", { settled: showsSettled(), id: url.get("id") });
    for (const row of state.rows) {
      rows.set(row.id, row);
      noteSeen(url.get("data"), row.id);
    }
    measureAnew(state.answers);
    merging.refresh();
    draw();
  });

  const loadScenes = oneAtATime(async () => {
    const near = listed().slice(Math.max(0, listed().findIndex(({ id }) => id === highlighted))).slice(0, 10).map(({ id }) => id);
    const ids = [highlighted, ...near].filter((id) => rows.has(id) && !scenes.has(id));
    if (!ids.length) return;
    for (const pair of Object.entries(await call("scenes", { ids }))) scenes.set(...pair);
    draw();
  });

  const drawList = whenChanged((shown, total, isSettledList) => {
    const voice = (name, chip) => chip && h("span.voice", {}, h("span.faint", {}, name), chip);
    const items = shown.map((row) => h("tr", { "data-id": row.id, onclick: () => choose(row.id) },
      h("td.text", {}, h("div.words", { dir: "auto" }, row.line.text),
        h("div.faint", {}, [row.id, ...row.outcome.disputes.map((name) => REASONS[name])].filter(Boolean).join(" · "))),
      h("td.voices", {}, voice("dataset", row.given != null && labelChip(scheme, row.given)),
        row.opinions.map((each) => voice({ answer: "", flag: "⚑ ", decision: "✓ " }[each.role] + each.labeller, opinionChip(scheme, each))))));
    fill(list, items.length > 0 && h("table.lines", {}, h("tbody", {}, items)),
      !total && emptyState(isSettledList ? "Nothing has been settled" : "Nothing is left to settle"),
      items.length > 0 && total > items.length && h("p.faint.more", {}, `The first ${items.length} are shown.`));
  });

  // The dataset's version and each proposal, of which the decision takes one.
  function versions(title, name, proposals, standing, describe) {
    const option = (value) => h("label.check", {}, h("input", {
      type: "radio", name, "aria-label": describe(value), checked: JSON.stringify(value) === JSON.stringify(name in picked ? picked[name] : standing),
      onchange() {
        picked[name] = value;
        autoplay = true;
        draw();
      },
    }), describe(value));
    return proposals.length > 0 && h("section", {}, h("h3", {}, title), [null, ...proposals].map(option));
  }

  const drawFacts = whenChanged((row) => fill(facts, row && [
    versions("Transcript", "transcript", row.transcripts, row.standing.transcript, (text) => text ?? row.line.text),
    versions("Span", "span", row.spans, row.standing.span, (times) => (times ? spanText(times) : "as the dataset has it")),
    opinionList(scheme, row.given, row.opinions)]));

  const drawChooser = whenChanged((id, current, isOwn) => {
    chooser = id && labelChooser(scheme, current, (label) => decide({ label, unsure: false }));
    chooser?.element.append(h("button.choice", { type: "button", onclick: firstClick(leaveOut) }, "leave out", key("X")));
    const takeBack = () => work.undo(work.changes(state.own).filter((change) => change.id === id).map((change) => change.key));
    fill(deciding, chooser && [
      h("div.row.spread", {}, h("h3", {}, "Settle it as"), isOwn && h("button.quiet", { onclick: takeBack }, "Take your decision back")), chooser.element]);
  });

  const drawPlayer = whenChanged((id, hasArrived, transcript, span) => {
    if (hasArrived) player.show(scenes.get(id), { autoplay, transcript, span });
    else player.wait(rows.get(id)?.line);
  });

  function draw() {
    const shown = Object.keys(state.labellers).length ? page : nobody;
    if (!shown.isConnected) fill(main, shown);
    const done = justSettled();
    const newlySettled = state.rows.filter(({ id, outcome }) => outcome.disputes.length && done.has(id)).length;
    const totals = [state.open - newlySettled, state.settled + newlySettled];
    fill(openButton, `To settle (${totals[0]})`).ariaPressed = !showsSettled();
    fill(settledButton, `Settled (${totals[1]})`).ariaPressed = showsSettled();
    fill(majorityButton, `Settle ${state.majorities} by ${scheme.kind === "number" ? "median" : "majority"}`).hidden = !state.majorities;
    majorityButton.disabled = work.since(state.own).length > 0;
    undoButton.hidden = !work.changes(state.own).length;
    fill(people, labellerSummary(state.labellers));
    drawList(listed(), totals[+showsSettled()], showsSettled());
    for (const element of list.querySelectorAll("tr")) element.ariaSelected = element.dataset.id === highlighted;

    const row = rows.get(highlighted);
    const own = work.byLine(state.own).get(highlighted);
    const fixes = { ...row?.standing, ...picked };
    detail.hidden = !row;
    hint.hidden = Boolean(row);
    drawPlayer(highlighted, scenes.has(highlighted) && Boolean(row), fixes.transcript, fixes.span);
    drawFacts(row);
    // A decision by majority is one of many under its key, so only Undo takes it back.
    drawChooser(row?.id, row?.outcome.source === "settled" ? row.outcome.label : null, Boolean(own) && own.note !== "by majority");
    loadScenes();
  }

  function update() {
    if (highlighted !== (highlighted = url.get("id"))) {
      picked = {};
      detail.scrollTop = 0;
      [...list.querySelectorAll("tr")].find((element) => element.dataset.id === highlighted)?.scrollIntoView({ block: "nearest" });
    }
    const isOutdated = work.since(state.own).some((entry) => entry.answer);
    const asked = [showsSettled(), refusalCount()].join();
    if (lastAsked !== (lastAsked = asked) || isOutdated) load();
    draw();
  }

  function choose(id) {
    autoplay = true;
    url.set({ id });
  }

  function move(step) {
    const row = listed()[listed().findIndex(({ id }) => id === highlighted) + step];
    if (row) choose(row.id);
  }

  // The server adds the line's latest fixes, unless others were picked.
  function decide(change) {
    const row = rows.get(highlighted);
    const decision = { ...change, ...picked };
    const others = listed().filter(({ id }) => id !== row.id);
    const next = listed()[listed().findIndex(({ id }) => id === row.id) + 1] ?? others[0];
    asLabeller(() => {
      const about = `settling ${row.id} as “${change.unsure ? "left out" : labelName(scheme, change.label)}”`;
      work.save(row.line, decision, work.byLine(state.own).get(row.id), about);
      choose(next?.id ?? "");
    });
  }

  function leaveOut() {
    if (rows.has(highlighted)) decide({ label: null, unsure: true });
  }

  function undo() {
    const changes = work.changes(state.own);
    const last = changes.at(-1);
    if (!last) return toast("You have no decision to undo.");
    const lines = changes.filter((change) => change.key === last.key);
    work.undo([last.key]);
    toast(last.id && lines.length === 1 ? `Took back your decision on ${last.id}.` : "Took back the decisions by majority.");
    if (last.id) choose(lines[0].id);
  }

  useKeys(() => ({
    ...chooser?.keys,
    ...player.keys,
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    x: leaveOut,
    z: undo,
    Escape: () => choose(""),
  }));
  await sendAll(); // answers that were given blind must arrive before their lines count as seen
  if (!main.isConnected) return {};
  await load();
  return { update, hear: ({ changes }) => changes !== state.changes && load() };
}
