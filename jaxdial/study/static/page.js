// Shows the state that the server sends. All text goes in through textContent, never as markup.
import { identify, link, pause, recall, remember, request } from "./connection.js";

const $ = (id) => document.getElementById(id);
const study = await request("study");
identify(study.id_parameters);
let state = {};
let acting = false;
let actions = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function bubble(tag, message) {
  const speaker = element("span", { className: "unseen" }, message.mine ? "You: " : "Partner: ");
  return element(tag, { className: message.mine ? "bubble mine" : "bubble" }, speaker, message.text);
}

function choice(name, value, label, properties) {
  const input = element("input", { type: "radio", name, value, ...properties });
  return element("label", { className: "choice" }, input, label);
}

function showReady() {
  $("ready-heading").textContent = state.can_start ? "Ready when you are" : "There are no more conversations";
  $("notice").textContent = state.notice;
  $("start").hidden = !state.can_start;
  $("finish").hidden = !state.can_finish;
}

function showChat(entering) {
  const { id, persona, messages, min_exchanges, your_turn, can_rate, failed } = state.conversation;
  if (entering) {
    $("persona").replaceChildren(...persona.map((line) => element("li", {}, line)));
    $("messages").replaceChildren();
    // A draft that the server got just before a reload is not offered again.
    const draft = recall(`draft ${id}`);
    const sent = draft && messages.slice(draft.position).some((message) => message.mine);
    $("draft").value = draft && !sent ? draft.text : "";
  }
  $("messages").append(...messages.slice($("messages").children.length).map((m) => bubble("li", m)));
  const exchanges = Math.min(Math.floor(messages.length / 2), min_exchanges);
  Object.assign($("bar"), { max: min_exchanges, value: exchanges });
  $("exchanges").textContent = `${exchanges} of ${min_exchanges} exchanges`;
  $("draft").placeholder = your_turn ? "Your message" : "Wait for your partner";
  $("typing").hidden = your_turn || failed;
  $("failed").hidden = !failed;
  $("send").disabled = !your_turn;
  $("end").hidden = !can_rate;
  $("leave").hidden = can_rate;
  $("scroller").scrollTop = $("scroller").scrollHeight;
}

function showRating(entering) {
  if (!entering) return;
  const { id, messages } = state.conversation;
  const [low, high] = study.scale;
  const labels = { [low]: ` (${study.scale_labels[0]})`, [high]: ` (${study.scale_labels[1]})` };
  const scores = Array.from({ length: high - low + 1 }, (_, step) => low + step);
  $("scores").replaceChildren(...scores.map((n) => choice("score", n, n + (labels[n] ?? ""), { required: true })));
  $("pairs").replaceChildren(...messages.flatMap((reply, position) => {
    if (reply.mine) return [];
    const marks = ["good", "neither", "bad"].map((m) => choice(`reply${position}`, m, m, { checked: m === "neither" }));
    const pair = messages.slice(Math.max(position - 1, 0), position + 1).map((m) => bubble("p", m));
    const legend = element("legend", {}, `Reply ${Math.floor(position / 2) + 1}`);
    return [element("fieldset", {}, legend, ...pair, element("div", { className: "choices" }, ...marks))];
  }));
  for (const [name, value] of recall(`rating ${id}`) ?? []) $("rate").elements[name].value = value;
}

function showDone() {
  $("code").textContent = state.completion_code;
  $("completion").hidden = !state.completion_code;
  Object.assign($("return"), { href: state.redirect_url, hidden: !state.redirect_url });
}

function show(next) {
  const entering = next.phase !== state.phase || next.conversation?.id !== state.conversation?.id;
  state = next;
  for (const part of document.querySelectorAll("main > *")) part.hidden = part.id !== state.phase;
  const needed = state.rated < study.min_conversations ? ` of ${study.min_conversations}` : "";
  $("rated").textContent = state.phase === "consent" ? "" : `${state.rated}${needed} rated`;
  ({ ready: showReady, chat: showChat, rate: showRating, done: showDone })[state.phase]?.(entering);
  if (entering) (state.phase === "chat" ? $("draft") : $(state.phase).querySelector("h2")).focus();
}

function showError(message) {
  Object.assign($("error"), { textContent: message ?? "", hidden: !message });
  if (message) $("error").scrollIntoView({ block: "nearest" });
}

// Resolves to whether the server accepted it. A second click while one is under way is dropped.
async function act(path, body = {}) {
  if (acting) return false;
  acting = true;
  const answer = await request(path, body);
  acting = false;
  actions += 1;
  showError(answer.error);
  if (!answer.error) show(answer);
  return !answer.error;
}

const actHere = (verb, body) => act(`conversations/${state.conversation.id}/${verb}`, body);

async function follow() {
  for (;;) {
    const before = actions;
    const answer = await request(`state?known=${state.version ?? ""}`);
    if (answer.error) {
      showError(answer.error);
      await pause(5000);
    } else if (before === actions && answer.version !== state.version) {
      show(answer); // one from before an action may be older than what that brought
    }
  }
}

function onSubmit(id, handler) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

onSubmit("consent", () => act("join", { consent: true, link }));
onSubmit("compose", async () => {
  const text = $("draft").value;
  if (!text.trim() || !state.conversation.your_turn) return;
  const accepted = await actHere("messages", { position: state.conversation.messages.length, text });
  if (accepted && $("draft").value.startsWith(text)) $("draft").value = $("draft").value.slice(text.length);
  $("draft").focus();
});
onSubmit("rate", () => {
  const form = new FormData($("rate"));
  const marked = (mark) => [...state.conversation.messages.keys()].filter((n) => form.get(`reply${n}`) === mark);
  actHere("rating", { score: Number(form.get("score")), good: marked("good"), bad: marked("bad") });
});
$("draft").oninput = () => {
  const { id, messages } = state.conversation;
  remember(`draft ${id}`, { position: messages.length, text: $("draft").value });
};
$("rate").onchange = () => remember(`rating ${state.conversation.id}`, [...new FormData($("rate"))]);
$("start").onclick = () => act("start");
$("end").onclick = () => actHere("end");
$("retry").onclick = () => actHere("retry").then(() => $("draft").focus());
$("leave").onclick = () => confirm("Leave this conversation? It will not count.") && actHere("leave");
$("finish").onclick = async () => {
  if ((await act("finish")) && state.redirect_url) location.assign(state.redirect_url);
};

document.title = $("title").textContent = study.title;
$("instructions").textContent = study.instructions;
$("consent-text").textContent = study.consent;
$("question").textContent = study.question;
follow();
