// The sidecar writes each message in the chosen protocol, and the answer is read from the recorded call.

/** @import {Detail, Status} from "./types.js" */
import * as api from "./api.js";
import { button, counted, element, fill, find, refill, toast, tone } from "./dom.js";

const messages = find("messages", HTMLElement);
const form = find("composer", HTMLFormElement);
const protocol = find("protocol", HTMLSelectElement);
const skill = find("skill", HTMLSelectElement);
const text = find("text", HTMLTextAreaElement);
const data = find("data", HTMLTextAreaElement);
const files = find("files", HTMLInputElement);
const addData = find("add-data", HTMLButtonElement);
const addFiles = find("add-files", HTMLButtonElement);
const send = find("send", HTMLButtonElement);

/** @type {number | null} The last call that ran a task, whose conversation goes on. */
let after = null;

/** @type {{id: number, bubble: HTMLElement} | null} */
let awaited = null;

/** The call whose answer has not yet ended. */
export const awaitedCall = () => awaited?.id;

/** @param {Status} status */
export function offerChoices(status) {
  offer(protocol, status.protocols);
  offer(skill, status.skills.map((id) => [id, id]));
}

/** @type {(menu: HTMLSelectElement, choices: [value: string, label: string][]) => void} */
function offer(menu, choices) {
  const chosen = menu.value;
  refill(menu, choices, () => choices.map(([value, label]) => new Option(label, value, false, value === chosen)));
}

/** @param {Detail | null} call  Null if the sidecar no longer has it. */
export function showAnswer(call) {
  if (!awaited) return;
  const state = call?.summary.state ?? "gone";
  awaited.bubble.className = `bubble agent ${tone(state)}`;
  fill(awaited.bubble, call?.said.text || (state === "working" ? "…" : `(${state})`));
  messages.scrollTop = messages.scrollHeight;
  if (state === "working") return;
  if (call?.taskId) after = awaited.id;
  awaited = null;
  send.disabled = false;
  text.placeholder = tone(state) === "waiting" ? "Answer the question" : "Message";
}

function startOver() {
  after = awaited = null;
  send.disabled = false;
  text.placeholder = "Message";
  fill(messages);
}

function showAttachments() {
  const count = files.files?.length ?? 0;
  addFiles.ariaPressed = String(count > 0);
  addFiles.textContent = count > 0 ? `${counted(count, "file")} ×` : "File";
}

/** @type {(file: File) => Promise<object>} */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new api.Refusal(`${file.name} cannot be read.`));
    reader.onload = () => {
      const bytes = String(reader.result).split(";base64,")[1] ?? "";
      resolve({ name: file.name, media_type: file.type || "application/octet-stream", bytes });
    };
    reader.readAsDataURL(file);
  });
}

/** @param {(id: number | null) => void} select */
async function submit(select) {
  const attached = [...(files.files ?? [])];
  const written = { text: text.value, data: data.hidden ? "" : data.value.trim() };
  const shown = [written.text, written.data, ...attached.map((file) => file.name)].filter((it) => it.trim());
  if (send.disabled || shown.length === 0) return;
  send.disabled = true;
  try {
    const choices = { protocol: protocol.value, skill: skill.value, after };
    const { id } = await api.chat({ ...choices, ...written, files: await Promise.all(attached.map(encode)) });
    awaited = { id, bubble: button("…", "bubble agent busy", () => select(id)) };
    messages.append(element("p", "bubble user", shown.join("\n")), awaited.bubble);
    messages.scrollTop = messages.scrollHeight;
    text.value = files.value = "";
    showAttachments();
    select(null);
  } catch (error) {
    send.disabled = false;
    toast(api.explain(error));
  }
}

/** @param {(id: number | null) => void} select */
export function startChat(select) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(select);
  });
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  addData.addEventListener("click", () => {
    data.hidden = !data.hidden;
    addData.ariaPressed = String(!data.hidden);
    data.focus();
  });
  addFiles.addEventListener("click", () => {
    if (!files.value) return files.click();
    files.value = "";
    showAttachments();
  });
  files.addEventListener("change", showAttachments);
  // A paused task can be answered only in its own protocol and by its own skill.
  for (const menu of [protocol, skill]) menu.addEventListener("change", startOver);
  find("new-chat", HTMLButtonElement).addEventListener("click", startOver);
  startOver();
}
