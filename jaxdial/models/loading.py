"""Any model by its name: the bundled one, a folder, or one on the Hugging Face Hub."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.dialogues import Context
from jaxdial.models.batching import Pair
from jaxdial.models.lstm.folder import BUNDLED, load_model
from jaxdial.models.transformers import hub
from jaxdial.search.constraints import SpecialTokens
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike


class DialogueModel(Protocol):
    """What lies between text and the search."""

    @property
    def digest(self) -> str: ...
    @property
    def max_context(self) -> int: ...
    @property
    def largest_batch(self) -> int: ...
    @property
    def special(self) -> SpecialTokens: ...
    @property
    def padding(self) -> int: ...
    @property
    def unknown(self) -> int | None: ...

    def encode_context(self, context: Context, reply_tokens: int = 0) -> list[int]:
        """Cut to fit, with room for a reply of so many tokens."""

    def encode_reply(self, text: str) -> list[int]:
        """With the end token."""

    def decode(self, tokens: list[int]) -> str: ...

    def width(self, tokens: int) -> int:
        """The padded length of a context. Each different one is compiled."""

    def stepper(self, precision: str, mesh: Mesh) -> Any:
        """What `search` takes as its model, on every device."""

    def score(self, stepper: Any, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]: ...


def open_model(name: PathLike | None, relative_to: Path = Path()) -> DialogueModel:
    """The model that `name` stands for. A folder is looked for from `relative_to`."""
    if name is None:
        return load_model(BUNDLED)
    folder = relative_to / Path(name).expanduser()
    remote = isinstance(name, str) and hub.could_be_on_the_hub(name, relative_to)
    if not remote and not _is_pretrained(folder):
        return load_model(folder)
    if not find_spec("tokenizers"):
        what = (
            "is not a model folder here, and one from the Hub" if remote else "is pretrained, which"
        )
        raise JaxdialError(f'{name}: {what} needs an extra: pip install ".[pretrained]"')
    from jaxdial.models.transformers.language_model import LanguageModel

    return LanguageModel.from_hub(str(name)) if remote else LanguageModel(folder, str(folder))


def _is_pretrained(folder: Path) -> bool:
    config = folder / hub.CONFIG
    return config.is_file() and '"model_type"' in hub.read_text(config)
