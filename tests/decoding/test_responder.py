"""The search's promises, on the really trained model."""

import subprocess
import sys

import numpy as np
import pytest

import jaxdial
from jaxdial import Beam, Greedy, IterativeBeam
from jaxdial.conversation.text import END, NEVER_IN_A_REPLY, START
from jaxdial.models.batching import pad
from jaxdial.models.lstm.text import encode_context
from jaxdial.search import search

STRATEGIES = [Greedy(), Beam(), IterativeBeam()]
PERSONAS = [["i have two dogs."], [], ["i am a nurse.", "i like jazz."], []]
HISTORIES = [
    ["hi! what do you do for fun?"],
    [""],
    ["hello", "hi , how are you ?", "tired. " * 30 + "what is your job?"],
    ["<end> <pad> zyzzyva 🙂"],
]


@pytest.fixture(scope="module")
def bot():
    return jaxdial.load()


def assert_alike(reply, other):
    assert [c.text for c in reply.candidates] == [c.text for c in other.candidates]
    log_probs = [[c.log_prob for c in r.candidates] for r in (reply, other)]
    np.testing.assert_allclose(*log_probs, atol=1e-3)


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda strategy: strategy.name)
def test_a_context_decodes_alike_alone_and_padded_in_any_batch(bot, strategy):
    forward = bot.reply_batch(HISTORIES, personas=PERSONAS, strategy=strategy, batch_size=4)
    backward = bot.reply_batch(
        HISTORIES[:0:-1], personas=PERSONAS[:0:-1], strategy=strategy, batch_size=4
    )
    for index, (history, persona) in enumerate(zip(HISTORIES, PERSONAS, strict=True)):
        alone = bot.reply(history, persona=persona, strategy=strategy)
        assert alone.text
        assert_alike(alone, forward[index])
        if index:
            assert_alike(alone, backward[-index])


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda strategy: strategy.name)
def test_each_log_prob_is_the_teacher_forced_one(bot, strategy):
    reply = bot.reply(HISTORIES[0], persona=PERSONAS[0], strategy=strategy)
    assert reply.text == reply.candidates[0].text
    assert len({c.text for c in reply.candidates}) == (1 if strategy == Greedy() else 15)
    for candidate in reply.candidates:
        forced = bot.log_prob(candidate.text, HISTORIES[0], persona=PERSONAS[0])
        assert candidate.log_prob == pytest.approx(forced, abs=1e-3)
        assert not candidate.truncated


def test_width_one_without_constraints_is_greedy(bot):
    narrow = Beam(beam_size=1, length_penalty=0, no_repeat_ngram_size=0, min_length=0)
    for history in HISTORIES[:2]:
        assert_alike(bot.reply(history, strategy=narrow), bot.reply(history, strategy=Greedy()))


def test_no_control_token_stands_inside_a_reply_so_ended_ones_are_not_extended(bot):
    reply = bot.reply(HISTORIES[3])
    ids = bot._decoder.model.vocabulary.ids
    used = {ids[word] for candidate in reply.candidates for word in candidate.text.split()}
    assert used
    assert used.isdisjoint({END, *NEVER_IN_A_REPLY})


def test_a_fully_blocked_search_returns_nothing(bot):
    network, vocabulary = bot._decoder.stepper, bot._decoder.model.vocabulary
    allowed = {END, *vocabulary.encode("hi there")}
    banned = [token for token in range(len(vocabulary)) if token not in allowed]
    context = pad([encode_context(vocabulary, ["hi"], [], 32)], 1, 32)
    strategy = Beam(no_repeat_ngram_size=1, min_length=3)
    result = search(network, context, strategy, bos=START, eos=END, banned=banned)
    assert not result.valid.any()
    assert (result.tokens == END).all()


def test_a_very_long_message_is_answered_by_its_end(bot):
    ending = "what do you do for fun? " * 30
    assert_alike(bot.reply("blah " * 200_000 + ending), bot.reply(ending))


def test_a_reply_cut_off_says_so(bot):
    (candidate,) = bot.reply("how are you?", strategy=Greedy(max_length=2)).candidates
    assert candidate.truncated
    assert candidate.log_prob == pytest.approx(
        bot.log_prob(candidate.text, "how are you?"), abs=1e-3
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda bot: bot.reply([{"role": "user"}]),
        lambda bot: bot.reply("hi", strategy="beam"),
        lambda bot: bot.reply({"role": "user", "content": "hi"}),
        lambda bot: bot.reply(5),
        lambda bot: bot.reply_batch("hi"),
        lambda bot: jaxdial.load(precision="int4"),
        lambda bot: bot.reply_batch([["hi"]], personas=[]),
        lambda bot: bot.reply_batch([["hi"]], batch_size=0),
        lambda bot: bot.log_prob("hi " * 9000, "hi"),
    ],
)
def test_wrong_arguments_are_refused(bot, call):
    with pytest.raises(jaxdial.JaxdialError):
        call(bot)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_reduced_precision_stays_close(bot, precision):
    reply = jaxdial.load(precision=precision).reply(HISTORIES[0], strategy=Greedy())
    (candidate,) = reply.candidates
    assert 1e-5 < abs(candidate.log_prob - bot.log_prob(reply.text, HISTORIES[0])) < 0.3


def test_an_empty_batch(bot):
    assert bot.reply_batch([]) == []


def test_importing_the_package_and_its_commands_does_not_import_jax():
    code = "import sys, jaxdial, jaxdial.cli; jaxdial.Beam(); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
