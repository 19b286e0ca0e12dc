/** @import {Detail, Status, Summary} from "./types.js" */
import * as api from "./api.js";
import { showCard } from "./card.js";
import { awaitedCall, offerChoices, showAnswer, startChat } from "./chat.js";
import { showDetail, showNothing } from "./detail.js";
import { clock, element, find, refill, toast } from "./dom.js";
import { showList } from "./list.js";

/** In milliseconds. A busy stream is drawn no more often than the first. */
const DRAW_INTERVAL = 120;
const STATUS_INTERVAL = 1000;

/** @type {Status | null} */
let status = null;
/** @type {Summary[]} */
let calls = [];
/** @type {Detail | null} */
let detail = null;
/** @type {number | null} While this is null, the page follows the newest task. */
let chosen = null;

const pause = (/** @type {number} */ milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A client's polling should not take the page away from its task. */
const newest = () => calls.find((call) => call.skill !== null || call.state === "refused") ?? calls[0];

const selected = () => calls.find((call) => call.id === chosen) ?? newest();

/** @param {number | null} id */
function select(id) {
  chosen = id;
  draw();
}

/** @param {number} id */
function sendAgain(id) {
  api.sendAgain(id).then(
    () => select(null),
    (error) => toast(api.explain(error)),
  );
}

/** @param {Summary} call */
async function load(call) {
  const { id, at, revision } = detail?.summary ?? {};
  const isCurrent = id === call.id && at === call.at && revision === call.revision;
  return isCurrent && call.state !== "working" ? detail : api.detail(call.id).catch(() => null);
}

let drawing = Promise.resolve();

/** One at a time, so that a slow reply cannot overwrite a later one. */
function draw() {
  drawing = drawing.then(drawNow).catch(reportError);
  return drawing;
}

async function drawNow() {
  const call = selected();
  find("follow", HTMLElement).hidden = call === undefined || call.id !== chosen;
  showList(calls, call?.id ?? null, select);
  if (call && status) {
    detail = await load(call);
    if (detail) showDetail(detail, status, () => sendAgain(call.id));
  } else {
    showNothing(status);
  }
  const awaited = awaitedCall();
  if (awaited === undefined || calls.every(({ id }) => id < awaited)) return;
  const answer = detail?.summary.id === awaited ? detail : await api.detail(awaited).catch(() => null);
  if (awaited === awaitedCall()) showAnswer(answer);
}

/** @type {(title: string | null, text?: string) => void} */
function showBanner(title, text) {
  const banner = find("banner", HTMLElement);
  banner.hidden = title === null;
  refill(banner, [title, text], () => [element("b", "", title), text && element("pre", "code", text)]);
}

/** @param {Status} status */
function showStatus({ card, sidecar, agent, settings, mistakes }) {
  document.title = `${card.name} · a2a-sidecar inspector`;
  refill(find("name", HTMLElement), card.name, () => card.name);
  refill(find("loaded", HTMLElement), settings, () => `settings loaded ${clock(settings / 1000)}`);
  refill(find("route", HTMLElement), [sidecar, agent], () => {
    const problem = agent?.problem && element("span", "bad", `The agent is down: ${agent.problem}`);
    const rest = agent ? ["→", element("span", `dot ${problem ? "bad" : "good"}`), element("code", "", agent.url)] : [];
    return [element("code", "", sidecar), ...rest, problem];
  });
  showBanner(mistakes && "The changed settings are refused, so the old ones stay.", mistakes ?? "");
}

async function followStatus() {
  for (;;) {
    try {
      status = await api.status();
      showStatus(status);
      offerChoices(status);
      await draw();
    } catch (error) {
      showBanner(api.explain(error));
    }
    // Each look checks the agent's health, which nobody needs while the tab is hidden.
    do await pause(STATUS_INTERVAL);
    while (document.hidden);
  }
}

async function followCalls() {
  /** @type {number | null} */
  let revision = null;
  for (;;) {
    try {
      ({ revision, calls } = await api.calls(revision));
      await draw();
      await pause(DRAW_INTERVAL);
    } catch {
      revision = null;
      showAnswer(null);
      await pause(STATUS_INTERVAL);
    }
  }
}

find("follow", HTMLElement).addEventListener("click", () => select(null));
find("filter", HTMLElement).addEventListener("input", draw);
find("show-card", HTMLElement).addEventListener("click", () => status && showCard(status.card));
find("clear", HTMLElement).addEventListener("click", () => {
  showAnswer(null);
  api.clear().catch((error) => toast(api.explain(error)));
});
startChat(select);
followStatus();
followCalls();
