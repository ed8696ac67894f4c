// The Browse tab: a table of lines, and beside it the one that is highlighted.
import { url } from "./address.js";
import { ViewControls, selection } from "./browse_controls.js";
import { choice, count, emptyState, fill, h, key, notice, toast, useKeys, whenChanged } from "./dom.js";
import { asLabeller, labeller, noteSeen } from "./labeller.js";
import { ownWork } from "./outbox.js";
import { isBinary, labelChip, labelName, meter, numberMeans, opinionList, systemAnswers } from "./panels.js";
import { Player } from "./player.js";
import { call, oneAtATime } from "./server.js";

const ROWS_AHEAD = 15; // of the highlighted one, that are loaded before they are needed

export async function browse(main, dataset) {
  const { scheme, systems } = dataset;
  const player = new Player();
  const controls = new ViewControls(dataset);
  const work = ownWork("flag", scheme.task);
  const advice = h("div");
  const summary = h("p.summary");
  const head = h("thead");
  const body = h("tbody");
  const below = h("div");
  const list = h("div.list", { onscroll: () => list.scrollTop + 2 * list.clientHeight > list.scrollHeight && more() },
    h("table.lines", {}, head, body), below);
  const actions = h("div.row");
  const editor = h("div");
  const facts = h("div.facts");
  const close = h("button.close", { "aria-label": "Close", onclick: () => choose("") }, "✕");
  const detail = h("aside.detail", { hidden: true }, close, player.media, player.dialogue, actions, editor, facts);
  const hint = h("aside.detail.hint", {}, h("p", {}, "Click a line to play it."),
    h("p", {}, key("↑"), key("↓"), " move ", key("Space"), " pause ", key("E"), " explain ", key("F"), " flag"));

  let page = { selection: null, rows: [], total: 0, own: { changes: [], events: 0 } }; // as the server last gave it
  let wanted = null; // the selection that is being loaded, or shown
  let highlighted = ""; // the id that the panel is about
  let line = null; // all about that line, once it has arrived
  let autoplay = false;
  let flagForm = null; // {handIn}, while it is open

  const rowOf = (id) => page.rows.find((row) => row.id === id) ?? (line?.row?.id === id ? line.row : null);
  const ownFlags = () => work.byLine(page.own);

  // Everyone's flags on a line, with the labeller's own as they will be once they are saved.
  function flagsOf(row, own) {
    const others = row.flags.filter((flag) => flag.labeller !== page.own.labeller);
    return own.has(row.id) ? [...others, { ...own.get(row.id), labeller: page.own.labeller || labeller(), role: "flag" }] : others;
  }

  // The trained models, and the systems that the view is about. The others are a strip, unless they are asked for.
  function columns() {
    const numbered = systems.map((system, number) => ({ ...system, number }));
    const isShown = (system) => system.trained || controls.namedSystems().includes(system.name) || url.get("columns") === "all";
    return { shown: numbered.filter(isShown), others: numbered.filter((system) => !isShown(system)) };
  }

  function heading(title, name, kind = "text") {
    const order = { [name]: "ascending", [`-${name}`]: "descending" }[url.get("sort")];
    const sort = () => url.set({ sort: { [name]: `-${name}`, [`-${name}`]: "" }[url.get("sort")] ?? name }, { push: true });
    return h(`th.${kind}`, { "aria-sort": order }, h("button", { onclick: sort }, title));
  }

  function answerCell(system, row) {
    const answer = row.answers[system.number];
    if (!answer) return h("td.system.faint", { title: "No fold tested this line" }, "–");
    const before = row.earlier?.[system.name];
    return h(`td.system.${answer.verdict}`, { title: scheme.kind !== "number" && `${system.title}: ${labelName(scheme, answer.answer)}` },
      answer.text, answer.verdict === "wrong" && "\u00a0✗", isBinary(scheme) && meter(scheme, system, answer),
      before != null && h("div.faint", {}, `was ${labelName(scheme, before)}`));
  }

  function flagNote({ labeller: author, label, note }) {
    return h("div.flag-note", {}, h("b", {}, author), label != null && [" proposes ", labelChip(scheme, label)],
      note && h("span", { dir: "auto" }, ` “${note}”`));
  }

  function tableRow(row, { shown, others }, own) {
    const about = [row.id, row.speaker, row.show, row.fit != null && `fit ${row.fit.toFixed(2)}`].filter(Boolean).join(" · ");
    const flags = flagsOf(row, own);
    const why = (event) => {
      event.stopPropagation();
      choose(row.id, false);
      explain();
    };
    const dot = (system) => {
      const answer = row.answers[system.number];
      return h(`i.${answer?.verdict ?? "unjudged"}`, { title: `${system.title}: ${answer?.text ?? "not tested"}` });
    };
    return h("tr", { "data-id": row.id, "aria-selected": String(row.id === highlighted), onclick: () => choose(row.id) },
      h("td.text", {}, h("div.words", { dir: "auto" }, row.text),
        h("div.faint", {}, flags.length > 0 && h("span.flag", {}, "⚑ "), about, h("button.quiet.why", { tabindex: -1, onclick: why }, "Explain")),
        url.get("view") === "flagged" && flags.map(flagNote)),
      h("td.label", {}, row.label != null && labelChip(scheme, row.label)),
      shown.map((system) => answerCell(system, row)),
      others.length > 0 && h("td.others", {}, h("span.strip", {}, others.map(dot))));
  }

  function tableRows(rows) {
    const layout = columns();
    const own = ownFlags();
    return rows.map((row) => tableRow(row, layout, own));
  }

  function drawTable() {
    const { total, error } = page;
    const layout = columns();
    const showsAll = url.get("columns") === "all";
    const toggle = () => url.set({ columns: showsAll ? "" : "all" }, { push: true });
    fill(summary, !error && [
      h("b", {}, total === dataset.lines ? count(total, "line") : `${total.toLocaleString("en")} of ${count(dataset.lines, "line")}`),
      systems.length > 0 && h("span.faint", {}, `${numberMeans(scheme)}, as a mean over the seeds. ✗ is wrong.`),
      systems.some((system) => !system.trained) && h("button.quiet", { onclick: toggle }, showsAll ? "Fewer columns" : "A column for each system")]);
    fill(head, total > 0 && h("tr", {}, heading("Line", "line"), heading("Label", "label", "label"),
      layout.shown.map((system) => heading(system.title, `system.${system.name}`, "system")),
      layout.others.length > 0 && h("th.others", {}, "Baselines")));
    fill(body, tableRows(page.rows));
    if (error) fill(below, emptyState("Nothing to show yet", error));
    else fill(below, !total && emptyState("No line matches", url.get("view") === "confident" ? "Try a lower confidence, or another system." : ""));
  }

  const rowElement = (id) => [...body.children].find((element) => element.dataset.id === id);
  const scrollToHighlight = () => rowElement(highlighted)?.scrollIntoView({ block: "nearest" });

  // Loads the rows that the address selects. If they are shown already, as many again, and the list stays in place.
  const load = oneAtATime(async () => {
    const asked = wanted;
    const isNew = asked !== page.selection;
    const extent = { at_least: isNew ? 0 : page.rows.length, through: page.selection === null ? url.get("id") : "" };
    const loaded = await call("rows", { ...JSON.parse(asked), ...extent })
      .catch((error) => ({ rows: [], total: 0, own: page.own, error: error.message }));
    if (asked !== wanted) return;
    page = { ...loaded, selection: asked };
    drawTable();
    drawPanel();
    list.removeAttribute("aria-busy");
    if (isNew) {
      list.scrollTop = 0;
      scrollToHighlight();
    }
    if (list.scrollHeight <= list.clientHeight) more();
  });

  let extending = null; // the page that more rows are being loaded for
  async function more() {
    if (extending === page || page.rows.length >= page.total || page.selection !== wanted) return;
    const extended = (extending = page);
    const { rows } = await call("rows", { ...JSON.parse(wanted), offset: page.rows.length }).finally(() => (extending = null));
    if (extended !== page) return;
    page.rows.push(...rows);
    body.append(...tableRows(rows));
  }

  const loadLine = oneAtATime(async () => {
    const id = highlighted;
    if (!id) return;
    const loaded = await call("line", { id }).catch((error) => void (id === highlighted && player.wait(rowOf(id), error.message)));
    if (!loaded || id !== highlighted) return;
    noteSeen(url.get("data"), id);
    if (!line) player.show(loaded.scene, { autoplay: autoplay && !url.get("explain") });
    line = loaded;
    drawPanel();
  });

  const drawActions = whenChanged((isFlagged, about) => fill(actions,
    h("button.primary", { onclick: explain }, "Explain", key("E")),
    h("button", { onclick: openFlagForm }, isFlagged ? "Edit your flag" : "Flag", key("F")),
    isFlagged && h("button", { onclick: takeBackFlag }, "Take it back", key("Z")),
    h("span.faint", {}, about)));

  function drawPanel() {
    const row = rowOf(highlighted);
    const own = ownFlags();
    detail.hidden = !highlighted;
    hint.hidden = Boolean(highlighted);
    drawActions(own.has(highlighted), [highlighted, ...Object.entries(line?.columns ?? {}).map((pair) => pair.join(" "))].join(" · "));
    const unflagged = (line?.opinions ?? []).filter(({ role }) => role !== "flag");
    fill(facts, row && [opinionList(scheme, line ? line.given : row.label, [...unflagged, ...flagsOf(row, own)]), systemAnswers(dataset, row)]);
  }

  function highlight(id) {
    highlighted = id;
    line = null;
    flagForm?.handIn();
    for (const element of body.children) element.ariaSelected = element.dataset.id === id;
    scrollToHighlight();
    detail.scrollTop = 0;
    player.wait(rowOf(id));
    loadLine();
  }

  function choose(id, plays = true) {
    autoplay = plays;
    if (id === highlighted && line && plays) player.play();
    url.set({ id });
  }

  function move(step) {
    const number = page.rows.findIndex((row) => row.id === highlighted) + step;
    if (page.rows[number]) choose(page.rows[number].id);
    if (number + ROWS_AHEAD > page.rows.length) more();
  }

  function explain() {
    player.video.pause();
    if (highlighted) url.set({ explain: highlighted }, { push: true });
  }

  // Opens at once, from what the row holds, so that the next keys are already part of the note.
  function openFlagForm() {
    const row = rowOf(highlighted);
    if (flagForm || !row) return editor.querySelector("input")?.focus();
    const said = ownFlags().get(row.id);
    const note = h("input", { "aria-label": "What is wrong", placeholder: "What is wrong with it?", maxlength: 5000, dir: "auto", value: said?.note ?? "" });
    const classes = scheme.kind === "classes" ? scheme.classes : [];
    const proposed = String(classes.findIndex(({ value }) => value === said?.label));
    const better = choice("Better label", proposed, [["-1", "no other label"], ...classes.map(({ name }, number) => [number, `should be ${name}`])]);
    const closeForm = () => {
      flagForm = null;
      fill(editor);
    };
    const submit = () => asLabeller(() => {
      const change = { note: note.value, label: classes[better.value]?.value ?? null };
      closeForm();
      work.save({ id: row.id, text: row.text }, change, said, `your flag on ${row.id}${note.value && `, “${note.value}”`}`);
      toast(`Flagged ${row.id}. It is listed under Agree.`);
    });
    const form = h("form.row.editor", {
      onsubmit(event) {
        event.preventDefault();
        submit();
      },
      onkeydown(event) {
        if (event.key !== "Escape") return;
        event.stopPropagation();
        closeForm();
      },
    }, note, classes.length > 0 && better, h("button.primary", {}, "Save flag"), h("button", { type: "button", onclick: closeForm }, "Cancel"));
    flagForm = {
      handIn() {
        closeForm();
        if (note.value !== (said?.note ?? "") || better.value !== proposed) submit();
      },
    };
    fill(editor, form);
    note.focus();
  }

  // Takes back the flag on the highlighted line, or the latest flag if no line is highlighted.
  function takeBackFlag() {
    const id = highlighted || work.changes(page.own).at(-1)?.id;
    const said = ownFlags().get(id);
    if (!said) return toast(highlighted ? "You have not flagged this line." : "You have no flag to take back.");
    work.undo(said.keys);
    toast(`Took back your flag on ${id}.`);
  }

  const redrawTable = whenChanged(() => page.selection && drawTable());

  function update() {
    controls.update();
    if (wanted !== (wanted = JSON.stringify(selection()))) {
      list.setAttribute("aria-busy", true);
      load();
    }
    if (url.get("id") !== highlighted) highlight(url.get("id"));
    redrawTable(url.get("columns"), work.changes(page.own).map((change) => change.key));
    drawPanel();
  }

  function hear({ changes }) {
    if (page.error || changes === page.changes) return;
    load();
    loadLine();
  }

  useKeys(() => ({
    ...player.keys,
    ArrowDown: () => move(1), j: () => move(1),
    ArrowUp: () => move(-1), k: () => move(-1),
    e: explain,
    f: openFlagForm,
    z: takeBackFlag,
    "/": () => controls.search.focus(),
    Escape: () => choose(""),
  }));
  fill(main, h("div.split", {}, h("div.master", {}, advice, controls.elements, summary, list), detail, hint));
  wanted = JSON.stringify(selection());
  controls.update();
  await load();
  if (!systems.length) call("next_step").then((next) => fill(advice, notice(next.advice)));
  return { update, hear, leave: () => flagForm?.handIn() };
}
