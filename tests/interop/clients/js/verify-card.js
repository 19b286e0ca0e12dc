// Prints, for each card in a JSON list, whether the SDK accepts its signature under the key at its `jku`.

import console from "node:console";
import { stdin, stdout } from "node:process";
import { text } from "node:stream/consumers";

import { verifyAgentCardSignature } from "@a2a-js/sdk";

// The SDK explains each refusal on standard output.
globalThis.console.debug = console.error;

const verify = verifyAgentCardSignature(async (kid, jku) => {
  const response = await globalThis.fetch(String(jku));
  const { keys } = /** @type {{keys: {kid: string}[]}} */ (await response.json());
  return keys.filter((key) => key.kid === kid)[0];
});

/** @type {import("@a2a-js/sdk").AgentCard[]} */
const cards = JSON.parse(await text(stdin));
const results = await Promise.allSettled(cards.map((card) => verify(card)));
stdout.write(JSON.stringify(results.map(({ status }) => status === "fulfilled")));
