// Building the page, and its keys. Text reaches the page only as text nodes, never as markup.

// Makes an element from a tag with its classes, like "p.faint".
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") setStyle(element, value);
    else if (key === "value" || key === "checked") element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function setStyle(element, properties) {
  for (const pair of Object.entries(properties)) element.style.setProperty(...pair);
}

const caption = (control) => control.ariaLabel ?? control.textContent;

// Replaces an element's children. If a control among them had the focus, its successor gets it.
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (focused && focused !== document.activeElement) {
    [...element.querySelectorAll(focused.tagName)].find((control) => caption(control) === caption(focused))?.focus();
  }
  return element;
}

// Returns a function that calls `draw` only if its arguments differ from the last ones, so that controls stay in place.
export function whenChanged(draw) {
  let last;
  return (...values) => {
    if (last !== (last = JSON.stringify(values))) draw(...values);
  };
}

// Turns a server's message into a sentence, with what it has in backticks set as code.
export function message(text) {
  const sentence = text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
  return sentence.split("`").map((piece, number) => (number % 2 ? h("code", {}, piece) : piece));
}

export const notice = (text) => h("p.notice", {}, message(text));
export const emptyState = (title, text) => h("div.empty", {}, h("h2", {}, title), text && h("p", {}, message(text)));
export const busy = (text) => h("p.busy", {}, text);
export const key = (name) => h("kbd", {}, name);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const spanText = ([start, end]) => `${start.toFixed(2)} to ${end.toFixed(2)} s`;

export function choice(label, value, options, onchange = () => {}) {
  const select = h("select", { "aria-label": label, onchange: () => onchange(select.value) },
    options.map(([option, text]) => h("option", { value: option }, text)));
  select.value = value;
  return select;
}

let toastTimer;
export function toast(text, isError = false) {
  const element = fill(document.querySelector("#toast"), message(text));
  element.classList.toggle("error", isError);
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), isError ? 6000 : 2500);
}

// Whether the focused control has a use of its own for this key.
function isForTheControl({ target, key: pressed }) {
  if (target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) return true;
  if (target.matches("[type=radio], [role=slider]") && pressed.startsWith("Arrow")) return true;
  return [" ", "Enter"].includes(pressed) && target.matches("a, summary, button, input");
}

// Sets the keys of the tab that is shown. `actions` returns them, by key, at the moment that one is pressed.
export function useKeys(actions) {
  document.onkeydown = (event) => {
    if (event.key === "Escape" && event.target.matches("select")) return event.target.blur();
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (isForTheControl(event) || document.querySelector("dialog[open]")) return;
    const action = actions()[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  };
}

// After a control was used with the mouse, the keys go to the page again.
let usesMouse = false;
addEventListener("pointerdown", () => (usesMouse = true), true);
addEventListener("keydown", () => (usesMouse = false), true);
addEventListener("click", ({ target }) => usesMouse && target.closest("button, a, [type=checkbox], [type=radio]")?.blur(), true);
addEventListener("change", ({ target }) => usesMouse && target.matches("select") && !target.form && target.blur(), true);
