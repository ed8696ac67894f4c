// The sound of a line and its surroundings, with the words on it, and the span's edges, which a labeller can drag.
import { fill, h, setStyle } from "./dom.js";
import { call, oneAtATime } from "./server.js";

export const SHORTEST_SPAN_S = 0.1;
const NUDGE_S = 0.05;
const SVG = "http://www.w3.org/2000/svg";

function outline(peaks) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 -100 ${peaks.length} 200`);
  svg.setAttribute("preserveAspectRatio", "none");
  const side = (sign) => peaks.map((peak, x) => `${x + 0.5},${sign * Math.max(1.5, peak)}`);
  svg.appendChild(document.createElementNS(SVG, "polygon")).setAttribute("points", [...side(1), ...side(-1).reverse()].join(" "));
  return svg;
}

// All times are seconds in the clip's file.
export class Waveform {
  #line = null; // {id, text, words, span}
  #sound = null; // the server's outline: {start_s, end_s, file_s, peaks}
  #inside = h("div.inside");
  #words = h("div.timed-words");
  #cursor = h("div.cursor", { hidden: true });
  #edges = ["Start of the line", "End of the line"].map((name, side) => this.#edge(name, side));
  #drawing = h("div.drawing");
  #help = h("p.faint");

  // `onSpan(span)` is called when an edge is let go. Without it, the edges are fixed.
  constructor({ onSeek, onSpan }) {
    this.onSpan = onSpan;
    this.track = h("div.track", { onclick: (event) => this.#sound && !event.target.role && onSeek(this.#timeAt(event)) },
      this.#inside, this.#drawing, this.#words, this.#cursor, this.#edges);
    this.element = h("div.waveform", {}, this.track, this.#help);
  }

  get fileSeconds() {
    return this.#sound?.file_s;
  }

  get span() {
    return this.#line.span ?? [0, this.#sound.file_s];
  }

  show(line) {
    const isSame = line.id === this.#line?.id;
    const isMoved = String(line.span) !== String(this.#line?.asked);
    this.#line = { ...line, asked: line.span };
    if (!isSame) this.#sound = null;
    this.#draw();
    if (!isSame || isMoved) this.#load();
  }

  moveCursor(time) {
    this.#cursor.hidden = time == null || !this.#sound;
    if (!this.#cursor.hidden) this.#place(this.#cursor, time);
  }

  #load = oneAtATime(async () => {
    const { id, asked } = this.#line;
    const sound = await call("waveform", { id, span: asked }).catch(() => null); // the player says what is wrong
    if (id !== this.#line.id) return;
    this.#sound = sound;
    this.#draw();
  });

  #percent(time) {
    return 100 * Math.min(1, Math.max(0, (time - this.#sound.start_s) / (this.#sound.end_s - this.#sound.start_s)));
  }

  #place(element, start, end) {
    setStyle(element, { left: `${this.#percent(start)}%` });
    if (end != null) setStyle(element, { width: `${this.#percent(end) - this.#percent(start)}%` });
    return element;
  }

  #timeAt({ clientX }) {
    const { left, width } = this.track.getBoundingClientRect();
    return this.#sound.start_s + (clientX - left) / width * (this.#sound.end_s - this.#sound.start_s);
  }

  // Until the words have been aligned with the sound, each gets a part of the span by its length.
  #timedWords() {
    if (this.#line.words.length) return this.#line.words;
    const [start, end] = this.span;
    const at = (letter) => start + (end - start) * letter / this.#line.text.length;
    return [...this.#line.text.matchAll(/\S+/g)].map(({ 0: word, index }) => [word, at(index), at(index + word.length)]);
  }

  #draw() {
    const isEditable = Boolean(this.onSpan && this.#line.has_own_clip);
    const isAligned = this.#line.words.length > 0;
    this.track.classList.toggle("loading", !this.#sound);
    fill(this.#help, isEditable && "Drag an edge to fix the span. ", !isAligned && "The words are spread evenly until a run has aligned them.");
    this.track.title = this.#help.textContent;
    if (!this.#sound) return;
    fill(this.#drawing, outline(this.#sound.peaks));
    this.#words.classList.toggle("aligned", isAligned);
    const words = this.#timedWords().filter(([, start]) => start >= this.#sound.start_s && start < this.#sound.end_s);
    // The words alternate between two rows, so each has room until the next but one.
    fill(this.#words, words.map(([word, start], number) =>
      this.#place(h("span", { title: word }, word), start, words[number + 2]?.[1] ?? this.#sound.end_s)));
    this.#place(this.#inside, ...this.span);
    this.#edges.forEach((edge, side) => {
      edge.hidden = !isEditable;
      edge.ariaValueNow = this.span[side];
      this.#place(edge, this.span[side]);
    });
  }

  #edge(name, side) {
    const moveTo = (time) => {
      const [start, end] = this.span;
      const [least, most] = side ? [start + SHORTEST_SPAN_S, this.#sound.end_s] : [this.#sound.start_s, end - SHORTEST_SPAN_S];
      this.#line.span = this.span.with(side, +Math.min(most, Math.max(least, time)).toFixed(2));
      this.#draw();
    };
    const letGo = () => String(this.#line.span) !== String(this.#line.asked) && this.onSpan(this.span);
    const edge = h("div.edge", {
      role: "slider", tabindex: 0, "aria-label": name,
      onpointerdown(event) {
        event.preventDefault();
        edge.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => this.#sound && edge.hasPointerCapture(event.pointerId) && moveTo(this.#timeAt(event)),
      onlostpointercapture: letGo,
      onkeydown: (event) => {
        const step = { ArrowLeft: -NUDGE_S, ArrowRight: NUDGE_S }[event.key];
        if (!step) return;
        moveTo(this.span[side] + step);
        letGo();
      },
    });
    return edge;
  }
}
