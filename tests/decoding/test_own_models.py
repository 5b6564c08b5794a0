"""A user's model and tokenizer as a `Responder`."""

import re
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import jaxdial
from jaxdial import Beam, JaxdialError, Responder
from jaxdial.conversation.dialogues import Context
from tests.models.transformers.tiny import write_model

WORDS = ["</s>", "<s>", "?", *"abcdefg"]
SHORT = Beam(3, 4, max_length=6)


class Rnn(NamedTuple):
    embedding: Any

    def start(self, context, max_length):
        memory = jnp.where(context[:, None] >= 0, self.embedding[context], 0).sum(axis=0)
        return memory, jnp.zeros_like(memory)

    def step(self, memory, state, token, position):
        state = jnp.tanh(0.3 * memory + jnp.roll(state, 1) - self.embedding[token])
        return self.embedding @ state, state


RNN = Rnn(np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype("f"))


class Letters:
    def encode(self, text):
        return [WORDS.index(word) if word in WORDS else 2 for word in text.split()]

    def decode(self, ids):
        return " ".join(WORDS[token] for token in ids)


@pytest.fixture(scope="module")
def bot():
    return Responder.from_model(RNN, Letters(), bos=1, eos=0, max_context=8)


def assert_scored_alike(bot, history):
    candidates = bot.reply(history, strategy=SHORT).candidates
    assert len(candidates) > 1
    scored = bot.log_prob([candidate.text for candidate in candidates], history)
    assert scored == pytest.approx([candidate.log_prob for candidate in candidates], abs=1e-3)
    return candidates


def test_it_replies_scores_and_stops_as_any_model(bot):
    texts = [candidate.text for candidate in assert_scored_alike(bot, "a b")]
    assert texts != [candidate.text for candidate in assert_scored_alike(bot, "g g f")]
    assert "<s>" not in "".join(texts)
    word = texts[0].split()[0]
    found = bot.reply("a b", strategy=Beam(3, 4, max_length=6, banned_words=word)).candidates
    assert found
    assert not any(word in candidate.text for candidate in found)


def test_what_does_not_fit_is_marked_or_refused(bot):
    assert bot.reply(["a b c d", "e f g", "a b"], strategy=SHORT).dropped_turns == 2
    with pytest.raises(JaxdialError, match="does not fit"):
        bot.reply("a " * 30, strategy=SHORT)


def test_a_hugging_face_tokenizer_opens_the_prompt_and_no_reply():
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])

    def prompt(messages):
        return f"{messages[-1]['content']} ?"

    bot = Responder.from_model(RNN, tokenizer, bos=1, eos=0, max_context=8, prompt=prompt)
    assert_scored_alike(bot, "a b")
    assert bot.tokenize("a") == [3]
    assert bot.decoder.encode([Context(["a"], [])], SHORT) == [[1, 3, 2]]


class Wrapped(NamedTuple):
    inner: Any

    def start(self, context, max_length):
        return self.inner.start(context, max_length)

    def step(self, memory, state, token, position):
        return self.inner.step(memory, state, token, position)


def test_a_loaded_model_offers_its_steps_its_prompts_and_its_defaults(tmp_path):
    loaded = jaxdial.load(write_model(tmp_path))
    wrapped = Responder.from_model(Wrapped(loaded.model), loaded.tokenizer)
    ours, theirs = (one.reply("hi", persona="me").chosen for one in (loaded, wrapped))
    assert (ours.tokens, ours.log_prob) == (theirs.tokens, pytest.approx(theirs.log_prob, abs=1e-3))
    assert wrapped.log_prob("ok", "hi") == pytest.approx(loaded.log_prob("ok", "hi"), abs=1e-3)


def test_other_weights_or_other_code_have_another_signature():
    class Louder(Rnn):
        def step(self, *arguments):
            logits, state = super().step(*arguments)
            return 2 * logits, state

    networks = [RNN, Rnn(RNN.embedding.copy()), Rnn(RNN.embedding + 1), Louder(RNN.embedding)]
    bots = [Responder.from_model(one, Letters(), bos=1, eos=0) for one in networks]
    signatures = [bot.decoder.signature([SHORT]) for bot in bots]
    assert signatures[0] == signatures[1]
    assert len(set(signatures)) == 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": "gpt2"}, "methods start and step"),
        ({"model": Rnn("weights")}, "pytree of arrays"),
        ({"tokenizer": str.split}, "encode and decode"),
        ({"eos": None}, "Pass bos"),
        ({"eos": 10}, "outside the model's 10 tokens"),
        ({"banned": [0]}, "none may be banned"),
        ({"max_context": 0}, "max_context"),
    ],
)
def test_mistakes_are_named(changes, cause):
    with pytest.raises(JaxdialError, match=re.escape(cause)):
        Responder.from_model(**{"model": RNN, "tokenizer": Letters(), "bos": 1, "eos": 0} | changes)
