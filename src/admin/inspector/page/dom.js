// Everything on the page is made here, from elements and text nodes. No text is ever read as HTML.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {...(Child | Child[])} children
 */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat()) if (child) all.append(child);
  parent.replaceChildren(all);
}

/**
 * Fills `parent` only if `state` differs from the last time, which keeps what the reader has
 * opened, selected or focused there.
 *
 * @param {HTMLElement} parent
 * @param {unknown} state
 * @param {() => Child | Child[]} render
 */
export function refill(parent, state, render) {
  const now = JSON.stringify(state);
  if (shown.get(parent) === now) return;
  shown.set(parent, now);
  fill(parent, render());
}

/** @type {WeakMap<HTMLElement, string>} */
const shown = new WeakMap();

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no #${id}`);
}

/** @type {(label: Child | Child[], classes: string, action: () => unknown) => HTMLButtonElement} */
export function button(label, classes, action) {
  const made = element("button", classes, label);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}

/** @type {(label: string, text: string) => HTMLButtonElement} */
export function copyButton(label, text) {
  return button(label, "quiet", () =>
    navigator.clipboard.writeText(text).then(
      () => toast("Copied"),
      () => toast("The browser does not allow copying."),
    ),
  );
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const box = find("toast", HTMLElement);
  box.textContent = text;
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => (box.hidden = true), 1200 + 40 * text.length);
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 999.5) return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
  if (milliseconds < 60_000) return `${(milliseconds / 1000).toFixed(milliseconds < 10_000 ? 2 : 1)} s`;
  return `${Math.floor(milliseconds / 60_000)} min ${Math.floor(milliseconds / 1000) % 60} s`;
}

/** @param {number} milliseconds Since 1970. */
export const clock = (milliseconds) => new Date(milliseconds).toLocaleTimeString([], { hourCycle: "h23" });

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} state */
export function tone(state) {
  if (state === "completed") return "good";
  if (state === "working") return "busy";
  if (state.endsWith("-required")) return "waiting";
  return ["failed", "rejected", "refused"].includes(state) ? "bad" : "plain";
}
