/** @import {HttpRequest} from "./types.js" */

/** curl writes these itself, or they describe bytes that the recorded body no longer has. */
const OWN = /^(host|connection|expect|user-agent|accept-encoding|transfer-encoding|content-(length|encoding))$/;

/** Inside single quotes a shell reads nothing but the next single quote. */
const quote = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * Nothing if the body cannot be given exactly, or would not survive being pasted into a terminal.
 *
 * @param {HttpRequest} request
 * @param {string} origin  Put before the request's URL.
 * @param {boolean} needsToken
 */
export function curl({ method, url, headers, body }, origin, needsToken) {
  const isGrpc = headers.some(([name, value]) => name === "content-type" && value.startsWith("application/grpc"));
  if (isGrpc || (body ? !body.exact : method !== "GET")) return null;
  const lines = [`curl -sSNg -X ${quote(method)} ${quote(origin + url)}`];
  for (const [name, value] of headers) {
    const isOwn = OWN.test(name) || (needsToken && name === "authorization");
    if (!isOwn && value !== "*/*") lines.push(`-H ${quote(`${name}: ${value}`)}`);
  }
  if (needsToken) lines.push('-H "authorization: Bearer $A2A_SIDECAR_TOKEN"');
  if (body?.size) lines.push(`--data-raw ${quote(body.text)}`);
  const command = lines.join(" \\\n  ");
  return /(?![\n\r\t])\p{Cc}/u.test(command) ? null : command;
}
