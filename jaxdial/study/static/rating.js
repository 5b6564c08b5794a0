// The screen on which the annotator rates a conversation.
import { recall, remember } from "./connection.js";
import { actHere, conversationScreen } from "./conversation.js";
import { $, bubble, choice, chooseOnEnter, element, onSubmit, setText } from "./dom.js";
import { state, study } from "./session.js";

const form = $("rate");

function scoreChoices() {
  const [low, high] = study.scale;
  const labels = { [low]: ` (${study.scale_labels[0]})`, [high]: ` (${study.scale_labels[1]})` };
  const scores = Array.from({ length: high - low + 1 }, (_, step) => low + step);
  return scores.map((score) => choice("score", score, score + (labels[score] ?? ""), { required: true }));
}

// A reply with the message that it answers, and its marks.
function pairAt(position) {
  const pair = state.conversation.messages.slice(Math.max(position - 1, 0), position + 1);
  const marks = ["good", "neither", "bad"].map((mark) => choice(`reply${position}`, mark, mark, { checked: mark === "neither" }));
  const legend = element("legend", {}, `Reply ${Math.floor(position / 2) + 1}`);
  const bubbles = pair.map((message) => bubble("div", message));
  return element("fieldset", {}, legend, ...bubbles, element("div", { className: "choices" }, ...marks));
}

function showRating(entering) {
  setText("ending", state.notice);
  if (!entering) return;
  const { id, messages } = state.conversation;
  $("scores").replaceChildren(...scoreChoices());
  $("pairs").replaceChildren(...messages.flatMap((message, position) => (message.mine ? [] : [pairAt(position)])));
  for (const [name, value] of recall(`rating ${id}`) ?? []) form.elements[name].value = value;
}

export const ratingScreens = { rate: conversationScreen(showRating) };

chooseOnEnter("rate");
onSubmit("rate", () => {
  const answers = new FormData(form);
  const marked = (mark) => [...state.conversation.messages.keys()].filter((n) => answers.get(`reply${n}`) === mark);
  actHere("rating", { score: Number(answers.get("score")), good: marked("good"), bad: marked("bad") });
});
form.onchange = () => remember(`rating ${state.conversation.id}`, [...new FormData(form)]);
$("question").textContent = study.question;
