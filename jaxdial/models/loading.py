"""Any model by its name: the bundled one, a folder, or one on the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.dialogues import Context
from jaxdial.models.batching import FittedPrompt, Pair
from jaxdial.models.lstm.folder import BUNDLED, load_model
from jaxdial.models.transformers import hub
from jaxdial.search import Strategy
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.rules import Rules
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike


class DialogueModel(Protocol):
    """What lies between text and the search. Each family of models has one such class."""

    @property
    def digest(self) -> str:
        """A short name for the weights, for signatures and studies."""

    @property
    def max_context(self) -> int: ...
    @property
    def vocabulary_size(self) -> int: ...
    @property
    def special(self) -> SpecialTokens: ...
    @property
    def padding(self) -> int: ...
    @property
    def unknown(self) -> int | None: ...
    @property
    def thinking(self) -> bool: ...
    @property
    def lower_cases(self) -> bool:
        """Whether it writes in lower case, with a space between all words and marks."""

    @property
    def lacks_capitals(self) -> bool:
        """Whether it has small letters alone, which would give it away in a study."""

    @property
    def window(self) -> int | None:
        """The most tokens that a prompt and its reply may have together, if there is a limit."""

    def own_strategies(self) -> list[Strategy]:
        """What answers where no strategy is named: the first that has all the settings given."""

    def search_defaults(self, strategy: Strategy) -> dict[str, Any]:
        """The model's own values for the settings that `strategy` was not given."""

    def largest_batch(self, rules: Rules) -> int:
        """The most contexts to search at once, unless users say otherwise."""

    def encode_context(self, context: Context, reply_tokens: int = 0) -> FittedPrompt:
        """Cut to fit, with room for a reply of so many tokens."""

    def pair(self, context: Context | None, reply: str) -> Pair:
        """A reply with its end token, in its context. None is a context that says nothing."""

    def encode_prefill(self, text: str) -> list[int]:
        """The tokens with which it would write `text` as the beginning of a reply."""

    def encode(self, text: str) -> list[int]: ...
    def decode(self, tokens: list[int]) -> str: ...

    def spellings(self) -> list[bytes]:
        """The bytes that each token adds to a reply."""

    def as_written(self, text: str) -> str:
        """`text` as this model would spell it in a reply."""

    def width(self, tokens: int) -> int:
        """The padded length of a context. Each different one is compiled."""

    def stepper(self, precision: str, mesh: Mesh) -> Any:
        """What `search` takes as its model, on every device."""

    def score(self, stepper: Any, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
        """log p(reply | context) of each pair."""


def open_model(
    name: PathLike | None, relative_to: Path = Path(), thinking: bool = False
) -> DialogueModel:
    """The model that `name` stands for. A folder is looked for from `relative_to`."""
    folder, remote = _folder(name, relative_to), is_remote(name, relative_to)
    if not is_pretrained(name, relative_to):
        if thinking:
            raise JaxdialError("Only chat models have a switch for thinking. Leave --thinking out.")
        return load_model(folder)
    from jaxdial.models.transformers.language_model import LanguageModel

    if remote:
        return LanguageModel.from_hub(str(name), thinking)
    if (folder / hub.ADAPTER_CONFIG).is_file():
        return LanguageModel.from_adapter(folder, str(folder), thinking)
    return LanguageModel(folder, str(folder), thinking)


def is_remote(name: PathLike | None, relative_to: Path = Path()) -> bool:
    """Whether `name` is looked for on the Hub."""
    return isinstance(name, str) and hub.could_be_on_the_hub(name, relative_to)


def is_pretrained(name: PathLike | None, relative_to: Path = Path()) -> bool:
    """Whether `name` stands for a transformer. Nothing is downloaded to tell."""
    folder = _folder(name, relative_to)
    if is_remote(name, relative_to) or (folder / hub.ADAPTER_CONFIG).is_file():
        return True
    config = folder / hub.CONFIG
    return config.is_file() and '"model_type"' in hub.read_text(config)


def _folder(name: PathLike | None, relative_to: Path) -> Path:
    return BUNDLED if name is None else relative_to / Path(name).expanduser()
