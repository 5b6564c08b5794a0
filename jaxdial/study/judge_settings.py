"""A judge as a `[[judges]]` table describes it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.settings import Seconds
from jaxdial.systems.config import PATIENT_SECONDS, EndpointTable, PinnedEndpoint

# These decide only whether an answer is complete, and may have to be raised halfway.
_LIMITS_OF_LENGTH = ("max_tokens", "max_completion_tokens")


class Judge(EndpointTable):
    """An endpoint that answers a study's questions.

    Attributes:
        name: Its name for `--judge`, and that of its file of verdicts.
        prompt: The owner's guidance, such as a rubric, which is added to the instructions.
        json_schema: Whether the server is told to allow only well-formed answers.
    """

    name: str = Field(default="judge", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$")
    kind: Literal["endpoint"] = "endpoint"
    prompt: str = ""
    json_schema: bool = True
    timeout_seconds: Seconds = PATIENT_SECONDS

    @property
    def pinned(self) -> dict[str, Any]:
        """All that decides its verdicts. Defaults are left out, so a new setting is no change."""
        names = {*PinnedEndpoint.model_fields, "json_schema"} - {"options"}
        options = {k: v for k, v in self.options.items() if k not in _LIMITS_OF_LENGTH}
        settings = self.model_dump(include=names, exclude_defaults=True)
        return settings | ({"options": options} if options else {})

    def require_unchanged(self, pinned: dict[str, Any], path: Path) -> None:
        """Refuse to mix this judge with the one that wrote `path` under the `pinned` settings."""
        now = self.pinned
        if changes := [
            f"{name} was {_spelt(pinned, name)} and is {_spelt(now, name)}"
            for name in pinned | now
            if pinned.get(name) != now.get(name)
        ]:
            raise JaxdialError(
                f"The judge {self.name!r} has verdicts, and has changed: {'; '.join(changes)}. "
                f"Restore it, or give it a new name, or delete {path} to begin again."
            )


def chosen_judge(judges: Sequence[Judge], name: str | None, config: Path) -> Judge:
    """The judge called `name`, or the only one. `config` is the file that lists them."""
    names = [judge.name for judge in judges]
    if not judges:
        raise JaxdialError(
            f"{config}: names no judge. Add a [[judges]] table at its end, with the base_url and "
            "the model of an OpenAI-compatible endpoint."
        )
    if name is None and len(judges) == 1:
        return judges[0]
    if name not in names:
        fault = "has several judges" if name is None else f"has no judge {name!r}"
        raise JaxdialError(f"{config}: {fault}. Pass --judge with one of {listed(names)}.")
    return judges[names.index(name)]


def _spelt(settings: dict[str, Any], name: str) -> str:
    if name not in settings:
        return "not set"
    return f"{json.dumps(settings[name], ensure_ascii=False):.100}"
