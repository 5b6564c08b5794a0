"""Idea-beam's rule: each iteration is pushed away from the words that the other replies hold.

Shapes: I iterations of one hypothesis each, L tokens at most in each, S tokens in a prompt, C
tokens on a shortlist.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search.beams import Beams, Kept
from jaxdial.search.choice import Opening, Rule
from jaxdial.search.constraints import NO_TOKEN
from jaxdial.search.options import Options
from jaxdial.search.top_k import top_k
from jaxdial.search.words import STEM, Avoided, Lexicon, WordPlace, Written, has_said, holds

_SHORTLIST = 64
# Equal replies part where free tokens nearly tie, so that they do not all open with a refusal.
_SHARING_PENALTY = 0.2
# What is left of the penalty once a reply has an idea of its own. More would change side facts.
_AFTERWARDS = 0.3
_REPEATED_RUN = 4


class _Said(NamedTuple):
    prompt: Array  # [STEM, S] the beginnings of its words
    replies: Array  # [STEM, I, L] of theirs, live or ended, with 0 past their length
    places: WordPlace  # [I]
    has_idea: Array  # [I]


class _Offer(NamedTuple):
    """What a reply may choose from, and all that does not depend on the others' choice. All [C]."""

    tokens: Array
    values: Array  # log-probabilities after the penalty for repeating, and -inf if out of reach
    word_penalties: Array
    sharing_penalties: Array
    is_avoided: Array
    may_be_idea: Array  # as it is if no other reply holds it
    written: Written


@dataclass(frozen=True)
class NewIdeas(Rule):
    """The iterations choose in turn, each the token within reach that is best after its penalty."""

    penalty: float
    min_p: float
    idea_min_p: float
    certainty: float
    avoided: Avoided
    lexicon: Lexicon | None = None

    def reading(self, spellings: Callable[[], Sequence[bytes]]) -> Self:
        return replace(self, lexicon=Lexicon.of(spellings()))

    def init(self, opening: Opening) -> _Said:
        count, length = opening.shape.iterations, opening.shape.max_length
        prompt, opens_sentence = self._lexicon(opening.vocabulary).read(opening.prompt)
        places = WordPlace.between_words(jnp.full(count, opens_sentence))
        replies = jnp.zeros((STEM, count, length), jnp.uint32)
        return _Said(prompt, replies, places, jnp.zeros(count, bool))

    def choose(
        self, state: _Said, beams: Beams, options: Options, position: Array
    ) -> tuple[Kept, _Said]:
        tokens, is_live = beams.live.tokens[:, 0], beams.live.log_probs[:, 0] > -jnp.inf
        turns = jnp.arange(len(tokens))

        def offer_to(i: Array) -> _Offer:
            return self._offer(state, i, tokens[i], options, position)

        def choose_one(so_far: tuple[Array, Array], turn: tuple[Array, _Offer]) -> tuple[Any, Any]:
            (replies, chosen), (i, offer) = so_far, turn
            holders = (holds(replies, offer.written.word) & (turns != i)).sum(axis=-1)
            holders += offer.is_avoided * len(tokens)
            is_twin = (tokens == tokens[i]).all(axis=-1)
            twins = ((chosen == offer.tokens[:, None]) & is_twin).sum(axis=-1)
            costs = offer.word_penalties * jnp.log1p(holders)
            best = (offer.values - costs - offer.sharing_penalties * jnp.log1p(twins)).argmax()
            takes = is_live[i] & (offer.values[best] > -jnp.inf)
            goes_on = takes & (offer.tokens[best] != options.end_tokens).all()
            here = goes_on & (jnp.arange(tokens.shape[1]) == position)
            own = jnp.where(here, offer.written.word.beginnings[best][:, None], replies[:, i])
            # An iteration with no token left gives no reply, so its words are free again.
            replies = replies.at[:, i].set(jnp.where(is_live[i] & ~takes, 0, own))
            chosen = chosen.at[i].set(jnp.where(takes, offer.tokens[best], NO_TOKEN))
            outcomes = offer.written.place, offer.may_be_idea & (holders == 0)
            return (replies, chosen), jax.tree.map(lambda part: part[best], outcomes)

        first = state.replies, jnp.full(len(tokens), NO_TOKEN, jnp.int32)
        offers = jax.vmap(offer_to)(turns)
        (replies, chosen), (places, is_idea) = jax.lax.scan(choose_one, first, (turns, offers))
        kept = Kept(jnp.zeros_like(options.rows), chosen[:, None])
        return kept, _Said(state.prompt, replies, places, state.has_idea | is_idea)

    def _offer(
        self, said: _Said, i: Array, own: Array, options: Options, position: Array
    ) -> _Offer:
        row, place = options.rows[i, 0], jax.tree.map(lambda part: part[i], said.places)
        size = min(_SHORTLIST, options.vocabulary)
        logits, tokens = top_k(options.allowed_logits(row), size)
        log_probs = logits - options.normalizers[row]
        written = self._lexicon(options.vocabulary).write(place, tokens)
        is_content = _is_content(written, said.prompt, said.replies[:, i])
        is_content &= (tokens[:, None] != options.end_tokens).all(axis=-1)

        shares = jnp.exp(logits - logits[0])
        is_sure = is_content[0] & (self.certainty * jnp.where(is_content, shares, 0).sum() < 1)
        is_fork = is_content[0] & ~is_sure
        # A word is not bent halfway, but each digit of a number is a choice.
        is_rival = is_fork & is_content & (written.continues == written.continues[0])
        is_rival &= (~written.continues | written.word.is_number) & ~said.has_idea[i]
        within_reach = (shares >= self.min_p) | (is_rival & (shares >= self.idea_min_p))
        # Within a sentence, a free token would be a way to dodge the answer.
        must_answer = is_fork & ~place.opens_sentence
        within_reach &= jnp.isfinite(log_probs) & (is_content | ~must_answer)

        lighter = self.penalty * _AFTERWARDS
        values = log_probs - lighter * jnp.log1p(_repeats(own, position, tokens))
        return _Offer(
            tokens,
            jnp.where(within_reach, values, -jnp.inf),
            jnp.where(is_content & ~is_sure, jnp.where(said.has_idea[i], lighter, self.penalty), 0),
            jnp.where(is_content | is_sure, 0, _SHARING_PENALTY),
            self.avoided.hold(written.word),
            must_answer & ~written.continues & ~written.is_everyday,
            written,
        )

    def _lexicon(self, vocabulary: int) -> Lexicon:
        return Lexicon.of_ids(vocabulary) if self.lexicon is None else self.lexicon


def _is_content(written: Written, prompt: Array, own: Array) -> Array:
    """Which tokens [C] write a number, or a word that is new to the prompt and the reply."""
    is_known = has_said(prompt, written.word) | has_said(own, written.word)
    return written.adds_letters & ~written.is_function_word & (written.word.is_number | ~is_known)


def _repeats(own: Array, length: Array, tokens: Array) -> Array:
    """How often the reply [L] already holds the run that each of `tokens` [C] would complete."""
    places = jnp.arange(len(own))
    same_lead = (places >= _REPEATED_RUN - 1) & (places < length)
    for back in range(1, _REPEATED_RUN):
        same_lead &= jnp.roll(own, back) == own[jnp.maximum(length - back, 0)]
    return (same_lead & (own == tokens[:, None])).sum(axis=-1)
