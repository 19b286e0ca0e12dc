/** @import {Detail} from "./types.js" */
import { duration, element } from "./dom.js";

/**
 * One lane for the caller and one for the agent. A pale bar is a wait for the head of a reply, a
 * strong one is its body, and each tick is a frame or an event.
 *
 * @param {Detail} call
 */
export function timeline(call) {
  const turnEnded = call.summary.skill === null ? 0 : (call.turnEnded ?? call.age);
  const replyEnded = call.replyEnded ?? call.age;
  const total = Math.max(turnEnded, replyEnded, 0.001);

  /** @type {(kind: string, from: number, to: number, label: string) => HTMLElement} */
  const mark = (kind, from, to, label) => {
    const made = element("span", kind);
    made.style.left = `${(100 * from) / total}%`;
    if (kind !== "tick") made.style.width = `${(100 * (to - from)) / total}%`;
    made.title = kind === "tick" ? `${label} at ${duration(from)}` : `${label}: ${duration(to - from)}`;
    return made;
  };

  const caller = [mark("wait", 0, call.reply?.at ?? replyEnded, "waiting for the sidecar")];
  if (call.reply) caller.push(mark("flow", call.reply.at, replyEnded, "the reply"));
  const outputs = call.output.filter((item) => item.kind === "output");
  caller.push(...outputs.map(({ at }) => mark("tick", at, at, "written")));

  const traffic = call.traffic.filter((item) => item.kind !== "gap");
  const agent = traffic.map((item, position) => {
    const name = call.steps[item.step]?.name;
    if (item.kind === "frame") return mark("tick", item.at, item.at, "a frame");
    const next = traffic.findIndex((later, at) => at > position && later.kind !== "frame");
    if (item.kind === "sent") return mark("wait", item.at, traffic[next]?.at ?? turnEnded, `${name}, waiting`);
    return mark("flow", item.at, next < 0 ? turnEnded : traffic[next - 1].at, `${name}, the reply`);
  });

  const firstFrame = traffic.find((item) => item.kind === "frame");
  /** @type {(name: string, marks: HTMLElement[], note: string | false) => HTMLElement[]} */
  const lane = (name, marks, note) => [
    element("span", "label", name),
    element("div", `lane ${name.toLowerCase()}`, marks),
    element("span", "note", note),
  ];
  const scale = [0, 0.25, 0.5, 0.75, 1].map((part) => element("span", "", part ? duration(total * part) : "0"));
  return [
    ...lane("Caller", caller, call.replyEnded !== null && `${call.hungUp ? "left" : "done"} at ${duration(replyEnded)}`),
    ...lane("Agent", agent, firstFrame !== undefined && `first frame at ${duration(firstFrame.at)}`),
    element("div", "scale", scale),
  ];
}
