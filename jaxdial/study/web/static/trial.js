// The screen on which the annotator answers questions about one reply, or about two.
import { recall, remember, request } from "./connection.js";
import { $, chooseOnEnter, element, onSubmit, setText } from "./dom.js";
import { SIDES, answersIn, questionFields, restore } from "./questions.js";
import { act, state, study } from "./session.js";

const SPEAKERS = { system: "Instructions to the assistant", user: "User", assistant: "Assistant" };
const KEY_HINTS = { preference: "A, T (tie) or B", scale: "a number", "yes-no": "Y or N" };
const DRAFT = `trial draft ${location.pathname}${location.search}`;

const form = $("trial");
const pathOf = (verb) => `trials/${state.trial.id}/${verb}`;

// `html` is what the server made from Markdown.
function card(className, heading, html) {
  const content = html.trim()
    ? element("div", { className: "markdown", innerHTML: html })
    : element("p", { className: "empty" }, "This is empty.");
  return element("article", { className: `card ${className}` }, element("h3", {}, heading), content);
}

function showKeys(questions) {
  const kinds = questions.filter(({ options }) => options[0]?.key).map(({ kind }) => KEY_HINTS[kind]);
  const hint = `Keys: ${[...new Set(kinds)].join("; ")} to answer, then Enter.`;
  setText("trial-keys", kinds.length ? hint : "");
}

function showTrial(entering) {
  if (!entering) return;
  const { id, context, replies, questions } = state.trial;
  const isPair = replies.length > 1;
  form.classList.toggle("pair", isPair);
  setText("trial-heading", isPair ? "Compare the two replies" : "Rate the reply");
  $("context").replaceChildren(...context.map(({ role, html }) => card(role, SPEAKERS[role], html)));
  $("replies").replaceChildren(...replies.map((html, side) => card("reply", isPair ? `Reply ${SIDES[side]}` : "Reply", html)));
  $("trial-questions").replaceChildren(...questionFields(questions, replies.length));
  showKeys(questions);
  const draft = recall(DRAFT);
  if (draft?.id === id) restore(form, draft.fields);
}

export const trialScreens = {
  trial: {
    show: showTrial,
    key: () => state.trial.id,
    stay: () => request(pathOf("stay"), {}),
  },
};

// A key answers the question that has the focus, or else the first open one, and moves on.
function answerByKey(event) {
  const isTyping = event.target.matches("textarea") || event.ctrlKey || event.metaKey || event.altKey;
  if (form.hidden || isTyping || event.repeat) return;
  const fields = [...form.querySelectorAll("fieldset")];
  const hasKey = (input) => input.getAttribute("aria-keyshortcuts") === event.key.toUpperCase();
  const optionIn = (field) => field && [...field.elements].find(hasKey);
  const current = event.target.closest("fieldset") ?? fields.find((field) => field.matches(":invalid"));
  const option = optionIn(current ?? fields.findLast(optionIn));
  if (!option) return;
  event.preventDefault();
  option.click();
  (form.querySelector("input:invalid, textarea:invalid") ?? $("trial-submit")).focus();
}

document.addEventListener("keydown", answerByKey);
chooseOnEnter("trial");
onSubmit("trial", () => {
  const { questions, replies } = state.trial;
  act(pathOf("answers"), { answers: answersIn(form, questions, replies.length) });
});
form.oninput = () => remember(DRAFT, { id: state.trial.id, fields: [...new FormData(form)] });
$("trial-stop").onclick = () => act(pathOf("leave"));
$("trial-instructions").textContent = study.instructions;
