"""Rules written outside the package, with the public names alone."""

from collections import Counter
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdial.search import Kept, Rule, Strategy, keep_best, search
from tests.search.table_model import TableModel, assert_candidates
from tests.search.test_engine import BOS, EOS, random_table

MODEL = TableModel(jnp.asarray(random_table(5, 9)))


@dataclass(frozen=True)
class Fading(Rule):
    """A token costs what all iterations have used it, and each step forgets a part of that.

    The state cannot be had from the hypotheses, since it also counts those that were dropped.
    """

    penalty: float
    memory: float

    def init(self, opening):
        return jnp.zeros(opening.vocabulary)

    def choose(self, uses, beams, options, position):
        def take_turn(uses, totals):
            kept = keep_best(totals - self.penalty * uses)
            return uses.at[kept.tokens].add(1, mode="drop"), kept

        totals = beams.live.log_probs[..., None] + options.log_probs()
        uses, kept = jax.lax.scan(take_turn, uses * self.memory, totals)
        return kept, uses


@dataclass(frozen=True)
class Own(Strategy):
    chooser: Rule = field(default_factory=Rule)
    iterations: int = 3
    beam_size: int = 2
    n_best: int = 50
    min_length: int = 2
    max_length: int = 6

    def rule(self):
        return self.chooser


def fading_in_python(next_log_probs, strategy):
    uses, rule = Counter(), strategy.chooser
    beams, ended = [[((), 0.0)]] * strategy.iterations, [[] for _ in range(strategy.iterations)]
    for length in range(strategy.max_length + 1):
        uses = Counter({token: count * rule.memory for token, count in uses.items()})
        for i, beam in enumerate(beams):
            extensions = [
                ((*tokens, token), total + log_prob)
                for tokens, total in beam
                for token, log_prob in enumerate(next_log_probs(tokens))
                if (length >= strategy.min_length if token == EOS else length < strategy.max_length)
            ]
            extensions.sort(key=lambda one: rule.penalty * uses[one[0][-1]] - one[1])
            kept = extensions[: strategy.beam_size]
            uses.update(tokens[-1] for tokens, _ in kept)
            beams[i] = [one for one in kept if one[0][-1] != EOS]
            ended[i] += [(tokens[:-1], total, total) for tokens, total in kept if tokens[-1] == EOS]
    best = {max(found, key=lambda one: one[1]) for found in ended}
    return sorted(best, key=lambda one: -one[1])


def test_a_rule_with_a_state_agrees_with_its_plain_statement():
    results = set()
    for penalty, memory in [(1.5, 0.7), (1.5, 0.0), (0.4, 1.0)]:
        strategy = Own(Fading(penalty, memory))
        found = search(MODEL, jnp.arange(5), strategy, bos=BOS, eos=EOS)
        for context in range(5):
            expected = fading_in_python(MODEL.plain(context, BOS), strategy)
            assert_candidates(found, context, expected, EOS)
        results.add(np.asarray(found.tokens).tobytes())
    assert len(results) == 3


@dataclass(frozen=True)
class Recite(Rule):
    """Each iteration takes its own tokens, whatever the options are."""

    texts: np.ndarray
    width: int = field(default=1, metadata={"static": True})

    def choose(self, state, beams, options, position):
        tokens = jnp.repeat(self.texts[:, position, None], self.width, axis=1)
        return Kept(jnp.zeros_like(tokens), tokens), state


def test_a_rule_cannot_take_what_is_barred_or_change_a_log_probability():
    good, too_short, banned, too_long = [2, 3, EOS, 2], [2, EOS, 2, 2], [4, 2, EOS, 2], [2] * 4
    texts = [good, too_short, banned, too_long, [-1, 2, EOS, 2], [2, 9, EOS, 2], [999, 2, EOS, 2]]
    strategy = Own(Recite(np.array(texts)), len(texts), beam_size=1, max_length=3)
    found = search(MODEL, jnp.arange(1), strategy, bos=BOS, eos=EOS, banned=[4])
    total = sum(MODEL.plain(0, BOS)(good[:n])[good[n]] for n in range(3))
    assert_candidates(found, 0, [((2, 3), total, total)], EOS)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (Recite(np.ones((3, 7), int), width=5), r"shape \(3, 2\)"),
        (Fading("much", 1), "must be numbers or arrays"),
        (Fading, "must be a jaxdial.search.Rule"),
    ],
)
def test_a_broken_rule_is_named(rule, cause):
    with pytest.raises(ValueError, match=cause):
        search(MODEL, jnp.arange(1), Own(rule), bos=BOS, eos=EOS)
