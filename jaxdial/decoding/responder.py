"""A conversation in, ranked replies out."""

from collections.abc import Iterable, Mapping, Sequence

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Reply
from jaxdial.decoding.decoder import Decoder, load_decoder
from jaxdial.decoding.selection import Function, selector_of
from jaxdial.search import IterativeBeam, Strategy
from jaxdial.search.strategies import require_strategy
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike

Texts = str | Sequence[str]
_DEFAULT_STRATEGY = IterativeBeam()


def load(model: PathLike | None = None, *, precision: str = "float32") -> "Responder":
    """Load a model that replies to conversations.

    Args:
        model: A model folder, or a name on the Hugging Face Hub (`NAME@REVISION` pins a
            revision). By default, the bundled model.
        precision: Of the products with the weights: `float32`, `bfloat16` or `int8`.

    Returns:
        A `Responder`.
    """
    return Responder(load_decoder(model, precision))


class Responder:
    """A model, as `jaxdial.load` returns it. It keeps no conversation of its own.

    A `history` is the turns so far, oldest first. They alternate, and the last is the partner's.
    A `persona` is the lines that describe the model's side. One string counts as a list of one.
    `select` names a selector, or is a function of (context, candidates) that returns one of them.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def reply(
        self,
        history: Texts,
        *,
        persona: Texts = (),
        strategy: Strategy = _DEFAULT_STRATEGY,
        select: str | Function = "score",
    ) -> Reply:
        """Search for the next turn of one conversation."""
        return self.reply_batch([history], personas=[persona], strategy=strategy, select=select)[0]

    def reply_batch(
        self,
        histories: Sequence[Texts],
        *,
        personas: Sequence[Texts] | None = None,
        strategy: Strategy = _DEFAULT_STRATEGY,
        select: str | Function = "score",
        batch_size: int | None = None,
    ) -> list[Reply]:
        """Search for the next turn of each conversation, `batch_size` of them at a time."""
        personas = [()] * len(histories) if personas is None else personas
        if isinstance(histories, str) or isinstance(personas, str):
            raise JaxdialError("histories and personas must be lists, one item per conversation.")
        if len(personas) != len(histories):
            raise JaxdialError(
                f"There are {len(histories)} histories and {len(personas)} personas. "
                "Pass one persona per history."
            )
        require_strategy(strategy, JaxdialError)
        contexts = [_context(*given) for given in zip(histories, personas, strict=True)]
        rows = self._decoder.batch_rows(strategy, len(contexts), batch_size)
        return self._decoder.answer(contexts, strategy, rows, selector_of(select))

    def log_prob(self, reply: str, history: Texts, *, persona: Texts = ()) -> float:
        """log p(reply | context), with the end token, and unknown words as the unknown token."""
        pair = self._decoder.pair(_context(history, persona), reply)
        return float(self._decoder.score([pair])[0])


def _context(history: Texts, persona: Texts) -> Context:
    return Context(_as_list(history, "history"), _as_list(persona, "persona"))


def _as_list(texts: Texts | None, name: str) -> list[str]:
    if texts is None:
        return []
    if isinstance(texts, str):
        return [texts]
    if isinstance(texts, Iterable) and not isinstance(texts, Mapping):
        items = list(texts)
        if all(isinstance(item, str) for item in items):
            return items
    raise JaxdialError(f"A {name} must be a string or a list of strings.")
