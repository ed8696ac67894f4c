// Pieces that several tabs show: labels, the systems' answers, people's opinions, and the buttons that choose a label.
import { h, key, spanText } from "./dom.js";

export const isBinary = (scheme) => scheme.classes.length === 2 && scheme.classes[0].value === 0;

export function labelName(scheme, label) {
  if (label == null) return "no label";
  if (Array.isArray(label)) return label.join(", ") || "none";
  return scheme.classes.find(({ value }) => String(value) === String(label))?.name ?? String(label);
}

export function labelChip(scheme, label) {
  const number = scheme.classes.findIndex(({ value }) => value === label);
  return h(`span.chip.${number < 0 ? "plain" : `class${number % 6}`}`, {}, labelName(scheme, label));
}

export function numberMeans(scheme) {
  if (scheme.kind === "number") return "The predicted value";
  return isBinary(scheme) ? `The probability of “${scheme.classes[1].name}”` : "The answer and its probability";
}

export function meter(scheme, system, { number, verdict }) {
  return scheme.kind === "classes" && system.has_probabilities && h(`span.meter.${verdict}`, { style: { "--share": number } });
}

export function systemAnswers({ scheme, systems }, row) {
  const rows = systems.map((system, number) => {
    const answer = row?.answers[number];
    return answer && h(`tr.${answer.verdict}`, {},
      h("th", { title: system.name }, system.trained ? h("b", {}, system.title) : system.title),
      h("td", {}, meter(scheme, system, answer)),
      h("td.number", {}, answer.text),
      h("td.mark", {}, answer.verdict === "wrong" && "✗"));
  }).filter(Boolean);
  return rows.length > 0 && h("section", {}, h("h3", {}, numberMeans(scheme)), h("table.answers", {}, rows));
}

export function opinionChip(scheme, { role, label, unsure }) {
  if (unsure) return h("span.chip.plain", {}, role === "decision" ? "left out" : "unsure");
  return label != null && labelChip(scheme, label);
}

export function opinionList(scheme, given, opinions) {
  const verbs = { answer: "", flag: " flagged it", decision: " settled it" };
  const items = opinions.map((opinion) => h("li", {},
    h("span", {}, h("b", {}, opinion.labeller), verbs[opinion.role]), opinionChip(scheme, opinion),
    opinion.aided && h("span.faint", {}, "after seeing other answers"),
    opinion.transcript && h("span.said", {}, `heard “${opinion.transcript}”`),
    opinion.span && h("span.said", {}, `cut it from ${spanText(opinion.span)}`),
    opinion.note && h("span.said.note", { dir: "auto" }, opinion.note)));
  const first = given != null && h("li", {}, h("b", {}, "The dataset"), labelChip(scheme, given));
  return (first || items.length > 0) && h("section", {}, h("h3", {}, "Labels"), h("ul.opinions", {}, first, items));
}

// For a button after which the page moves on: the second half of a double click would land on the next line.
export const firstClick = (action) => (event) => event.detail < 2 && action();

function numberChooser(scheme, current, choose) {
  const input = h("input", { type: "number", step: "any", required: true, "aria-label": scheme.task, placeholder: "a number", value: current ?? "" });
  const submit = (event) => {
    event.preventDefault();
    input.blur();
    choose(input.valueAsNumber);
  };
  const save = h("button.choice", { onclick: (event) => event.detail > 1 && event.preventDefault() }, "Save", key("Enter"));
  const element = h("form.choices", { onsubmit: submit, onkeydown: (event) => event.key === "Escape" && input.blur() }, input, save);
  const startWith = (character) => () => {
    input.value = "";
    input.focus();
    document.execCommand("insertText", false, character);
  };
  return { element, keys: Object.fromEntries([..."-.0123456789"].map((each) => [each, startWith(each)])) };
}

// Returns buttons and keys that end in `choose(label)`, with a class, a number, or a list of classes.
export function labelChooser(scheme, current, choose) {
  if (scheme.kind === "number") return numberChooser(scheme, current, choose);
  const several = scheme.kind === "several";
  const chosen = new Set(several ? current : [current]);
  const keys = {};
  const buttons = scheme.classes.map(({ value, name, key: letter }, number) => {
    const toggle = () => {
      chosen.has(value) ? chosen.delete(value) : chosen.add(value);
      button.ariaPressed = chosen.has(value);
    };
    keys[letter] = several ? toggle : () => choose(value);
    const button = h(`button.choice.class${number % 6}`,
      { type: "button", "aria-pressed": String(chosen.has(value)), onclick: several ? toggle : firstClick(keys[letter]) },
      name, letter && key(letter));
    return button;
  });
  if (several) {
    keys.Enter = () => choose([...chosen].sort());
    buttons.push(h("button.choice", { type: "button", onclick: firstClick(keys.Enter) }, "Save", key("Enter")));
  }
  return { element: h("div.choices", {}, buttons), keys };
}
