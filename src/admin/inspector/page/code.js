// Bodies and headers. JSON is laid out token by token, so that it may be cut short and no number is rounded.

/** @import {Excerpt, Pairs} from "./types.js" */
import { counted, element } from "./dom.js";

const TOKEN = /"(?:[^"\\]|\\.)*"?|[{}[\],:]|[^\s{}[\],:"]+/gs;

/** An object or a list of at most this many characters stays on one line. */
const INLINE = 44;

/** @type {(text: string, isCut: boolean) => boolean} */
function isJson(text, isCut) {
  if (isCut) return /^\s*[{["]/.test(text);
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @type {(tokens: string[], start: number) => number} The position of the closing token, if it is near. */
function nearEnd(tokens, start) {
  for (let at = start, depth = 0, length = 0; at < tokens.length && length <= INLINE; at++) {
    depth += Number("{[".includes(tokens[at])) - Number("}]".includes(tokens[at]));
    length += tokens[at].length + Number(",:".includes(tokens[at]));
    if (depth === 0) return at;
  }
  return -1;
}

/** @type {(text: string, onOneLine: boolean) => HTMLElement[]} */
function layOut(text, onOneLine) {
  const tokens = text.match(TOKEN) ?? [];
  const lines = [line(0)];
  let depth = 0;
  let inlineUntil = onOneLine ? Infinity : -1;
  tokens.forEach((token, at) => {
    const opens = "{[".includes(token);
    if (opens && at > inlineUntil) inlineUntil = nearEnd(tokens, at);
    const isInline = at <= inlineUntil;
    if (!isInline && "}]".includes(token)) lines.push(line(--depth));
    lines[lines.length - 1].append(coloured(token, tokens[at + 1]));
    if (!isInline && (opens || token === ",")) lines.push(line((depth += Number(opens))));
  });
  return lines;
}

/** @param {number} depth What wraps stays to the right of it. */
function line(depth) {
  const spaces = 2 * Math.min(Math.max(depth, 0), 12);
  const made = element("div", "", " ".repeat(spaces));
  made.style.paddingLeft = `${spaces + 1}ch`;
  made.style.textIndent = `-${spaces + 1}ch`;
  return made;
}

/** @type {(token: string, next: string | undefined) => Node | string} */
function coloured(token, next) {
  if (",:".includes(token)) return `${token} `;
  if ("{}[]".includes(token)) return token;
  return element("span", !token.startsWith('"') ? "literal" : next === ":" ? "key" : "string", token);
}

/**
 * @param {Excerpt} body
 * @param {{onOneLine?: boolean}} [options]
 */
export function code(body, { onOneLine = false } = {}) {
  const content = isJson(body.text, body.cut) ? layOut(body.text, onOneLine) : body.text;
  const bytes = counted(body.size, "byte");
  const note = body.size === 0 ? "empty" : body.cut && (body.text ? `… cut short; ${bytes} in all` : bytes);
  return element("pre", "code", content, note && element("div", "note", note));
}

/** @type {(value: unknown) => HTMLElement} */
export function json(value) {
  const text = JSON.stringify(value);
  return code({ text, size: text.length, cut: false, exact: true });
}

/** @param {Pairs} pairs */
export function headers(pairs) {
  const rows = pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  const summary = element("summary", "", counted(pairs.length, "header"));
  return pairs.length > 0 && element("details", "headers", summary, element("dl", "pairs", rows));
}
