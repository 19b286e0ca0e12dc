// One call, in the order that it travelled.

/** @import {Detail, Frame, Gap, HttpRequest, Output, Pairs, Replied, Sent, Status, Step} from "./types.js" */
/** @import {Child} from "./dom.js" */
import { code, headers } from "./code.js";
import { curl } from "./curl.js";
import { button, copyButton, counted, duration, element, fill, find, refill, tone } from "./dom.js";
import { timeline } from "./timeline.js";

/** Shown first; the other variables are mostly ids. */
const MAIN_VARIABLES = ["text", "data", "files", "history", "saved"];

const main = find("detail", HTMLElement);

/** @type {(id: string, number: number, title: string) => {root: HTMLElement, tools: HTMLElement, body: HTMLElement}} */
function panel(id, number, title) {
  const [tools, body] = [element("div", "tools"), element("div", "body")];
  const heading = element("h3", "", element("span", "number", String(number)), title);
  const enlarge = button("⤢", "quiet", () => (enlarge.ariaPressed = String(root.classList.toggle("large"))));
  enlarge.title = enlarge.ariaLabel = "Enlarge";
  const root = element("section", "panel", element("header", "", heading, tools, enlarge), body);
  root.id = id;
  return { root, tools, body };
}

function skeleton() {
  const parts = { head: element("header", "head"), outcome: element("div", ""), timeline: element("div", "timeline") };
  const panels = {
    arrived: panel("arrived", 1, "Arrived"),
    variables: panel("variables", 2, "Variables"),
    sent: panel("sent", 3, "Sent to the agent"),
    received: panel("received", 4, "Came back"),
    answered: panel("answered", 5, "The caller got"),
  };
  const grid = element("div", "panels", Object.values(panels).map(({ root }) => root));
  const halves = { frames: element("div", "frames"), rules: element("div", "rules") };
  fill(panels.received.body, Object.values(halves));
  fill(main, Object.values(parts), grid);
  return { ...parts, ...panels, ...halves };
}

/** @type {{key: string, view: ReturnType<typeof skeleton>} | null} Ids start over when the sidecar does. */
let open = null;

/** @param {Status | null} status */
export function showNothing(status) {
  if (open) refill(main, null, () => null);
  open = null;
  refill(main, [status?.sidecar], () => {
    const commands = `a2a-sidecar send --url ${status?.sidecar} "Hello"\n\ncurl ${status?.sidecar}/a2a/tasks -d '{"input": "Hello"}'`;
    return element(
      "div",
      "welcome",
      element("h2", "", "Waiting for a task"),
      element("p", "", "Each call to the sidecar shows up here, with what the mapping made of it."),
      status && [element("p", "", "Write in the chat, or use a terminal:"), element("pre", "code", commands)],
    );
  });
}

/**
 * @param {Detail} call
 * @param {Status} status
 * @param {() => void} sendAgain
 */
export function showDetail(call, status, sendAgain) {
  const { id, at, state } = call.summary;
  if (open?.key !== `${id} ${at}`) open = { key: `${id} ${at}`, view: skeleton() };
  const { view } = open;
  const isStale = call.settings !== status.settings;
  refill(view.head, [{ ...call.summary, revision: 0 }, call.whyNotAgain, isStale], () =>
    head(call, status, isStale, sendAgain),
  );
  refill(view.outcome, [state, call.said], () => outcome(call));
  fill(view.timeline, timeline(call));

  refill(view.arrived.tools, call.request, () => curlButton(call.request, status.sidecar, status.asksForCredentials));
  refill(view.arrived.body, [call.request, state], () => request(call.request, state === "working"));
  refill(view.variables.body, [call.variables, state], () => variables(call));

  const sent = call.traffic.filter((item) => item.kind === "sent");
  refill(view.sent.tools, sent.length, () => (sent.length === 1 ? curlButton(sent[0], "", false) : null));
  refill(view.sent.body, [sent, state], () =>
    sent.length > 0 ? sent.map((item) => sentRequest(item, call, sent.length > 1)) : absent(call, "Nothing was sent."),
  );

  const received = call.traffic.filter((item) => item.kind !== "sent");
  follow(view.frames, received, (item) => receivedItem(item, call), absent(call, "Nothing came back."));
  if (state === "failed") pointAtFailure(view.frames);
  refill(view.rules, call.steps, () => call.steps.flatMap((step) => rules(step, call.steps.length > 1)));

  const { reply } = call;
  refill(view.answered.tools, call.hungUp, () => call.hungUp && element("span", "tag waiting", "hung up early"));
  const answered = [...(reply ? [{ ...reply, kind: /** @type {const} */ ("head") }] : []), ...call.output];
  const isStream = reply?.headers.some(([name, value]) => name === "content-type" && /event-stream|grpc/.test(value));
  follow(
    view.answered.body,
    answered,
    (item) => (item.kind === "head" ? replyHead(item, null) : output(item, Boolean(isStream))),
    absent(call, "Nothing reached the caller."),
  );
}

/** @param {HTMLElement} frames  The last of them is where the task failed. */
function pointAtFailure(frames) {
  const last = frames.lastElementChild;
  if (!(last instanceof HTMLDivElement) || last.classList.contains("fatal")) return;
  last.classList.add("fatal");
  last.querySelector(".meta")?.append(element("span", "tag bad", "last before the failure"));
  frames.scrollTop = last.offsetTop - frames.offsetTop;
}

/** @type {WeakMap<HTMLElement, Map<string, HTMLElement>>} */
const followed = new WeakMap();

/**
 * Shows a list that grows. What is there already is left alone, and a reader at its end stays there.
 *
 * @template Item
 * @param {HTMLElement} box
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} render
 * @param {HTMLElement} otherwise
 */
function follow(box, items, render, otherwise) {
  const before = followed.get(box);
  const isAtEnd = before?.size && box.scrollTop + box.clientHeight >= box.scrollHeight - 8;
  /** @type {Map<string, HTMLElement>} */
  const now = new Map();
  for (const item of items) {
    let key = JSON.stringify(item);
    while (now.has(key)) key += "+";
    now.set(key, before?.get(key) ?? render(item));
  }
  followed.set(box, now);
  const wanted = new Set(items.length > 0 ? now.values() : [otherwise]);
  for (const child of [...box.children]) if (!(child instanceof HTMLElement && wanted.has(child))) child.remove();
  let next = box.firstChild;
  for (const child of wanted) {
    if (child === next) next = child.nextSibling;
    else box.insertBefore(child, next);
  }
  if (isAtEnd) box.scrollTop = box.scrollHeight;
}

/** @type {(call: Detail, status: Status, isStale: boolean, sendAgain: () => void) => Child[]} */
function head(call, status, isStale, sendAgain) {
  const { summary } = call;
  const again = button("Send again", isStale ? "primary" : "", sendAgain);
  again.disabled = call.whyNotAgain !== null;
  again.title = call.whyNotAgain ?? "The same request from the same caller, with the settings as they are now";
  const protocol = status.protocols.find(([name]) => name === summary.protocol)?.[1] ?? summary.protocol;
  const known = { skill: summary.skill, over: protocol, from: call.caller, task: call.taskId, context: call.contextId };
  const facts = Object.entries(known).map(([name, value]) => {
    if (!value) return null;
    const fact = element("span", name, `${name} `, element("b", "", value));
    fact.title = value;
    return fact;
  });
  return [
    element("span", `badge ${tone(summary.state)}`, summary.state),
    element("h2", "", summary.title || "(no message)"),
    element("span", "note", isStale && "The settings have changed since"),
    again,
    element("p", "facts", element("span", "", `#${summary.id}`), facts),
  ];
}

/** @param {Detail} call */
function outcome({ summary, said }) {
  if (!said.text) return null;
  const label = summary.code ?? { waiting: "Asks", bad: "Refused", good: "Answer", busy: "So far", plain: "" }[tone(summary.state)];
  return element("p", `outcome ${tone(summary.state)}`, element("b", "", label), said.text, said.cut && "…");
}

/** @type {(call: Detail, text: string) => HTMLElement} */
function absent({ summary }, text) {
  if (summary.state === "working") return element("p", "absent", "Waiting…");
  return element("p", "absent", summary.skill === null ? "This call ran no task." : text);
}

/** @type {(sent: HttpRequest, origin: string, needsToken: boolean) => Child} */
function curlButton(sent, origin, needsToken) {
  const command = curl(sent, origin, needsToken);
  return command && copyButton("Copy as curl", command);
}

/** @type {(sent: HttpRequest, isEarly: boolean) => Child[]} */
function request({ method, url, headers: pairs, body }, isEarly) {
  const unread = !isEarly && method !== "GET" && element("p", "absent", "The body was not read, or was only passed on.");
  return [element("p", "line", element("b", "", method), ` ${url}`), headers(pairs), body ? code(body) : unread];
}

/** @type {(sent: Sent, call: Detail, isOneOfMany: boolean) => HTMLElement} */
function sentRequest(sent, call, isOneOfMany) {
  const name = element("span", "tag", call.steps[sent.step].name);
  return element(
    "div",
    "item",
    isOneOfMany && element("div", "meta", name, moment(sent.at), curlButton(sent, "", false)),
    request(sent, false),
    sent.saved && element("dl", "pairs", element("dt", "", "saved"), element("dd", "", code(sent.saved))),
  );
}

/** @param {Detail} call */
function variables(call) {
  const rank = (/** @type {string} */ name) => Number(!MAIN_VARIABLES.includes(name));
  const rows = call.variables
    .toSorted(([one], [other]) => rank(one) - rank(other))
    .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", code(value))]);
  return rows.length > 0 ? element("dl", "pairs", rows) : absent(call, "No mapping ran.");
}

/** @type {(item: Replied | Frame | Gap, call: Detail) => HTMLElement} */
function receivedItem(item, call) {
  if (item.kind === "gap") return gap(item);
  const step = call.steps[item.step];
  if (item.kind === "replied") return replyHead(item, step.name === "start" ? null : step.name);
  const matched = item.rules.map((position) => {
    const rule = step.rules[position];
    const actions = rule.map(([key]) => key).filter((key) => key !== "when");
    const isBad = actions.includes("fail") || actions.includes("reject");
    const tag = element("span", `tag ${isBad ? "bad" : "good"}`, `rule ${position + 1}: ${actions.join(", ")}`);
    tag.title = rule.map(([key, value]) => `${key}: ${value}`).join("\n");
    return tag;
  });
  const event = item.closed ? "stream closed" : item.event !== "message" && item.event && `event: ${item.event}`;
  const verdict = matched.length > 0 ? matched : element("span", "tag waiting", "no rule matched");
  const isStreamed = item.event !== null || call.traffic[call.traffic.indexOf(item) - 1]?.kind !== "replied";
  return element(
    "div",
    "item",
    element("div", "meta", moment(item.at), event && element("span", "tag", event), verdict),
    !item.closed && (item.body.size > 0 || !event) && code(item.body, { onOneLine: isStreamed }),
  );
}

/** @type {(reply: {at: number, status: number, headers: Pairs}, step: string | null) => HTMLElement} */
function replyHead({ at, status, headers: pairs }, step) {
  const label = pairs.find(([name]) => name === "content-type")?.[1];
  const badge = element("b", status < 300 ? "good" : "bad", `HTTP ${status}`);
  const line = element("div", "meta", moment(at), step && element("span", "tag", step), badge, label);
  return element("div", "item", line, headers(pairs));
}

/** @type {(item: Output | Gap, isStream: boolean) => HTMLElement} */
function output(item, isStream) {
  if (item.kind === "gap") return gap(item);
  if (!isStream) return element("div", "item", code(item.body));
  // An event is mostly ids, so it is folded down to its kind, its state and its text.
  const { text } = item.body;
  const kind = /"(task|message|statusUpdate|artifactUpdate|error)":|"kind":"([\w-]+)"/.exec(text);
  const state = /"state":"(?:TASK_STATE_)?([\w-]+)"/.exec(text)?.[1].toLowerCase();
  const words = (kind?.[1] ?? kind?.[2]) !== "task" && /"text":"((?:[^"\\]|\\.){0,120})/.exec(text)?.[1];
  const gist = [state, words].filter(Boolean).join(": ");
  const tag = kind && element("span", "tag", kind[1] ?? kind[2]);
  const folded = element("details", "item", element("summary", "meta", moment(item.at), tag, element("code", "", gist)));
  folded.addEventListener("toggle", () => folded.append(code(item.body)), { once: true });
  return folded;
}

/** @type {(step: Step, isOneOfMany: boolean) => HTMLElement[]} */
function rules(step, isOneOfMany) {
  const { hits } = step;
  const items = step.rules.map((rule, position) => {
    const lines = rule.map(([key, value]) => element("div", "", element("span", "key", `${key}: `), value));
    const count = element("span", "hits", hits[position] > 0 && `×${hits[position]}`);
    const parts = [element("span", "number", String(position + 1)), element("div", "code", lines), count];
    return element("div", hits[position] > 0 ? "rule matched" : "rule", parts);
  });
  return [element("h4", "", isOneOfMany ? `Rules of ${step.name}` : "Rules"), ...items];
}

/** @param {Gap} item */
const gap = ({ count }) => element("p", "item absent", `${counted(count, "more item")} not kept`);

/** @param {number} at */
const moment = (at) => element("time", "", duration(at));
