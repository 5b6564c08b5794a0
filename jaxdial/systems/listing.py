"""A TOML file that lists the systems to compare. A study's `study.toml` is one."""

import logging
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike, read_lines
from jaxdial.support.settings import Checked
from jaxdial.systems.config import EndpointSystem, HumanSystem, ModelSystem, StoredSystem

log = logging.getLogger(__name__)

Compared = ModelSystem | EndpointSystem | StoredSystem


class _Listing(Checked):
    model_config = ConfigDict(extra="ignore")  # the rest of a study's settings

    systems: list[Annotated[Compared | HumanSystem, Field(discriminator="kind")]] = Field(
        min_length=1, max_length=200
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({system.name.casefold() for system in self.systems}) < len(self.systems):
            raise ValueError("two systems have the same name")
        return self


def listed_systems(settings: dict[str, Any], place: PathLike) -> list[Compared]:
    """The `systems` among the `settings` of the file `place`, without any that is human."""
    if not settings.get("systems"):
        raise JaxdialError(f"{place}: lists no systems. Add a [[systems]] table for each.")
    with explaining(place):
        listed = _Listing.model_validate(with_kinds(settings)).systems
    for system in listed:
        if isinstance(system, HumanSystem):
            log.warning("%s: leaves out %r, which is a person.", place, system.name)
    return [system for system in listed if not isinstance(system, HumanSystem)]


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a user's TOML file."""
    try:
        return tomllib.loads("\n".join(line for _, line in read_lines(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise JaxdialError(f"{path}: is not valid TOML: {error}.") from error


def with_kinds(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` in which each of the `systems` that names no kind is a model."""
    if isinstance(systems := settings.get("systems"), list):
        kinds = [{"kind": "model"} | s if isinstance(s, dict) else s for s in systems]
        return settings | {"systems": kinds}
    return settings


@contextmanager
def explaining(source: PathLike) -> Iterator[None]:
    """Turn the refusal of a setting in the file `source` into a message that names its place."""
    try:
        yield
    except ValidationError as error:
        # The value is not shown, since it may be a key that was pasted in by mistake.
        problem = error.errors()[0]
        place = " ".join(f"number {p + 1}" if isinstance(p, int) else p for p in problem["loc"])
        reason = problem["msg"].removeprefix("Value error, ")
        reason = "is not a setting" if problem["type"] == "extra_forbidden" else reason
        where = f"{source}: {place}" if place else source
        raise JaxdialError(f"{where}: {reason}.") from None
