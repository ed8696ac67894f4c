// The Label tab's form for a transcript, a span or a note. What is in it is saved by Enter, and also by answering the
// line or leaving it. Only Cancel throws it away.
import { fill, h, key, spanText, toast } from "./dom.js";
import { SHORTEST_SPAN_S } from "./waveform.js";

const TITLES = { transcript: "Transcript", note: "Note" };
const STEP_S = 0.1;
const LISTEN_AFTER_MS = 400;

export class FixEditor {
  element = h("div");
  span = null; // that is being tried, and that the player should play
  #open = null; // {scene, form, read, before}

  // `save(scene, change, about)` stores a change, and `redraw()` is called when `span` has changed.
  constructor(player, save, redraw) {
    Object.assign(this, { player, save, redraw });
  }

  // Saves what was changed, and closes the form. Returns false if the form has to stay open, since it is not valid.
  handIn() {
    if (!this.#open) return true;
    const { scene, form, read, before } = this.#open;
    const { change, about } = read();
    const isChanged = JSON.stringify(change) !== before;
    if (isChanged && !form.reportValidity()) return false;
    this.#open = null;
    if (isChanged) this.save(scene, change, about);
    this.close();
    return true;
  }

  // Hands the form in when its line is already gone from the screen.
  leave() {
    const open = this.#open;
    if (open) this.span = null;
    if (this.handIn()) return;
    toast(`Your fix of ${open.scene.id} was not saved, since it was not valid.`, true);
    this.close();
  }

  close() {
    this.#open = null;
    this.span = null;
    fill(this.element);
    this.redraw();
  }

  #show(scene, fields, read) {
    const form = h("form.row.editor", {
      onsubmit: (event) => {
        event.preventDefault();
        this.handIn();
      },
      onkeydown: (event) => {
        if (event.key === "Escape") this.close();
        if (event.key !== "Enter" || !event.target.matches("textarea") || event.isComposing) return;
        event.preventDefault();
        this.handIn();
      },
    }, fields, h("button.primary", {}, "Save", key("Enter")), h("button", { type: "button", onclick: () => this.close() }, "Cancel", key("Esc")));
    this.#open = { scene, form, read, before: JSON.stringify(read().change) };
    fill(this.element, form);
  }

  // `name` is "transcript" or "note".
  editText(scene, name, value) {
    if (!this.handIn()) return;
    const input = h("textarea", { "aria-label": TITLES[name], placeholder: TITLES[name], rows: 2, maxlength: 5000, dir: "auto", value });
    input.oninput = () => input.setCustomValidity(name === "transcript" && !input.value.trim() ? "Write what is said." : "");
    this.#show(scene, input, () => ({ change: { [name]: input.value }, about: `the ${name} “${input.value}”` }));
    input.focus();
    input.setSelectionRange(value.length, value.length);
  }

  editSpan(scene, said) {
    if (!scene.has_own_clip) return toast("This line has no clip of its own.");
    this.#spanInputs(scene, said)?.[0].select();
  }

  // Takes a span from the waveform. The keys stay with the page, so that the line can be answered next.
  moveSpan(scene, said, span) {
    const inputs = this.#spanInputs(scene, said);
    inputs?.forEach((input, side) => (input.value = +span[side].toFixed(3)));
    if (inputs && this.#isValidSpan(inputs)) this.#listenTo(inputs);
  }

  #isValidSpan(inputs) {
    const [start, end] = inputs.map((input) => input.valueAsNumber);
    const length = this.player.waveform.fileSeconds ?? Infinity;
    inputs[0].setCustomValidity(start >= length ? `The file lasts only ${length.toFixed(2)} s.` : "");
    inputs[1].setCustomValidity(+(end - start).toFixed(3) >= SHORTEST_SPAN_S ? "" : `The end must be at least ${SHORTEST_SPAN_S} s after the start.`);
    return inputs.every((input) => input.validity.valid);
  }

  #listenTo(inputs) {
    this.span = inputs.map((input) => input.valueAsNumber);
    this.redraw();
  }

  // Returns the inputs for the start and the end, after opening their form if need be.
  #spanInputs(scene, said) {
    const present = [...this.element.querySelectorAll("input")];
    if (present.length) return present;
    if (!this.handIn()) return null;
    const whole = [0, +(this.player.waveform.fileSeconds ?? (this.player.video.duration || 1)).toFixed(2)];
    const inputs = (said.span ?? scene.span ?? whole).map((value, side) =>
      h("input", { type: "number", step: "any", min: 0, required: true, value, "aria-label": side ? "End" : "Start" }));
    let timer;
    const changed = () => {
      clearTimeout(timer);
      if (this.#isValidSpan(inputs)) timer = setTimeout(() => inputs[0].isConnected && this.#listenTo(inputs), LISTEN_AFTER_MS);
    };
    for (const input of inputs) {
      input.oninput = changed;
      input.onkeydown = (event) => {
        const step = { ArrowUp: STEP_S, ArrowDown: -STEP_S }[event.key];
        if (!step) return;
        event.preventDefault();
        input.value = Math.max(0, +(input.valueAsNumber + step).toFixed(3));
        changed();
      };
    }
    const help = h("span.faint.wide", {}, "Seconds in the file. ↑ and ↓ move an edge by a tenth, and play the new span.");
    this.#show(scene, [help, h("label.field", {}, "From", inputs[0]), h("label.field", {}, "to", inputs[1])], () => {
      const span = inputs.map((input) => input.valueAsNumber);
      return { change: { span }, about: `the span ${spanText(span)}` };
    });
    return inputs;
  }
}
