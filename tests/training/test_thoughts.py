"""The text that a chat model learns and scores: thoughts, system messages and white space."""

import json

import numpy as np
import pytest

from jaxdial.conversation.dialogues import Context
from jaxdial.dialogues import read_dialogues
from jaxdial.dialogues.dialogue_files import Splits
from jaxdial.models.loading import open_model
from jaxdial.training.pretrained.learner import PretrainedLearner
from jaxdial.training.settings import FULL
from tests.models.transformers.tiny import TEMPLATE, write_model
from tests.training.helpers import lessons

CONTENT, OPENING = "{{ m.content }}", "<|turn|>a:{% endif"
ANSWER = "{{ m.content.split('</think>')[-1].lstrip() }}"
BLOCK = "<think>\n{{ m.reasoning_content }}\n</think>\n\n"
# As Qwen3's: the last reply shows its thoughts, and with the switch off the prompt has empty ones.
SWITCHED = TEMPLATE.replace(
    CONTENT, "{% if loop.last and m.role == 'assistant' %}" + BLOCK + "{% endif %}" + ANSWER
).replace(OPENING, "<|turn|>a:{{ '' if enable_thinking else '<think>\n\n</think>\n\n' }}{% endif")
# As DeepSeek-R1's: no reply shows its thoughts, and the prompt opens them.
OPENED = TEMPLATE.replace(CONTENT, ANSWER).replace(OPENING, "<|turn|>a:<think>\n{% endif")
EMPTY, THOUGHT = "<think>\n\n</think>\n\n", "<think>\nhm\n</think>\n\n"
MENTION = "It ends at `</think>`."
PLAIN, INLINE = {"content": "42"}, {"content": "<think>hm</think>42"}
KEYED = {"content": "42", "reasoning_content": "hm"}


def learnt(folder, template, messages, **settings):
    """The prompt of the last reply, and the text that is learnt after it."""
    model = open_model(write_model(folder, template))
    (path := folder / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    splits = Splits(*[read_dialogues(path)] * 2)
    learner = PretrainedLearner(model, str(folder), splits, FULL.changed(settings))
    found = lessons(next(learner.batches(np.random.default_rng(0), 0)).arrays)
    found.sort(key=lambda lesson: len(lesson[0]))
    return model.decode(found[0][0]), model.decode([target for _, target in found])


@pytest.mark.parametrize(
    ("template", "reply", "thinking", "given", "expected"),
    [
        (SWITCHED, INLINE, None, "", THOUGHT + "42"),
        (SWITCHED, KEYED, None, "", THOUGHT + "42"),
        (SWITCHED, KEYED, False, EMPTY, "42"),
        (SWITCHED, PLAIN, None, EMPTY, "42"),
        (SWITCHED, PLAIN, True, "", EMPTY + "42"),
        (SWITCHED, {"content": MENTION}, None, EMPTY, MENTION),
        (OPENED, PLAIN, None, "<think>\n", "\n</think>\n\n42"),
        (OPENED, KEYED, None, "<think>\n", "hm\n</think>\n\n42"),
        (OPENED, INLINE, False, "<think>\n", "\n</think>\n\n42"),
        (TEMPLATE, KEYED, None, "", THOUGHT + "42"),
        (TEMPLATE, PLAIN, True, "", "42"),
        (TEMPLATE, {"content": "    y = 2\n    z"}, None, "", "    y = 2\n    z"),
    ],
)
def test_a_reply_is_learnt_with_one_block_of_thoughts_that_closes(
    tmp_path, template, reply, thinking, given, expected
):
    messages = [{"role": "user", "content": "q"}, {"role": "assistant", **reply}]
    found = learnt(tmp_path, template, messages, thinking=thinking)
    assert found == (f"<|turn|>u:q<|end|><|turn|>a:{given}", f"{expected}<|end|>")


@pytest.mark.parametrize(
    ("template", "reply", "expected"),
    [
        (OPENED, "42", "<think>\n\n</think>\n\n42"),
        (OPENED, "<think>hm</think>42", THOUGHT + "42"),
        (SWITCHED, "<think>hm</think>42", THOUGHT + "42"),
        (TEMPLATE, "<think>hm</think>42", "<think>hm</think>42"),
    ],
)
def test_a_reply_is_scored_so_too(tmp_path, template, reply, expected):
    model = open_model(write_model(tmp_path, template))
    pair = model.pair(Context(["q"], []), reply)
    assert model.decode(pair.context + pair.reply).endswith(f"a:{expected}<|end|>")


EACH = "{% for m in messages %}"
REFUSING = "{% if m.role == 'system' and not loop.first %}{{ raise_exception('no') }}{% endif %}"
TO_THE_TOP = "{% for m in messages if m.role == 'system' %}s:"
TO_THE_TOP += "{{ m.content }}|{% endfor %}{% for m in messages if m.role != 'system' %}"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (TEMPLATE, "s:En|u:a|a:b|s:Fr|u:c|a:"),
        (TEMPLATE.replace(EACH, EACH + REFUSING), "s:En|u:a|a:b|u:Fr\n\nc|a:"),
        (TEMPLATE.replace(EACH, TO_THE_TOP), "s:En|u:a|a:b|u:Fr\n\nc|a:"),
    ],
)
def test_a_late_system_message_stays_in_its_place(tmp_path, template, expected):
    roles = ["system", "user", "assistant"] * 2
    texts = ["En", "a", "b", "Fr", "c", "d"]
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    messages[2]["weight"] = 0
    prompt, _ = learnt(tmp_path, template, messages)
    assert prompt.replace("<|turn|>", "").replace("<|end|>", "|") == expected
