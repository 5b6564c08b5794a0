// The study's questions as fields of a form, for every task.
import { choice, element } from "./dom.js";

export const SIDES = ["A", "B"];

const fieldName = (question, side) => `answer ${question.name} ${side}`;

// Each reply of a pair has a field of its own for a question that is about one reply.
const sidesOf = (question, replies) => (question.about_one_reply && replies > 1 ? SIDES : [""]);

function textField(question) {
  const { required, characters } = question;
  const box = element("textarea", { name: fieldName(question, ""), rows: 2, dir: "auto", required, maxLength: characters });
  const label = element("span", { dir: "auto" }, question.text, required ? "" : " (optional)");
  return element("label", { className: "question free-text" }, label, box);
}

function choiceField(question, side) {
  const options = question.options.map(({ value, label, key }) => {
    const option = choice(fieldName(question, side), JSON.stringify(value), label, { required: true });
    if (key) option.control.setAttribute("aria-keyshortcuts", key);
    return option;
  });
  const about = side ? [element("b", {}, `Reply ${side}: `)] : [];
  const legend = element("legend", {}, ...about, element("bdi", {}, question.text));
  return element("fieldset", { className: `question ${question.kind}` }, legend, element("div", { className: "choices" }, ...options));
}

export function questionFields(questions, replies = 1) {
  return questions.flatMap((question) =>
    question.kind === "text" ? [textField(question)] : sidesOf(question, replies).map((side) => choiceField(question, side)));
}

export function answersIn(form, questions, replies = 1) {
  const fields = new FormData(form);
  return Object.fromEntries(questions.map((question) => {
    const values = sidesOf(question, replies).map((side) => fields.get(fieldName(question, side)));
    const answers = question.kind === "text" ? values : values.map((value) => JSON.parse(value));
    return [question.name, answers.length > 1 ? answers : answers[0]];
  }));
}

// Fills in what `[...new FormData(form)]` held before the page was reloaded.
export function restore(form, fields) {
  for (const [name, value] of fields ?? []) if (form.elements[name]) form.elements[name].value = value;
}
