"""A system as a `[[systems]]` table describes it."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from jaxdial.models.settings import Precision
from jaxdial.search.strategies import Strategy, named_strategy
from jaxdial.support.settings import Checked, Seconds


class _System(Checked):
    name: str = Field(pattern=r"^\S(.{0,98}\S)?$")


class ModelSystem(_System):
    """Its further keys are the strategy's settings."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["model"] = "model"
    model: str | None = None
    precision: Precision = "float32"
    strategy: str = "iter-beam"
    select: str = "score"

    def search(self) -> Strategy:
        return named_strategy(self.strategy, self.model_extra or {})

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        self.search()
        return self


class EndpointSystem(_System):
    kind: Literal["endpoint"]
    # A user name or a query in the address could hold a secret, and the address is stored.
    base_url: str = Field(pattern=r"^https?://[^\s@?#]+$")
    model: str
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    prompt: str = (
        "You are chatting with a stranger. Reply in one or two short sentences. About you:"
    )
    options: dict[str, JsonValue] = Field(default_factory=dict)
    timeout_seconds: Seconds = 30
    retries: int = Field(default=2, ge=0, le=10)

    @model_validator(mode="after")
    def _plain_requests(self) -> Self:
        if taken := self.options.keys() & {"model", "messages", "stream", "api_key"}:
            raise ValueError(f"options may not set {', '.join(sorted(taken))}")
        return self


class HumanSystem(_System):
    kind: Literal["human"]


System = Annotated[ModelSystem | EndpointSystem | HumanSystem, Field(discriminator="kind")]
