"""Continuing a reply whose beginning is given."""

import pytest

import jaxdial
from jaxdial import Beam, Greedy, JaxdialError, Responder
from jaxdial.conversation.dialogues import Context
from jaxdial.decoding.prefills import Prefill
from jaxdial.models.batching import Pair
from jaxdial.models.loading import open_model
from tests.decoding.test_own_models import RNN, Letters
from tests.models.transformers.tiny import TEMPLATE, write_model, write_sentencepiece

USER = {"role": "user", "content": "a b"}
SPACED = "{% for m in messages %}{{ ' ' + m.content + '.' }}{% endfor %}"
SHORT = Beam(3, 4, min_length=0, max_length=6)


def begun(text):
    return [USER, {"role": "assistant", "content": text}]


@pytest.fixture(scope="module")
def own():
    return Responder.from_model(RNN, Letters(), bos=1, eos=0, max_context=8)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return jaxdial.load(write_model(tmp_path_factory.mktemp("llama")))


@pytest.mark.parametrize("kind", ["own", "lstm", "chat_model"])
def test_log_probs_are_the_whole_replies_less_that_of_the_prefill(kind, request, tiny_model):
    bot = jaxdial.load(tiny_model) if kind == "lstm" else request.getfixturevalue(kind)
    prefill = "i have" if kind == "lstm" else "c d"
    found = bot.reply(begun(prefill), strategy=SHORT).candidates
    assert len(found) > 1
    given = bot.tokenize(prefill)
    (prompt,) = bot.decoder.encode([Context(["a b"], [])], SHORT)
    for one in found:
        assert bot.tokenize(one.text) == [*given, *one.tokens]
        replies = [given, *([*given, *one.tokens, end] for end in bot.tokenizer.eos)]
        of_prefill, *whole = bot.decoder.score([Pair(prompt, reply) for reply in replies])
        assert pytest.approx(of_prefill + one.log_prob, abs=1e-3) in whole


def test_every_road_gives_the_same_and_each_conversation_has_its_own(own):
    def texts(reply):
        return [one.text for one in reply.candidates]

    alone = [texts(own.reply("a b", strategy=SHORT, prefill=text)) for text in ("c d ", "", "g")]
    together = own.reply_batch([begun("c d"), [USER], begun("g")], strategy=SHORT)
    assert [*map(texts, together)] == alone
    decoded = jaxdial.decode(begun("c d"), model=own, strategy=SHORT)
    assert texts(decoded.replies["beam"]) == alone[0]
    assert "prefill='c d'" in decoded["signature"]


def test_a_stop_string_in_the_prefill_does_not_count(own):
    assert own.reply(begun("c d"), strategy=Beam(3, 4, max_length=6, stop="c")).text[:3] == "c d"


def test_the_flag(cli, tiny_model):
    flags = "--strategy", "beam:beam_size=3,n_best=4,max_length=6", "--prefill", "Zyzzyva, I"
    assert ": zyzzyva , i " in cli("decode", "--model", tiny_model, *flags, "hi").out


@pytest.mark.parametrize(("template", "first"), [(TEMPLATE, "hi"), (SPACED, "▁hi")], ids=["", "sp"])
def test_a_sentencepiece_prefill_is_spaced_as_its_template_has_it(tmp_path, template, first):
    write_model(tmp_path, tensors={"embed_tokens": (400, 16)}, vocab_size=400)
    tokenizer = write_sentencepiece(tmp_path, template)
    model = open_model(tmp_path)
    prefill = Prefill.of(model, "hi")
    assert prefill.read == [tokenizer.token_to_id(first)]
    assert prefill.continuation(model, [tokenizer.token_to_id("▁there")]) == " there"


@pytest.mark.parametrize(
    ("history", "prefill", "message"),
    [
        (begun("c"), "d", "is a prefill already"),
        ([USER], 3, "must be a string"),
        ([USER], "c" * 10_000, "The prefill has 10,000 tokens"),
        ([USER, {"role": "assistant", "tool_calls": [{}]}], "", "Only text can be continued"),
    ],
    ids=["two", "no text", "too long", "a tool call"],
)
def test_what_cannot_be_continued_is_refused(chat_model, history, prefill, message):
    with pytest.raises(JaxdialError, match=message):
        chat_model.reply(history, strategy=Greedy(), prefill=prefill)
