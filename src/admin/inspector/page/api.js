/** @import {Detail, Status, Summary} from "./types.js" */

/** The sidecar said no; any other error means that it did not answer. */
export class Refusal extends Error {}

/**
 * @param {string} method
 * @param {string} route
 * @param {object} [body]
 */
async function call(method, route, body) {
  const key = new URLSearchParams(location.hash.slice(1)).get("key") ?? "";
  const headers = { "x-inspector-key": encodeURIComponent(key) };
  const reply = await fetch(`api/${route}`, { method, headers, body: body && JSON.stringify(body) });
  if (!reply.ok) throw new Refusal(await reply.text());
  return reply.json();
}

/** @returns {Promise<Status>} */
export const status = () => call("GET", "status");

/** @type {(after: number | null) => Promise<{revision: number, calls: Summary[]}>} */
export const calls = (after) => call("GET", after === null ? "calls" : `calls?after=${after}`);

/** @type {(id: number) => Promise<Detail>} */
export const detail = (id) => call("GET", `calls/${id}`);

/** @type {(id: number) => Promise<{id: number}>} */
export const sendAgain = (id) => call("POST", `calls/${id}/again`);

/** @type {(form: object) => Promise<{id: number}>} */
export const chat = (form) => call("POST", "chat", form);

/** @returns {Promise<unknown>} */
export const clear = () => call("DELETE", "calls");

/** @type {(error: unknown) => string} */
export const explain = (error) => (error instanceof Refusal ? error.message : "The sidecar does not answer.");
