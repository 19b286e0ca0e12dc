/** @import {Summary} from "./types.js" */
import { button, clock, duration, element, find, refill, tone } from "./dom.js";

const list = find("list", HTMLOListElement);
const filter = find("filter", HTMLInputElement);

/** @type {Map<number, {item: HTMLLIElement, row: HTMLButtonElement}>} Rows are kept, so that a click survives an update. */
const rows = new Map();

/** @param {Summary} call */
function contents(call) {
  const outcome = call.state === "completed" ? null : (call.code ?? call.state);
  const facts = [outcome, call.skill, call.againOf && `again #${call.againOf}`].filter(Boolean).join(" · ");
  const dot = element("span", `dot ${tone(call.state)}`);
  dot.title = call.state;
  return [
    dot,
    element("span", "title", call.title || "(no message)"),
    element("span", "time", call.duration !== null && duration(call.duration)),
    element("span", "facts", `#${call.id} · ${facts}`),
    element("span", "time", clock(call.at)),
  ];
}

/**
 * @param {Summary[]} calls  The newest first.
 * @param {number | null} selected
 * @param {(id: number) => void} select
 */
export function showList(calls, selected, select) {
  for (const [id, { item }] of rows) {
    if (calls.some((call) => call.id === id)) continue;
    item.remove();
    rows.delete(id);
  }
  const wanted = filter.value.trim().toLowerCase();
  for (const call of calls.toReversed()) {
    let known = rows.get(call.id);
    if (!known) {
      const row = button("", "", () => select(call.id));
      known = { row, item: element("li", "", row) };
      rows.set(call.id, known);
      list.prepend(known.item);
    }
    const words = [call.title, call.state, call.code, call.skill, call.protocol];
    known.item.hidden = !words.join(" ").toLowerCase().includes(wanted);
    known.row.ariaCurrent = String(call.id === selected);
    refill(known.row, [words, call.duration], () => contents(call));
  }
}

list.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const visible = [...list.querySelectorAll("button")].filter((row) => row.checkVisibility());
  const next = visible[visible.findIndex((row) => row === event.target) + step];
  next?.focus();
  next?.click();
});
