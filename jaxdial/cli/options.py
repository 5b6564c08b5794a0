"""Flags made from a list of settings, so that each setting is declared once."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NamedTuple

import typer

Command = Callable[..., None]


class Setting(NamedTuple):
    """A flag to be made. `default` is text for `--help`, and `panel` the heading there."""

    name: str
    type: Any
    help: str
    default: str
    panel: str


def with_settings(settings: Iterable[Setting]) -> Callable[[Command], Command]:
    """Give a command one flag per setting. Its `**keywords` get them, as None when not given."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        fixed = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [_parameter(setting) for setting in settings]
        command.__signature__ = signature.replace(parameters=fixed + added)  # type: ignore[attr-defined]
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
        return command

    return decorate


def _parameter(setting: Setting) -> inspect.Parameter:
    option = typer.Option(
        help=setting.help, show_default=setting.default, rich_help_panel=setting.panel
    )
    return inspect.Parameter(
        setting.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[setting.type | None, option],
    )


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Those of `flags` that the user gave."""
    return {name: value for name, value in flags.items() if value is not None}
