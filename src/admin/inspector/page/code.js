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

/** @type {(text: string, onOneLine: boolean) => (Node | string)[]} */
function layOut(text, onOneLine) {
  const tokens = text.match(TOKEN) ?? [];
  let depth = 0;
  let inlineUntil = onOneLine ? Infinity : -1;
  const newLine = () => `\n${"  ".repeat(Math.min(Math.max(depth, 0), 40))}`;
  return tokens.map((token, at) => {
    if ("{[".includes(token) && at > inlineUntil) inlineUntil = nearEnd(tokens, at);
    const isInline = at <= inlineUntil;
    if ("{[".includes(token)) return isInline ? token : (depth++, token + newLine());
    if ("}]".includes(token)) return isInline ? token : (depth--, newLine() + token);
    if (token === ",") return isInline ? ", " : `,${newLine()}`;
    if (token === ":") return ": ";
    if (!token.startsWith('"')) return element("span", "literal", token);
    return element("span", tokens[at + 1] === ":" ? "key" : "string", token);
  });
}

/**
 * @param {Excerpt} body
 * @param {{onOneLine?: boolean}} [options]
 */
export function code(body, { onOneLine = false } = {}) {
  const content = isJson(body.text, body.cut) ? layOut(body.text, onOneLine) : body.text;
  const bytes = counted(body.size, "byte");
  const note = body.size === 0 ? "empty" : body.cut && (body.text ? `\n… cut short; ${bytes} in all` : bytes);
  return element("pre", "code", content, note && element("span", "note", note));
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
