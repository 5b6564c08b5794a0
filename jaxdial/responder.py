"""A conversation in, ranked replies out."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jaxdial.batching import Pair, encode_context
from jaxdial.decoding import Decoder, Reply
from jaxdial.devices import one_device
from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike
from jaxdial.model_folder import BUNDLED, load_model
from jaxdial.search import IterativeBeam, Strategy
from jaxdial.text import END

Texts = str | Sequence[str]
_DEFAULT_STRATEGY = IterativeBeam()


def load(model: PathLike | None = None, *, precision: str = "float32") -> "Responder":
    """Load a model folder, or the bundled model, to decode in float32, bfloat16 or int8."""
    trained = load_model(BUNDLED if model is None else Path(model).expanduser())
    return Responder(Decoder(trained, precision, one_device()))


class Responder:
    """A trained model, as `jaxdial.load` returns it. It keeps no conversation of its own.

    A `history` is the turns so far, oldest first. They alternate, and the last is the partner's.
    A `persona` is the lines that describe the model's side. One string counts as a list of one.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._model = decoder, decoder.model

    def reply(
        self, history: Texts, *, persona: Texts = (), strategy: Strategy = _DEFAULT_STRATEGY
    ) -> Reply:
        """Search for the next turn of one conversation."""
        return self.reply_batch([history], personas=[persona], strategy=strategy)[0]

    def reply_batch(
        self,
        histories: Sequence[Texts],
        *,
        personas: Sequence[Texts] | None = None,
        strategy: Strategy = _DEFAULT_STRATEGY,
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
        if not isinstance(strategy, Strategy):
            raise JaxdialError(
                f"strategy must be Greedy(), Beam() or IterativeBeam(): {strategy!r}"
            )
        contexts = [self._context(*given) for given in zip(histories, personas, strict=True)]
        rows = self._decoder.batch_rows(strategy, len(contexts), batch_size)
        return self._decoder.search(contexts, strategy, rows)

    def log_prob(self, reply: str, history: Texts, *, persona: Texts = ()) -> float:
        """log p(reply | context), with the end token, and unknown words as the unknown token."""
        tokens = [*self._model.vocabulary.encode(reply), END]
        return float(self._decoder.score([Pair(self._context(history, persona), tokens)])[0])

    def _context(self, history: Texts, persona: Texts) -> list[int]:
        turns, lines = _as_list(history, "history"), _as_list(persona, "persona")
        return encode_context(
            self._model.vocabulary, turns, lines, self._model.settings.max_context
        )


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
