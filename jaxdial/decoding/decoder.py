"""The search and the scorer at the level of text: token ids in, checked replies out."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Candidate, Reply, merged, without_thoughts
from jaxdial.conversation.thoughts import opens_thoughts, trimmed
from jaxdial.decoding.prefills import Prefill
from jaxdial.decoding.programs import Programs, Prompts, Widths
from jaxdial.decoding.selection import BY_SCORE, Selector
from jaxdial.decoding.strategies import strategy_for
from jaxdial.decoding.strings import cut_at_stop
from jaxdial.models.batching import FittedPrompt, Pair, length_batches, pad, padded_size, rows_for
from jaxdial.models.loading import DialogueModel, open_model
from jaxdial.models.settings import PRECISIONS, SHORT_REPLY
from jaxdial.search import SearchResult, Strategy
from jaxdial.search.constraints import NO_TOKEN
from jaxdial.search.settings import is_default
from jaxdial.search.strategies import signature_part
from jaxdial.support.devices import one_device
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike
from jaxdial.support.signatures import signature
from jaxdial.support.tuning import tuning

_TOKENS_OF_A_TAG = 16  # enough for `<thinking>` and line breaks, a byte at a time
_NOT_A_NUMBER = "The model yields NaN. Its weights are damaged: restore them or train it again."


class TooLongError(JaxdialError):
    """A message does not fit the model, and nobody has asked for it to be cut."""


def load_decoder(
    name: PathLike | None,
    precision: str,
    mesh: Mesh | None = None,
    relative_to: Path = Path(),
    thinking: bool = False,
) -> "Decoder":
    """The model that `open_model` finds under `name`, by default on one device."""
    return Decoder(open_model(name, relative_to, thinking), precision, mesh or one_device())


class Decoder:
    """A model at one precision, on the devices of `mesh`."""

    def __init__(self, model: DialogueModel, precision: str, mesh: Mesh) -> None:
        if precision not in PRECISIONS:
            raise JaxdialError(f"precision must be one of {', '.join(PRECISIONS)}: {precision!r}")
        self.model, self.precision, self.mesh = model, precision, mesh
        self._cuts_messages = False
        self.stepper = model.stepper(precision, mesh)
        self._programs = Programs(model, self.stepper, mesh)

    def cutting(self, cut_messages: bool) -> "Decoder":
        """With `cut_messages`, one with the same weights that cuts what this one would refuse."""
        decoder = copy.copy(self)
        decoder._cuts_messages |= cut_messages
        return decoder

    def strategy(
        self,
        strategy: Strategy | str | None = None,
        settings: Mapping[str, Any] | None = None,
        folder: Path = Path(),
    ) -> Strategy:
        """`strategy_for` this model. The other methods run a strategy as it stands."""
        return strategy_for(self.model, strategy, settings, folder)

    def batch_rows(self, strategy: Strategy, contexts: int, batch_size: int | None) -> int:
        """How many of `contexts` to search at once: about `batch_size`, if it is given."""
        if batch_size is None:
            rules = strategy.to_rules()
            fitting = tuning().hypotheses_per_batch // rules.hypotheses
            batch_size = max(1, min(self.model.largest_batch(rules), fitting)) * self.mesh.size
        if batch_size < 1:
            raise JaxdialError(f"batch_size must be at least 1, not {batch_size}.")
        return rows_for(contexts, batch_size, self.mesh.size)

    def signature(self, strategies: Sequence[Strategy], selector: Selector = BY_SCORE) -> str:
        """One line that names everything behind a reported number."""
        model = {
            "model": self.model.digest,
            "max_context": self.model.max_context,
            "precision": self.precision,
            "thinking": "on" if self.model.thinking else None,
        }
        return signature(model, *map(signature_part, strategies), selector.signature_part)

    def answer(
        self,
        contexts: Sequence[Context],
        strategy: Strategy,
        rows: int,
        selector: Selector = BY_SCORE,
        prefills: Sequence[str] = (),
    ) -> list[Reply]:
        """Encode, search `rows` contexts at a time, and select. `prefills` are as for `search`."""
        prefills = prefills or [strategy.prefill] * len(contexts)
        seen: Counter[tuple[object, ...]] = Counter()
        prompts, repeats = [], []
        for context, prefill in zip(contexts, prefills, strict=True):
            prompts.append(self.prompt(context, replace(strategy, prefill=prefill)))
            same = tuple(context.history), tuple(context.persona), prefill
            repeats.append(seen[same])
            seen[same] += 1
        replies = self.search([one.tokens for one in prompts], strategy, rows, repeats, prefills)
        return self.finish(contexts, prompts, replies, selector)

    def finish(
        self,
        contexts: Sequence[Context],
        prompts: Sequence[FittedPrompt],
        replies: Sequence[Reply],
        selector: Selector,
    ) -> list[Reply]:
        """What `search` has found for `prompts`: without thoughts, marked as cut, and selected."""
        marked = []
        for (tokens, dropped_turns, message_cut, _), reply in zip(prompts, replies, strict=True):
            opened = opens_thoughts(self.model.decode(tokens[-_TOKENS_OF_A_TAG:]))
            candidates = without_thoughts(reply.candidates, opened)
            marked.append(Reply("", candidates, dropped_turns, message_cut))
        return selector.select(contexts, marked, self.priors)

    def priors(self, texts: list[str]) -> list[float]:
        """log p(text) of each, in the model's neutral context."""
        return self.score([self.model.pair(None, text) for text in texts]).tolist()

    def encode(self, contexts: Sequence[Context], strategy: Strategy) -> list[list[int]]:
        """The tokens of each context's `prompt`."""
        return [self.prompt(context, strategy).tokens for context in contexts]

    def prompt(self, context: Context, strategy: Strategy) -> FittedPrompt:
        """With room for the strategy's longest reply, or `TooLongError`."""
        room = strategy.to_rules().max_length
        # A length that nobody asked for gives way to a long prompt: the reply stops at the window.
        if is_default(room):
            room = min(room, SHORT_REPLY)
        return self._fitting(context, room + len(Prefill.of(self.model, strategy.prefill).read))

    def _fitting(self, context: Context, reply_tokens: int) -> FittedPrompt:
        prompt = self.model.encode_context(context, reply_tokens)
        if prompt.too_long and not self._cuts_messages:
            longest = max(["\n".join(context.persona), *context.history], key=len)
            raise TooLongError(
                f"The message {longest[:30] + '...'!r}, of {len(longest):,} characters, does not "
                f"fit the model's prompt of {len(prompt.tokens):,} tokens. Shorten it, or have it "
                "cut with --cut-messages (cut_messages in Python and in a system's table)."
            )
        return prompt

    def pair(self, context: Context, reply: str) -> Pair:
        """What `score` takes, or `TooLongError`."""
        pair = self.model.pair(context, reply)
        self._fitting(context, len(pair.reply))
        return pair

    def search(
        self,
        contexts: Sequence[list[int]],
        strategy: Strategy,
        rows: int,
        repeats: Sequence[int] = (),
        prefills: Sequence[str] = (),
    ) -> list[Reply]:
        """A reply to each context, searched for in batches of `rows` contexts of like length.

        Args:
            contexts: The tokens of each `prompt`.
            strategy: The search.
            rows: The size of a batch.
            repeats: How often each context has come before, so that it gets fresh samples.
            prefills: The beginning of each reply, in place of the strategy's.
        """
        repeats = repeats or [0] * len(contexts)
        prefills = prefills or [strategy.prefill] * len(contexts)
        begun = [Prefill.of(self.model, text) for text in prefills]
        prompts = [[*tokens, *one.read] for tokens, one in zip(contexts, begun, strict=True)]

        def widths(indices: list[int]) -> Widths:
            longest = max(len(prompts[index]) for index in indices)
            return self._widths(longest, max(len(begun[index].fed) for index in indices))

        def run(indices: list[int]) -> SearchResult:
            # Copies fill a short batch, since they add no steps.
            chosen = indices + indices[:1] * (rows - len(indices))
            width, fed_width = widths(indices)
            fed = [[self.model.special.bos, *begun[index].fed] for index in chosen if fed_width]
            batch = Prompts(
                pad([prompts[index] for index in chosen], rows, width, self.model.padding),
                np.array([repeats[index] for index in chosen], np.uint32),
                pad(fed, rows, fed_width, NO_TOKEN),
            )
            return self._programs.run(strategy, batch)

        batches = length_batches([*map(len, prompts)], rows)
        replies: dict[int, Reply] = {}
        at_once = self._programs.prepare(strategy, rows, set(map(widths, batches)))
        pool = ThreadPoolExecutor(at_once, "search")
        try:
            for indices, found in zip(batches, pool.map(run, batches), strict=True):
                if found.saw_nan.any():
                    raise JaxdialError(_not_a_number(strategy))
                for row, index in enumerate(indices):
                    replies[index] = self._reply(
                        found, row, strategy, len(prompts[index]), begun[index]
                    )
        finally:
            # A search cannot be interrupted, and Ctrl-C should not wait for its end.
            pool.shutdown(wait=False, cancel_futures=True)
        return [replies[index] for index in range(len(contexts))]

    def prepare(self, contexts: Sequence[list[int]], strategy: Strategy, rows: int) -> None:
        """Compile now for the shapes that these contexts have."""
        _, read, fed = Prefill.of(self.model, strategy.prefill)
        widths = {self._widths(len(context) + len(read), len(fed)) for context in contexts}
        self._programs.prepare(strategy, rows, widths)

    def _widths(self, prompt: int, fed: int) -> Widths:
        """For so many tokens in a prompt, and in a prefill that follows the start token."""
        return self.model.width(prompt), fed and padded_size(1 + fed, per_doubling=1)

    def score(self, pairs: Sequence[Pair]) -> NDArray[np.float64]:
        """log p(reply | context) of each pair, the end token included."""
        log_probs = self.model.score(self.stepper, pairs, self.mesh)
        if np.isnan(log_probs).any():
            raise JaxdialError(_NOT_A_NUMBER)
        return log_probs

    def _reply(
        self, found: SearchResult, row: int, strategy: Strategy, prompt: int, prefill: Prefill
    ) -> Reply:
        """The candidates in `row`, whose prompt had `prompt` tokens."""
        fields = (found.tokens, found.lengths, found.log_probs, found.scores, found.counts)
        valid = (field[row][found.valid[row]].tolist() for field in fields)
        stop = [*map(self.model.as_written, strategy.stop)]
        each = []
        for ids, length, log_prob, score, count in zip(*valid, strict=True):
            written = prefill.continuation(self.model, ids[:length])
            kept = cut_at_stop(written, stop, whole_words=self.model.lower_cases)
            stopped, text = kept != written, trimmed(prefill.text + kept)
            if stopped and not text and strategy.to_rules().min_length:
                continue
            at_limit = length == len(ids) or prompt + length == self.model.window
            truncated = at_limit and not stopped
            tokens = tuple(ids[:length])
            each.append(Candidate(text, log_prob, score, truncated, tokens, count=count))
        # Other tokens, or another end token, can spell the same reply. The best one stays.
        candidates = merged(each)
        return Reply(candidates[0].text if candidates else "", candidates)


def _not_a_number(strategy: Strategy) -> str:
    if strategy.processors:
        return "A processor returned NaN or +inf, or the model did. Bar a token with -inf."
    return _NOT_A_NUMBER
