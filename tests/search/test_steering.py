"""Processors and the repetition penalty steer the choice, and leave `log_probs` the model's own."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from jaxdial.search import (
    Beam,
    DiverseBeam,
    Greedy,
    IdeaBeam,
    IterativeBeam,
    PhraseBeam,
    Sample,
    search,
)
from tests.search.sequential import sequential_search
from tests.search.table_model import TableModel, assert_candidates
from tests.search.test_engine import BOS, EOS, random_table

MODEL = TableModel(jnp.asarray(random_table(3, 9)))


def no_fours(logits, tokens, length):
    return logits.at[4].set(-jnp.inf)


def own_log_prob(context, tokens):
    following = MODEL.plain(context, BOS)
    return sum(following(tokens[:n])[token] for n, token in enumerate((*tokens, EOS)))


def found_by(strategy, *processors):
    found = search(MODEL, jnp.arange(6), strategy, bos=BOS, eos=EOS, processors=processors)
    return found, [
        {
            tuple(found.tokens[row, n, : found.lengths[row, n]].tolist()): found.log_probs[row, n]
            for n in np.flatnonzero(found.valid[row])
        }
        for row in range(6)
    ]


@pytest.mark.parametrize(
    "strategy",
    [
        IterativeBeam(2, 3, max_length=6, iterations=3),
        DiverseBeam(2, 3, max_length=6, groups=3),
        PhraseBeam(4, max_length=6),
        IdeaBeam(4, max_length=6),
    ],
    ids=lambda strategy: strategy.name,
)
def test_a_processor_that_bars_a_token_is_a_ban(strategy):
    found, _ = found_by(strategy, no_fours)
    for context in range(6):
        expected = sequential_search(MODEL.plain(context, BOS), strategy, (EOS,), (4,))
        assert_candidates(found, context, expected, EOS)


def test_a_beam_adds_up_the_changed_log_probabilities_and_reports_the_models():
    def leaning(logits, tokens, length):
        return 2 * logits + 7 + 3.0 * (jnp.arange(9) == (tokens[length - 1] + 1) * (length > 0))

    strategy = Beam(3, 50, length_penalty=0, no_repeat_ngram_size=0, min_length=0, max_length=4)
    _, candidates = found_by(strategy, leaning)
    for context, found in enumerate(candidates):

        def changed(prefix, context=context):
            own = np.array(MODEL.plain(context, BOS)(prefix))
            if len(prefix) == strategy.max_length:
                return own
            return log_softmax(2 * own + 3 * (np.arange(9) == (prefix[-1] + 1 if prefix else 0)))

        expected = sequential_search(changed, strategy, (EOS,), ())
        assert found == {t: pytest.approx(own_log_prob(context, t), abs=1e-3) for t, *_ in expected}


def test_a_reply_is_cut_off_though_a_processor_bars_the_end():
    def count_up(logits, tokens, length):
        return jnp.where(jnp.arange(9) == length + 2, logits, -jnp.inf)

    _, candidates = found_by(Sample(3, max_length=4), count_up)
    assert candidates[0] == {(2, 3, 4, 5): pytest.approx(own_log_prob(0, (2, 3, 4, 5)), abs=1e-3)}


def test_the_repetition_penalty_divides_positive_logits_and_multiplies_negative_ones():
    table = np.array([[-9, -9, 4, 3, -1, -1.5]], np.float32)
    strategy = Greedy(4, repetition_penalty=3)
    found = search(TableModel(table - 3.5), jnp.arange(1), strategy, bos=BOS, eos=EOS)
    assert found.tokens[0, 0].tolist() == [2, 2, 2, 2]  # 0.5 / 3 stays above -0.5
    found = search(TableModel(table), jnp.arange(1), strategy, bos=BOS, eos=EOS)
    assert found.tokens[0, 0].tolist() == [2, 3, 2, 2]
    found = search(TableModel(table - 5), jnp.arange(1), strategy, bos=BOS, eos=EOS)
    assert found.tokens[0, 0].tolist() == [2, 3, 2, 2]
    assert found.log_probs[0, 0] == pytest.approx(log_softmax(table[0])[[2, 3, 2, 2, 1]].sum())


def test_broken_processors_are_reported():
    with pytest.raises(ValueError, match="must return logits"):
        found_by(Greedy(3), lambda logits, tokens, length: None)
    found, _ = found_by(Greedy(3), lambda logits, tokens, length: logits * jnp.nan)
    assert found.saw_nan.all()


def test_strings_need_a_tokenizer():
    with pytest.raises(ValueError, match="tokenizer"):
        found_by(Greedy(stop="."))
