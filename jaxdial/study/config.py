"""A study's settings, from its `study.toml`."""

import secrets
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from jaxdial.corpus.personas import Persona, read_personas
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import make_folder, read_lines, write_bytes
from jaxdial.support.formats import RecordFormat
from jaxdial.support.settings import Checked, Seconds
from jaxdial.systems.config import System

# The owner's file, with its comments, is never rewritten: the steps apply at each reading.
FORMAT = RecordFormat(upgrades={})
CONFIG = "study.toml"

_HERE = Path(__file__).parent

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Exchanges = Annotated[int, Field(ge=1, le=200)]


class Protocol(Checked):
    """The `[protocol]` table. The template `study.toml` explains each setting."""

    question: str = "How good was your partner in this conversation?"
    scale: tuple[int, int] = (1, 4)
    scale_labels: tuple[str, str] = ("bad", "excellent")
    min_exchanges: Annotated[tuple[Exchanges, ...], Field(min_length=1)] = (5, 6)
    max_exchanges: Exchanges = 30
    conversations_per_system: Count = 50
    max_per_annotator_and_system: Count = 6
    min_per_annotator: Count = 3
    max_per_annotator: Count = 18
    common_spelling: bool | None = None
    min_reply_seconds: float = Field(default=2, ge=0)
    abandon_after_seconds: Seconds = 1200
    pairing_wait_seconds: Seconds = 30
    partner_timeout_seconds: Seconds = 180

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 1 <= self.scale[1] - self.scale[0] <= 10:
            raise ValueError("scale must be the lowest score, then one 1 to 10 points higher")
        if max(self.min_exchanges) > self.max_exchanges:
            raise ValueError("min_exchanges must not be above max_exchanges")
        if self.min_per_annotator > self.max_per_annotator:
            raise ValueError("min_per_annotator must not be above max_per_annotator")
        return self


class Limits(Checked):
    """The `[limits]` table, which bounds what one browser can send."""

    message_characters: int = Field(default=4000, ge=1, le=20_000)
    requests_per_minute: Count = 240
    arrivals_per_minute: Count = 600


class Crowd(Checked):
    """The `[crowd]` table: how a platform's workers are recognized and sent back."""

    id_parameters: tuple[str, ...] = ("PROLIFIC_PID", "workerId")
    require_id: bool = False
    completion_code: str = ""
    redirect_url: str = Field(default="", pattern=r"^(https?://\S+)?$")
    no_place_advice: str = (
        "If you came from a crowd platform, return the task there instead of submitting it. "
        "You can also try this link again later."
    )


class StudyConfig(Checked):
    """A whole `study.toml`, checked."""

    format_version: int = FORMAT.version
    title: str = "Chat and rate"
    instructions: str
    consent: str
    personas: str | None = None
    protocol: Protocol = Protocol()
    limits: Limits = Limits()
    crowd: Crowd = Crowd()
    systems: list[System] = Field(min_length=1, max_length=200)

    @property
    def human(self) -> str | None:
        """The name of the system that is another annotator, if there is one."""
        return next((system.name for system in self.systems if system.kind == "human"), None)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({system.name.casefold() for system in self.systems}) < len(self.systems):
            raise ValueError("two systems have the same name")
        if sum(system.kind == "human" for system in self.systems) > 1:
            raise ValueError("only one system can be human")
        return self


def create_study(folder: Path) -> None:
    """Write the template into `folder`, with a completion code of its own."""
    if (folder / CONFIG).exists():
        raise JaxdialError(f"{folder}: holds a study already. Pass another folder.")
    make_folder(folder)
    template = (_HERE / CONFIG).read_text("utf-8")
    code = secrets.token_hex(4).upper()
    write_bytes(folder / CONFIG, template.replace("COMPLETION_CODE", code).encode())


def read_config(folder: Path) -> StudyConfig:
    """Read and check the `study.toml` in `folder`."""
    path = folder / CONFIG
    if not path.is_file():
        raise JaxdialError(f"{folder}: has no {CONFIG}. Make one with `jaxdial study init`.")
    try:
        settings = tomllib.loads("\n".join(line for _, line in read_lines(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise JaxdialError(f"{path}: is not valid TOML: {error}.") from error
    settings = FORMAT.read(settings, path)
    try:
        return StudyConfig.model_validate(_with_kinds(settings))
    except ValidationError as error:
        # The value is not shown, since it may be a key that was pasted in by mistake.
        problem = error.errors()[0]
        place = " ".join(f"number {p + 1}" if isinstance(p, int) else p for p in problem["loc"])
        reason = problem["msg"].removeprefix("Value error, ")
        reason = "is not a setting" if problem["type"] == "extra_forbidden" else reason
        where = f"{path}: {place}" if place else path
        raise JaxdialError(f"{where}: {reason}.") from None


def _with_kinds(settings: dict[str, Any]) -> dict[str, Any]:
    if isinstance(systems := settings.get("systems"), list):
        kinds = [{"kind": "model"} | s if isinstance(s, dict) else s for s in systems]
        return settings | {"systems": kinds}
    return settings


def study_personas(folder: Path, config: StudyConfig) -> list[Persona]:
    """The personas that conversations draw from: the study's own, or the bundled ones."""
    return read_personas(folder / Path(config.personas).expanduser() if config.personas else None)
