"""Settings that are checked when they are made, and their names as flags."""

from numbers import Integral
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jaxdial.support.errors import JaxdialError

Size = Annotated[int, Field(ge=1, le=16_384)]
Count = Annotated[int, Field(ge=1, lt=2**31)]
Steps = Annotated[int, Field(ge=0, lt=2**31)]
Seconds = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Checked(BaseModel):
    """Frozen settings that refuse unknown names and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, flags: dict[str, Any]) -> Self:
        """A copy with those `flags` that are fields of this class."""
        own = {name: value for name, value in flags.items() if name in type(self).model_fields}
        try:
            return self.model_validate(self.model_dump() | own)
        except ValidationError as error:
            problem = error.errors()[0]
            name = flag_name(str(problem["loc"][0]))
            raise JaxdialError(f"{name} {problem['input']}: {problem['msg']}.") from error


def flag_name(setting: str) -> str:
    """The flag of a setting: `--beam-size` for `beam_size`."""
    return "--" + setting.replace("_", "-")


def one_or_several(given: Any) -> list[Any]:
    """The values of a keyword whose flag may be repeated."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def require_counts(**flags: object) -> None:
    """Refuse any of `flags` that is given, and is not a whole number from 1 up."""
    for name, value in flags.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
            raise JaxdialError(f"{flag_name(name)} must be at least 1 and whole, not {value!r}.")


def only_with(needed: str, present: object, **flags: object) -> None:
    """Refuse any of `flags` that is set, unless what they need is `present`. `needed` names it."""
    for name, value in flags.items():
        if value and not present:
            raise JaxdialError(f"{flag_name(name)} goes with {needed}. Leave it out.")
