"""A user's model, which has `start` and `step`, with a tokenizer as a `DialogueModel`."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.dialogues import Context
from jaxdial.decoding.code_labels import label_of
from jaxdial.models.batching import FittedPrompt, Pair
from jaxdial.models.loading import DialogueModel
from jaxdial.models.stepwise import Feeding, stepwise_log_probs
from jaxdial.models.transformers.fitting import fitted_messages
from jaxdial.search import IterativeBeam, Strategy
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.engine import special_tokens
from jaxdial.search.models import RowModel, by_rows, vocabulary_of
from jaxdial.search.rules import Rules
from jaxdial.support.devices import replicate
from jaxdial.support.errors import JaxdialError

Messages = list[dict[str, str]]
PromptWriter = Callable[[Messages], str | Sequence[int]]

# Nothing is known of the memory that a user's model needs for a context, so batches are small.
_LARGEST_BATCH = 8
_MAX_CONTEXT, _PADDING = 256, -1


class LoadedTokenizer:
    """A loaded model's text: its tokens, its prompts and its default settings.

    Attributes:
        bos: The token that `step` gets first.
        eos: The tokens that end a reply.
        banned: Those that no reply holds.
        padding: What a context is filled up with.
    """

    def __init__(self, model: DialogueModel) -> None:
        self.of_model, self.padding = model, model.padding
        self.bos, self.eos, self.banned = model.special
        self.encode, self.decode = model.encode, model.decode


class OwnModel:
    """A user's network. All that concerns text is left to `text`."""

    def __init__(self, network: Any, text: "DialogueModel | PlainText") -> None:
        self._network, self._text = network, text

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_text"), name)

    @cached_property
    def digest(self) -> str:
        """Of its arrays and its code."""
        methods = ("start", "step", "start_rows", "step_rows")
        code = [getattr(type(self._network), name, None) for name in methods]
        whole = hashlib.sha256(" ".join([self._text.digest, *map(label_of, code)]).encode())
        for leaf in jax.tree.leaves(self._network):
            whole.update(np.asarray(leaf).tobytes())
        return whole.hexdigest()[:12]

    def largest_batch(self, rules: Rules) -> int:
        return min(_LARGEST_BATCH, self._text.largest_batch(rules))

    def stepper(self, precision: str, mesh: Mesh) -> Any:
        return replicate(self._network, mesh)

    def score(self, stepper: Any, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
        text = self._text
        feeding = Feeding(text.special.bos, text.padding, text.width, _LARGEST_BATCH)
        return stepwise_log_probs(stepper, pairs, mesh, feeding)


class PlainText:
    """The text side of a `DialogueModel`, from any tokenizer that has `encode` and `decode`."""

    unknown = window = None
    thinking = lower_cases = lacks_capitals = False

    def __init__(
        self,
        tokenizer: Any,
        vocabulary_size: int,
        special: SpecialTokens,
        padding: int,
        max_context: int,
        prompt: PromptWriter | None,
    ) -> None:
        self._tokenizer, self._prompt = tokenizer, prompt or _as_lines
        self.vocabulary_size = vocabulary_size
        self.special, self.padding, self.max_context = special, padding, max_context
        # Hugging Face's tokenizers would open every reply with a start token.
        adds_tokens = "add_special_tokens" in inspect.signature(tokenizer.encode).parameters
        self._as_reply = {"add_special_tokens": False} if adds_tokens else {}
        self.digest = f"{special} {padding} {label_of(self._prompt)}"

    def own_strategies(self) -> list[Strategy]:
        return [IterativeBeam()]

    def search_defaults(self, strategy: Strategy) -> dict[str, Any]:
        return {}

    def largest_batch(self, rules: Rules) -> int:
        return _LARGEST_BATCH

    def width(self, tokens: int) -> int:
        """Always the same, so even a model that reads its padding answers alike in any batch."""
        return self.max_context

    def encode_context(self, context: Context, reply_tokens: int = 0) -> FittedPrompt:
        messages, dropped_turns, cut = fitted_messages(
            context, lambda messages: len(self._tokens_of(messages)) <= self.max_context
        )
        tokens = self._known(self._tokens_of(messages))
        return FittedPrompt(tokens, dropped_turns, message_cut=cut, too_long=cut)

    def pair(self, context: Context | None, reply: str) -> Pair:
        tokens = self.encode_context(context or Context([""], [])).tokens
        return Pair(tokens, [*self._known(self.encode(reply)), self.special.eos[0]])

    def encode_prefill(self, text: str) -> list[int]:
        return self._known(self.encode(text))

    def encode(self, text: str) -> list[int]:
        return _ids(self._tokenizer.encode(text, **self._as_reply))

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def spellings(self) -> list[bytes]:
        """What a token adds after another, since some tokenizers drop a text's first space."""
        silent = {*self.special.eos, *self.special.banned}
        return [
            b"" if token in silent else self._added_by(token).encode(errors="replace")
            for token in range(self.vocabulary_size)
        ]

    def as_written(self, text: str) -> str:
        return text

    def _added_by(self, token: int) -> str:
        return self.decode([token, token])[len(self.decode([token])) :]

    def _tokens_of(self, messages: Messages) -> list[int]:
        written = self._prompt(messages)
        return _ids(self._tokenizer.encode(written) if isinstance(written, str) else written)

    def _known(self, tokens: list[int]) -> list[int]:
        if not all(0 <= token < self.vocabulary_size for token in tokens):
            raise JaxdialError(
                f"The tokenizer gives ids outside the model's {self.vocabulary_size:,} tokens."
            )
        return tokens


def _as_lines(messages: Messages) -> str:
    return "\n".join(message["content"] for message in messages)


def _ids(encoded: Any) -> list[int]:
    """From a list, an array, or an `Encoding` of the `tokenizers` library."""
    return [int(token) for token in getattr(encoded, "ids", encoded)]


def own_model(
    network: Any,
    tokenizer: Any,
    bos: int | None,
    eos: int | Iterable[int] | None,
    banned: Iterable[int] | None,
    padding: int | None,
    max_context: int | None,
    prompt: PromptWriter | None,
) -> DialogueModel:
    """What `Responder.from_model` answers with. It documents the arguments."""
    _require_model(network)
    if isinstance(tokenizer, LoadedTokenizer):
        if any(one is not None for one in (bos, eos, banned, padding, max_context, prompt)):
            raise JaxdialError("A loaded model's tokenizer has its own tokens and prompts.")
        return cast(DialogueModel, OwnModel(network, tokenizer.of_model))
    if not all(callable(getattr(tokenizer, name, None)) for name in ("encode", "decode")):
        raise JaxdialError(f"A tokenizer must have encode and decode: {tokenizer!r:.60}")
    eos = getattr(tokenizer, "eos_token_id", None) if eos is None else eos
    bos = getattr(tokenizer, "bos_token_id", None) if bos is None else bos
    if bos is None or eos is None:
        raise JaxdialError("Pass bos, which step gets first, and eos, which ends a reply.")
    max_context = _MAX_CONTEXT if max_context is None else max_context
    if not isinstance(max_context, int) or max_context < 1:
        raise JaxdialError(f"max_context must be a whole number from 1 up: {max_context!r}")
    try:
        special = special_tokens(bos, eos, () if banned is None else banned)
        size = _vocabulary_size(network, max_context)
        special.require_within(size)
    except ValueError as error:
        raise JaxdialError(f"{error}.") from None
    if banned is None and bos not in special.eos:
        special = special._replace(banned=(special.bos,))
    padding = _PADDING if padding is None else padding
    text = PlainText(tokenizer, size, special, padding, max_context, prompt)
    return cast(DialogueModel, OwnModel(network, text))


def _vocabulary_size(network: Any, width: int) -> int:
    def blank_logits(network: Any, contexts: Any) -> Any:
        model = by_rows(network)
        memory, cache = jax.vmap(lambda context: model.start_rows(context, 1, 1))(contexts)
        return np.zeros(vocabulary_of(model, memory, cache, (1, 1, 1)), np.float32)

    return len(jax.eval_shape(blank_logits, network, np.zeros((1, width), np.int32)))


def _require_model(network: Any) -> None:
    has_methods = all(callable(getattr(network, name, None)) for name in ("start", "step"))
    if not has_methods and not isinstance(network, RowModel):
        raise JaxdialError(f"A model must have the methods start and step: {network!r:.60}")
    for leaf in jax.tree.leaves(network):
        if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
            raise JaxdialError(
                "A model must be a pytree of arrays, such as a NamedTuple of its weights. "
                f"{leaf!r:.60} is no array."
            )
