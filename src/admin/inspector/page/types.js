/**
 * What the API gives. Times named `at`, `duration` or `…Ended` are milliseconds since the call arrived.
 *
 * @typedef {{text: string, size: number, cut: boolean, exact: boolean}} Excerpt
 * @typedef {[name: string, value: string][]} Pairs
 * @typedef {{method: string, url: string, headers: Pairs, body: Excerpt | null}} HttpRequest
 *
 * @typedef {HttpRequest & {kind: "sent", at: number, step: number, saved: Excerpt | null}} Sent
 * @typedef {{kind: "replied", at: number, step: number, status: number, headers: Pairs}} Replied
 * @typedef {{kind: "frame", at: number, step: number, event: string | null, closed: boolean,
 *   body: Excerpt, rules: number[]}} Frame
 * @typedef {{kind: "output", at: number, body: Excerpt}} Output
 * @typedef {{kind: "gap", count: number}} Gap
 * @typedef {{name: string, rules: Pairs[], hits: number[]}} Step
 *
 * @typedef {object} Summary
 * @property {number} id
 * @property {number} revision
 * @property {number} at  Since 1970.
 * @property {string} title
 * @property {string} state  A task's state, or `refused` or `answered` for a call that ran none.
 * @property {string | null} code
 * @property {string | null} skill
 * @property {string | null} protocol
 * @property {number | null} duration
 * @property {number | null} againOf
 *
 * @typedef {object} Detail
 * @property {Summary} summary
 * @property {number} settings  Which settings it met, as in `Status`.
 * @property {string | null} caller
 * @property {string | null} taskId
 * @property {string | null} contextId
 * @property {string | null} whyNotAgain
 * @property {HttpRequest} request
 * @property {[name: string, value: Excerpt][]} variables
 * @property {Step[]} steps
 * @property {(Sent | Replied | Frame | Gap)[]} traffic
 * @property {{at: number, status: number, headers: Pairs} | null} reply
 * @property {(Output | Gap)[]} output
 * @property {Excerpt} said  The answer so far, the question, or the reason for a failure.
 * @property {number | null} turnEnded
 * @property {number | null} replyEnded
 * @property {boolean} hungUp
 * @property {number} age
 *
 * @typedef {{id: string, description: string, inputModes: string[]}} CardSkill
 * @typedef {{name: string, description: string, version: string, skills: CardSkill[]}} Card
 *
 * @typedef {object} Status
 * @property {string} sidecar
 * @property {boolean} asksForCredentials
 * @property {number} settings  When they were loaded, in microseconds since 1970.
 * @property {string | null} mistakes
 * @property {Card} card
 * @property {string[]} skills
 * @property {Pairs} protocols  Names and titles.
 * @property {{url: string, problem: string | null}} [agent]
 */

export {};
