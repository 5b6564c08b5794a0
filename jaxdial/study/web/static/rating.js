// The screen on which the annotator rates a conversation.
import { recall, remember } from "./connection.js";
import { actHere, conversationScreen } from "./conversation.js";
import { $, bubble, choice, chooseOnEnter, element, onSubmit, setText } from "./dom.js";
import { answersIn, questionFields, restore } from "./questions.js";
import { state, study } from "./session.js";

const form = $("rate");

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
  const { id, messages, leaving } = state.conversation;
  setText("rate-heading", leaving ? "Before you go: how was it?" : "The conversation has ended. How was it?");
  $("abandon").hidden = !leaving;
  $("questions").replaceChildren(...questionFields(study.questions));
  $("pairs").replaceChildren(...messages.flatMap((message, position) => (message.mine ? [] : [pairAt(position)])));
  restore(form, recall(`rating ${id}`));
}

export const ratingScreens = { rate: conversationScreen(showRating) };

chooseOnEnter("rate");
onSubmit("rate", () => {
  const fields = new FormData(form);
  const { score, ...answers } = answersIn(form, study.questions);
  const marked = (mark) => [...state.conversation.messages.keys()].filter((n) => fields.get(`reply${n}`) === mark);
  actHere("rating", { score, good: marked("good"), bad: marked("bad"), answers });
});
$("abandon").onclick = () => actHere("abandon");
form.oninput = () => remember(`rating ${state.conversation.id}`, [...new FormData(form)]);
