// The views, the search and the filters above the Browse tab's table. Each only changes the address, and shows it.
import { url } from "./address.js";
import { choice, fill, h, whenChanged } from "./dom.js";

const VIEWS = {
  all: "All lines",
  confident: "Confidently wrong",
  versus: "A right, B wrong",
  everyone: "Wrong in every system",
  changed: "Changed since",
  doubtful: "Doubtful transcript",
  flagged: "Flagged",
};
const PLAIN = ["view", "search", "label", "a", "b", "sure", "among", "revision", "sort"];
const FILTER = "in."; // before a column's name

const set = (changes) => url.set(changes, { push: true });
const narrowing = () => url.entries().filter(([name]) => name.startsWith(FILTER) || ["search", "label"].includes(name));

// Returns what the address says about the rows, as the server's `Selection`.
export function selection() {
  const entries = url.entries();
  const filters = entries.filter(([name]) => name.startsWith(FILTER)).map(([name, value]) => [name.slice(FILTER.length), value]);
  return { ...Object.fromEntries(entries.filter(([name]) => PLAIN.includes(name))), filters: Object.fromEntries(filters) };
}

// The controls are made once and then only set, since a menu that is replaced loses what is being typed into it.
export class ViewControls {
  constructor({ scheme, systems, filters }) {
    this.scheme = scheme;
    this.systems = systems;
    this.views = Object.entries(VIEWS).map(([name, title]) =>
      h("button", { name, onclick: () => set({ view: name === "all" ? "" : name, sort: "" }) }, title));
    this.search = h("input.search", {
      type: "search", placeholder: "Search lines, contexts, ids", "aria-label": "Search",
      oninput: () => url.set({ search: this.search.value }, { push: !url.get("search") }),
      onkeydown: (event) => event.key === "Enter" && this.search.blur(),
    });
    const filter = (title, name, options) =>
      Object.assign(choice(title, "", [["", `${title}: any`], ...options], (value) => set({ [name]: value })), { name });
    this.filters = Object.entries(filters).map(([name, counts]) => filter(name, FILTER + name, counts.map(([value, n]) => [value, `${value} (${n})`])));
    if (scheme.classes.length) this.filters.unshift(filter("label", "label", scheme.classes.map(({ value, name }) => [value, name])));
    this.clear = h("button.quiet", { onclick: () => set(Object.fromEntries(narrowing().map(([name]) => [name, ""]))) }, "Clear");

    const titles = systems.map((system) => [system.name, system.title]);
    const shares = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95].map((share) => [share, `${Math.round(100 * share)}%`]);
    // Choosing the other side's system swaps the two.
    const pickA = (a) => set({ a, b: a === this.#sides().b ? this.#sides().a : url.get("b") });
    const pickB = (b) => set({ b, a: b === this.#sides().a ? this.#sides().b : url.get("a") });
    this.pickers = {
      a: choice("System A", "", titles, pickA),
      b: choice("System B", "", titles, pickB),
      sure: choice("Confidence", "", shares, (sure) => set({ sure })),
      among: choice("Among", "", [["systems", "every system"], ["models", "every trained model"]], (among) => set({ among })),
      revision: h("input", { "aria-label": "Revision", onchange: ({ target }) => set({ revision: target.value.trim() }) }),
    };
    this.sureness = h("span.row");
    const options = h("div.row.options");
    this.drawOptions = whenChanged((view) => fill(options, this.#sentence(view).map((part) => (part.nodeType ? part : h("span", {}, part)))));
    this.drawSureness = whenChanged((hasConfidence) => fill(this.sureness, this.#sureness(hasConfidence)));
    this.elements = [h("div.views", {}, this.views), options, h("div.row.top", {}, this.search, h("div.row.filters", {}, this.filters, this.clear))];
  }

  #sides() {
    const names = this.systems.map((system) => system.name);
    const a = url.get("a", names[0]);
    return { a, b: [url.get("b"), ...names].find((name) => name && name !== a) };
  }

  // Returns the names of the systems that the view is about.
  namedSystems() {
    const { a, b } = this.#sides();
    return { confident: [a], versus: [a, b] }[url.get("view")] ?? [];
  }

  #sureness(hasConfidence) {
    const { sure } = this.pickers;
    if (!hasConfidence) return ["is wrong.", h("span.faint", {}, "It gives no probabilities, so these are all its mistakes.")];
    if (this.scheme.kind === "number") return ["is on the wrong side, with an error larger than", sure, "of its errors"];
    return ["is wrong, and at least", sure, "sure"];
  }

  #sentence(view) {
    if (view === "doubtful") return ["Lines whose words fit their sound badly, the worst first."];
    if (view === "flagged") return ["Lines that someone flagged. They are settled under Agree."];
    const { a, b, among, revision } = this.pickers;
    const sentences = {
      confident: [a, this.sureness],
      versus: [a, "is right, and", b, "is wrong"],
      everyone: ["Wrong in", among, h("span.faint", {}, "Such a label deserves a second look.")],
      changed: ["A model answers otherwise than in", revision, h("span.faint", {}, "a git revision or a DVC experiment")],
    };
    return (this.systems.length && sentences[view]) || [];
  }

  update() {
    const view = url.get("view", "all");
    const { a, b } = this.#sides();
    for (const button of this.views) button.ariaPressed = button.name === view;
    for (const select of this.filters) {
      select.value = url.get(select.name);
      select.classList.toggle("active", Boolean(url.get(select.name)));
    }
    const values = { a, b, sure: url.get("sure", "0.8"), among: url.get("among", "systems"), revision: url.get("revision", "HEAD") };
    for (const [name, picker] of Object.entries(this.pickers)) {
      if (!picker.matches("input:focus")) picker.value = values[name];
    }
    if (this.search.value !== url.get("search")) this.search.value = url.get("search");
    this.clear.hidden = !narrowing().length;
    this.drawOptions(view);
    this.drawSureness(this.systems.find((system) => system.name === a)?.has_confidence);
  }
}
