// A Sekuire client. Each run reads one command as JSON and prints its result:
//
//   {"seed"}                              the public key
//   {"seed", "url", "agentKey"}           a session token, after checking who the agent is
//   {"seed", "session", "path", "bodies"} for each JSON text, the headers that sign it and its compact form

import { Buffer } from "node:buffer";
import { createPrivateKey, createPublicKey, randomBytes, sign, verify } from "node:crypto";
import { stdin, stdout } from "node:process";
import { text } from "node:stream/consumers";

import { blake3 } from "@noble/hashes/blake3.js";

/** The DER that comes before a raw Ed25519 key. */
const PKCS8 = "302e020100300506032b657004220420";
const SPKI = "302a300506032b6570032100";

/** @type {{seed: string, url?: string, agentKey: string, session?: string, path: string, bodies: string[]}} */
const command = JSON.parse(await text(stdin));
const key = createPrivateKey({ key: Buffer.from(PKCS8 + command.seed, "hex"), format: "der", type: "pkcs8" });
const publicKey = createPublicKey(key).export({ format: "der", type: "spki" }).toString("hex").slice(SPKI.length);

/** @param {string} message */
function signature(message) {
  return sign(null, Buffer.from(message), key).toString("hex");
}

/**
 * @param {string} url
 * @param {object} body
 */
async function post(url, body) {
  const headers = { "content-type": "application/json" };
  const response = await globalThis.fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  return /** @type {Record<string, string>} */ (await response.json());
}

/** @param {string} url */
async function connect(url) {
  const clientNonce = randomBytes(32).toString("hex");
  const { agentPublicKey, agentNonce, signatureC } = await post(`${url}/sekuire/hello`, { clientNonce });
  const agent = createPublicKey({ key: Buffer.from(SPKI + agentPublicKey, "hex"), format: "der", type: "spki" });
  const isSigned = verify(null, Buffer.from(clientNonce), agent, Buffer.from(signatureC, "hex"));
  if (!isSigned || agentPublicKey !== command.agentKey) throw new Error("this is another agent");
  const proof = { clientNonce, clientPublicKey: publicKey, signatureA: signature(agentNonce) };
  return (await post(`${url}/sekuire/auth`, proof)).sessionToken;
}

/**
 * @param {string} body
 * @param {number} position
 */
function signRequest(body, position) {
  const compact = JSON.stringify(JSON.parse(body));
  const timestamp = Date.now() + position;
  const hash = Buffer.from(blake3(Buffer.from(compact))).toString("hex");
  const headers = {
    "x-sekuire-session": command.session,
    "x-sekuire-timestamp": String(timestamp),
    "x-sekuire-signature": signature(["POST", command.path, timestamp, hash].join("\n")),
  };
  return { headers, compact };
}

async function run() {
  if (command.url) return connect(command.url);
  return command.session ? command.bodies.map(signRequest) : publicKey;
}

stdout.write(JSON.stringify(await run()));
