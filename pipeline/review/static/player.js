// Plays a line, with its context first if that is asked for, and lights up the turn that is heard.
import { fill, h, key, message } from "./dom.js";
import { withToken } from "./server.js";
import { Waveform } from "./waveform.js";

const turn = (kind, { speaker, text }) =>
  h(`p.${kind}`, {}, speaker && h("span.speaker", {}, speaker), h("span", { dir: "auto" }, text));

export class Player {
  #preparing = new AbortController();
  #isAtTheLine = false; // and not in its context

  // `onSpan(span)` lets the waveform's edges be dragged.
  constructor({ onSpan } = {}) {
    this.waveform = new Waveform({ onSpan, onSeek: (time) => this.#seek(time) });
    this.video = h("video", { controls: true, playsinline: true, preload: "auto", tabindex: -1 });
    this.video.onended = () => this.#next();
    this.video.onerror = () => this.#failed();
    this.video.onplay = this.video.onseeked = () => this.#follow();
    this.video.onfocus = () => this.video.blur();
    this.video.onloadedmetadata = () => this.screen.classList.toggle("sound-only", !this.video.videoWidth);
    this.caption = h("span.part");
    this.screen = h("div.screen", {}, this.video, this.caption);
    this.problem = h("p.notice", { hidden: true });
    this.withContext = h("input", {
      type: "checkbox",
      checked: localStorage.withContext === "yes",
      onchange: () => (localStorage.withContext = this.withContext.checked ? "yes" : "no"),
    });
    this.contextButton = h("button", { onclick: () => this.play(true) }, "With context", key("C"));
    this.contextOption = h("label.check", {}, this.withContext, "always");
    this.buttons = h("div.row", {},
      h("button", { onclick: () => this.play(false) }, "Replay", key("R")), this.contextButton, this.contextOption);
    this.dialogue = h("div.dialogue");
    this.media = h("div.media", { hidden: true }, this.screen, this.waveform.element, this.buttons);
    this.keys = { " ": () => this.toggle(), r: () => this.play(false), c: () => this.play(true) };
  }

  // Asks for clips ahead of time, so that the server has cut them when they are played.
  // One at a time: a browser has few connections, and saving an answer must never wait for one.
  async prepare(scene = null) {
    this.#preparing.abort();
    const { signal } = (this.#preparing = new AbortController());
    const coming = scene ? [scene.clips.line, ...(this.withContext.checked ? scene.clips.context : [])] : [];
    for (const address of [...(this.queue ?? []).map((part) => part.address), ...coming].filter(Boolean)) {
      await fetch(withToken(address), { method: "HEAD", signal }).catch(() => {});
    }
  }

  // Clears the last line from the screen while the next one is on its way, and shows its words if they are known.
  wait(line = null, problem = "") {
    this.clips = null;
    this.stop();
    this.media.classList.add("waiting-for-clip");
    fill(this.dialogue, line ? turn("line", line) : h("p.busy", {}, "Loading the line"), this.problem);
    this.#say(problem);
  }

  // `transcript` and `span` are a labeller's fixes, which take the place of the scene's own.
  show(scene, { autoplay = true, transcript = null, span = null } = {}) {
    this.clips = { ...scene.clips };
    if (span && this.clips.line) this.clips.line = withToken(this.clips.line, { start: span[0], end: span[1] });
    this.offset = (span ?? scene.span)?.[0] ?? 0;
    const isFixed = transcript && transcript !== scene.text;
    if (this.clips.line) this.waveform.show({ ...scene, span: span ?? scene.span, ...isFixed && { text: transcript, words: [] } });
    this.media.classList.remove("waiting-for-clip");
    this.turns = scene.context.map((each) => turn("turn", each));
    this.lineTurn = turn("line", { speaker: scene.speaker, text: transcript ?? scene.text });
    const earlier = h("div.context", {}, this.turns);
    fill(this.dialogue, this.turns.length > 0 && earlier, this.lineTurn, this.problem);
    earlier.scrollTop = earlier.scrollHeight;
    this.media.hidden = !this.clips.line;
    this.contextButton.hidden = this.contextOption.hidden = !this.clips.context.length && !this.clips.line_start;
    this.#say(this.clips.missing && `The clip \`${this.clips.missing}\` is missing.`);
    this.play(this.withContext.checked, autoplay);
  }

  play(withContext = this.withContext.checked, start = true) {
    if (!this.clips?.line) return this.stop();
    this.#say("");
    const { line, context, line_start: lineStart } = this.clips;
    const turnsOf = (number) => (context.length > 1 ? [this.turns.at(number - context.length)] : this.turns);
    const earlier = context.map((address, number) => ({ address, name: "context", turns: turnsOf(number) }));
    const address = lineStart && !withContext ? `${line}#t=${lineStart}` : line;
    this.queue = [...(withContext ? earlier : []), { address, name: "", turns: [this.lineTurn] }];
    this.#next(start);
    if (this.queue.length) this.prepare();
  }

  toggle() {
    if (!this.clips?.line) return;
    if (this.video.ended) this.play();
    else if (this.video.paused) this.video.play().catch(() => {});
    else this.video.pause();
  }

  stop() {
    this.queue = [];
    this.waveform.moveCursor(null);
    this.video.removeAttribute("src");
    this.video.load();
  }

  #seek(time) {
    if (!this.#isAtTheLine) this.play(false);
    this.video.currentTime = Math.max(0, time - this.offset);
    this.video.play().catch(() => {});
  }

  #follow() {
    cancelAnimationFrame(this.following);
    this.waveform.moveCursor(this.clips && this.#isAtTheLine ? this.offset + this.video.currentTime : null);
    if (!this.video.paused) this.following = requestAnimationFrame(() => this.#follow());
  }

  #next(start = true) {
    const part = this.queue.shift();
    for (const each of [...this.turns, this.lineTurn]) each.classList.toggle("heard", Boolean(part?.turns.includes(each)));
    if (!part) return;
    fill(this.caption, part.name);
    this.#isAtTheLine = !this.queue.length;
    this.video.src = withToken(part.address);
    if (start) this.video.play().catch(() => {}); // a browser plays nothing before the first click or key
  }

  // A browser that lacks the file's codec gets it converted.
  async #failed() {
    if (!this.video.getAttribute("src") || !this.video.isConnected) return;
    const failed = this.video.src;
    const address = new URL(failed);
    if (!address.searchParams.has("convert")) {
      address.searchParams.set("convert", "1");
      this.video.src = address;
      return this.video.play().catch(() => {});
    }
    const answer = await fetch(address).then((response) => response.json()).catch(() => ({}));
    if (this.video.src !== failed) return;
    this.#say(answer.error ?? "The clip cannot be played. Is `deadpan review` still running?");
    this.#next();
  }

  #say(text) {
    this.problem.hidden = !text;
    fill(this.problem, text && message(text));
  }
}
