"""A system as a `[[systems]]` table describes it, and the part of it that a study pins."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    HttpUrl,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from jaxdial.decoding.strategies import check_strategy
from jaxdial.models.settings import Precision
from jaxdial.search import Strategy
from jaxdial.support.settings import Checked, Seconds

_Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
_Header = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class _System(Checked):
    name: str = Field(pattern=r"^\S(.{0,98}\S)?$")


class _Decoding(Checked):
    """How a model's replies are found. Further keys are the strategy's settings."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["model"] = "model"
    precision: Precision = "float32"
    strategy: str = "iter-beam"
    select: str = "score"

    @property
    def search_settings(self) -> dict[str, Any]:
        """Those of the strategy's settings that the table gives."""
        return {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in (self.model_extra or {}).items()
        }

    def search(self) -> Strategy:
        """The strategy. A setting that is left out has its class's default, whatever the model."""
        strategy = check_strategy(self.strategy, self.search_settings)
        assert strategy
        return strategy

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        self.search()
        return self


class ModelSystem(_Decoding, _System):
    """A model under one strategy. `model` is a folder, a Hub name, or None for the bundled one."""

    model_config = ConfigDict(extra="allow")

    model: str | None = None


class PinnedModel(_Decoding):
    """All that decides a model's replies. The weights count by their digest, not their place."""

    weights: str
    max_context: int


class PinnedEndpoint(Checked):
    """All that decides an endpoint's replies, as far as can be known here."""

    kind: Literal["endpoint"]
    # A user name or a query in the address could hold a secret, and the address is stored.
    base_url: str = Field(pattern=r"^https?://[^\s@?#/][^\s@?#]*$")
    model: str
    prompt: str = (
        "You are chatting with a stranger. Reply in one or two short sentences. About you:"
    )
    options: dict[str, JsonValue] = Field(default_factory=dict)
    system_role: Literal["system", "developer", "user"] = "system"
    alternate_roles: bool = False

    @field_validator("base_url")
    @classmethod
    def _has_host_and_port(cls, address: str) -> str:
        try:
            HttpUrl(address)
        except ValidationError:
            raise ValueError("is not an address such as http://127.0.0.1:8080/v1") from None
        return address


class EndpointSystem(PinnedEndpoint, _System):
    """An OpenAI-compatible chat endpoint. The settings added here may change during a study."""

    api_key_env: _Variable | None = None
    headers_env: dict[_Header, _Variable] = Field(default_factory=dict)
    timeout_seconds: Seconds = 30
    retries: int = Field(default=2, ge=0, le=10)
    concurrency: int | None = Field(default=None, ge=1, le=1000)
    requests_per_minute: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _plain_requests(self) -> Self:
        if taken := self.options.keys() & {"model", "messages", "stream", "api_key"}:
            raise ValueError(f"options may not set {', '.join(sorted(taken))}")
        return self


class StoredSystem(_System):
    """Replies that were made before. `system` picks one of several in the replies file `path`."""

    kind: Literal["file"]
    path: str = Field(min_length=1)
    system: str | None = None

    def file(self, folder: Path) -> Path:
        """Its replies file, where the table's paths are relative to `folder`."""
        return folder / Path(self.path).expanduser()


class HumanSystem(_System):
    """Another annotator."""

    kind: Literal["human"]


System = Annotated[ModelSystem | EndpointSystem | HumanSystem, Field(discriminator="kind")]


def read_pinned(settings: dict[str, Any]) -> dict[str, Any]:
    """Read a system's pinned settings through today's classes, so that they can be compared.

    Args:
        settings: A bot's `settings`, as this release or an earlier one stored them.

    Returns:
        JSON values by name, with the default of each setting that has been added since. Settings
        that today's classes refuse stay as they are, and so equal no system of today.
    """
    try:
        if settings.get("kind") == "model":
            model = PinnedModel.model_validate(settings)
            settings = model.model_dump() | model.search().settings
        elif settings.get("kind") == "endpoint":
            settings = PinnedEndpoint.model_validate(settings).model_dump()
    except ValidationError:
        return settings
    # Stored tuples come back as lists.
    return dict(json.loads(json.dumps(settings)))
