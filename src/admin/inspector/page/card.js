/** @import {Card} from "./types.js" */
import { json } from "./code.js";
import { button, copyButton, element, fill, find } from "./dom.js";

const dialog = find("card", HTMLDialogElement);

/** @param {Card} card */
export function showCard(card) {
  const skills = card.skills.flatMap(({ id, description, inputModes }) => [
    element("dt", "", id),
    element("dd", "", description, element("span", "note", ` · takes ${inputModes.join(", ")}`)),
  ]);
  const title = element("h2", "", card.name, element("span", "note", ` ${card.version}`));
  const close = button("Close", "", () => dialog.close());
  fill(
    dialog,
    element("header", "", title, copyButton("Copy", JSON.stringify(card, null, 2)), close),
    element("div", "body", element("p", "", card.description), element("dl", "pairs", skills), json(card)),
  );
  dialog.showModal();
}

// Its children fill it, so only a click on the backdrop has the dialog as its target.
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
