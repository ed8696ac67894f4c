// Who is labelling. Each browser tab keeps its own name, so two people can share a browser. A new tab starts with the last.
import { fill } from "./dom.js";

if (localStorage.labeller) sessionStorage.labeller ??= localStorage.labeller;
export const labeller = () => sessionStorage.labeller ?? "";

export function showName() {
  fill(document.querySelector("#who"), labeller() ? `You are ${labeller()}` : "Set your name");
}

// Resolves to the name when the dialog closes, which is empty if none was ever given.
export function askName() {
  const dialog = document.querySelector("#name-dialog");
  const input = dialog.querySelector("input");
  input.value = labeller();
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    dialog.oncancel = () => resolve(labeller());
    dialog.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.labeller = localStorage.labeller = input.value.trim();
      dialog.close();
      input.blur();
      showName();
      resolve(labeller());
    };
  });
}

// Runs the action at once if the labeller is known, and otherwise after they have given their name.
export function asLabeller(action) {
  if (labeller()) action();
  else askName().then((name) => name && action());
}

// The server knows which lines' answers a labeller has seen. Before they give a name, only this browser can.
const seenKey = (data, id) => `seen ${location.pathname} ${data} ${id}`;
export const noteSeen = (data, id) => labeller() || sessionStorage.setItem(seenKey(data, id), "yes");
export const wasSeenWithoutName = (data, id) => seenKey(data, id) in sessionStorage;
