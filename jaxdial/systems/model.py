"""A model under a strategy and a selector, as a system."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Candidate, Reply, candidate_record
from jaxdial.decoding.code_labels import label_of
from jaxdial.decoding.decoder import Decoder, TooLongError
from jaxdial.decoding.selection import BY_SCORE, Selector
from jaxdial.models.batching import FittedPrompt
from jaxdial.replies.reply_sets import Item, SystemReply
from jaxdial.search.strategies import STRATEGIES, Strategy
from jaxdial.support.signatures import extended
from jaxdial.systems.system import AskingLimits, ReplyFailedError, ReplyOrFailure, System

# The decoder overlaps the batches of one call, and a killed run loses no more than these. Only
# transformers have a window, and one batch of theirs can take minutes.
_BATCHES_AT_ONCE, _BATCHES_AT_ONCE_WITH_A_WINDOW = 8, 2
_LARGEST_LIVE_BATCH = 8
_ONLY_THOUGHT = "the model only thought, and gave no answer, so raise max_length"
# A second search fills the cores while the first is in a serial part.
_LIVE_SEARCHES = 2
# All models share these threads. By their name, the command knows that Ctrl-C need not wait.
_IN_TURN, _LIVE = ThreadPoolExecutor(1, "search"), ThreadPoolExecutor(_LIVE_SEARCHES, "search")


class ModelSystem(System):
    """Searches a model for its replies.

    Args:
        decoder: The loaded model, which several systems may share.
        strategy: The search, with any processors. What it leaves unset is the model's own.
        selector: Chooses among the candidates.
        batch_size: How many contexts to search at once. By default, what suits the device.

    Attributes:
        seconds: The time of its searches so far, without compiling and selecting.
    """

    def __init__(
        self,
        decoder: Decoder,
        strategy: Strategy,
        selector: Selector = BY_SCORE,
        batch_size: int | None = None,
    ) -> None:
        strategy = decoder.strategy(strategy)
        self.decoder, self.strategy, self.selector = decoder, strategy, selector
        self._batch_size, self.seconds = batch_size, 0.0
        self.lower_cases = decoder.model.lacks_capitals
        code = _code_behind(strategy, selector)
        self.signature = extended(decoder.signature([strategy], selector), {"code": code or None})
        self.settings = {
            "kind": "model",
            "weights": decoder.model.digest,
            "max_context": decoder.model.max_context,
            "precision": decoder.precision,
            "thinking": decoder.model.thinking,
            "strategy": strategy.name,
            "select": selector.label,
            "code": strategy.source + code,
            **strategy.settings,
        }
        batches = _BATCHES_AT_ONCE_WITH_A_WINDOW if decoder.model.window else _BATCHES_AT_ONCE
        most_rows = decoder.batch_rows(strategy, 2**20, batch_size)
        # Nothing is paid for, and one item's failure says nothing about the next.
        self.limits = AskingLimits(batch_size=batches * most_rows, misses_to_give_up=None)
        self._threads: Executor = _IN_TURN
        self._rows = 0

    def prepare(self, persona: Sequence[str], turns: int) -> None:
        """Compile for one request and for a full batch, at each width that such a chat reaches."""
        self._rows = self.decoder.batch_rows(self.strategy, _LARGEST_LIVE_BATCH, None)
        self.limits = self.limits._replace(batch_size=self._rows, concurrency=_LIVE_SEARCHES)
        self._threads = _LIVE
        history = [" ".join(persona[:2])] * turns
        contexts = [Context(history[:length], persona) for length in range(1, turns + 1)]
        prompts = self.decoder.encode(contexts, self.strategy)
        for rows in {1, self._rows}:
            self.decoder.prepare(prompts, self.strategy, rows)
        # A first answer, for what the selector compiles.
        self._search([Item("", contexts[0])])

    async def answer(self, items: Sequence[Item]) -> list[ReplyOrFailure]:
        return await asyncio.wrap_future(self._threads.submit(self._search, items))

    def _search(self, items: Sequence[Item]) -> list[ReplyOrFailure]:
        prompts: dict[int, FittedPrompt] = {}
        found: dict[int, ReplyOrFailure] = {}
        for index, item in enumerate(items):
            try:
                prompts[index] = self.decoder.prompt(item.context, self.strategy)
            except TooLongError as error:
                found[index] = ReplyFailedError(str(error))
        if prompts:
            replies = self._replies([items[index] for index in prompts], [*prompts.values()])
            found.update(zip(prompts, map(self._stored, replies), strict=True))
        return [found[index] for index in range(len(items))]

    def _replies(self, items: list[Item], prompts: list[FittedPrompt]) -> list[Reply]:
        tokens, rows = [prompt.tokens for prompt in prompts], self.reserve_rows(len(prompts))
        self.decoder.prepare(tokens, self.strategy, rows)
        began = time.perf_counter()
        replies = self.decoder.search(tokens, self.strategy, rows, [item.repeat for item in items])
        self.seconds += time.perf_counter() - began
        return self.decoder.finish(
            [item.context for item in items], prompts, replies, self.selector
        )

    def reserve_rows(self, contexts: int) -> int:
        """How many to search at once. Each number is compiled, so an earlier, larger one stays."""
        if contexts == 1 and self._threads is _LIVE:
            return 1
        needed = self.decoder.batch_rows(self.strategy, contexts, self._batch_size)
        self._rows = max(self._rows, needed)
        return self._rows

    def _stored(self, reply: Reply) -> SystemReply:
        stored = SystemReply(
            reply.text,
            tuple(map(candidate_record, reply.candidates)),
            signature=self.signature,
            dropped_turns=reply.dropped_turns,
            message_cut=reply.message_cut,
        )
        if not (chosen := reply.chosen):
            return stored._replace(fault="no reply meets the search settings")
        return stored._replace(
            truncated=chosen.truncated,
            log_prob=chosen.log_prob,
            reasoning=chosen.reasoning or None,
            fault=_ONLY_THOUGHT if chosen.reasoning and not chosen.text else None,
        )


def _code_behind(strategy: Strategy, selector: Selector) -> str:
    """Names the user's functions that no file's hash stands for."""
    functions: list[object] = [] if strategy.source else [*strategy.processors]
    if not strategy.source and type(strategy) not in STRATEGIES.values():
        rule = type(strategy.rule())
        functions += [type(strategy).to_rules, type(strategy).rule, rule.init, rule.choose]
    if selector.function and "@" not in selector.label:
        functions.append(selector.function)
    return ",".join(map(label_of, functions))


def reply_of(stored: SystemReply) -> Reply:
    """A `ModelSystem`'s reply as its search found it, but for the token ids."""
    candidates = tuple(Candidate(**one) for one in stored.candidates)
    return Reply(stored.text, candidates, stored.dropped_turns, stored.message_cut)
