"""What all commands share: how flags may repeat, and how a command is stopped."""

import signal
from copy import copy
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

from jaxdial.support.errors import JaxdialError, listed


class Terminated(KeyboardInterrupt):
    """SIGTERM has come. It unwinds the command just as Ctrl-C does."""


def exit_status(interrupt: KeyboardInterrupt) -> int:
    """What shells report for a process that this signal has ended."""
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)


class StrictCommand(TyperCommand):
    """A command that refuses two values for one flag, and that ends cleanly on SIGTERM."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = list(args)
        # First, so that `--help` and a mistyped flag are answered as ever.
        rest = super().parse_args(ctx, args)
        self._refuse_second_values(ctx, typed)
        return rest

    def invoke(self, ctx: Any) -> Any:
        earlier = signal.signal(signal.SIGTERM, _raise_terminated)
        try:
            return super().invoke(ctx)
        except Terminated as interrupt:
            raise typer.Exit(exit_status(interrupt)) from None
        finally:
            signal.signal(signal.SIGTERM, earlier)

    def _refuse_second_values(self, context: Any, arguments: list[str]) -> None:
        """The parser keeps only a flag's last value, so parse again as if each could repeat."""
        probe = copy(self)
        probe.params = [copy(parameter) for parameter in self.params]
        options = [parameter for parameter in probe.params if isinstance(parameter, TyperOption)]
        single = [one for one in options if not (one.multiple or one.is_flag or one.count)]
        for option in single:
            option.multiple = True
        values, _, _ = probe.make_parser(context).parse_args(arguments)
        for option in single:
            given = dict.fromkeys(values.get(str(option.name), ()))
            if len(given) > 1:
                texts = [value if isinstance(value, str) else " ".join(value) for value in given]
                raise JaxdialError(
                    f"{option.opts[0]} is given more than once: {listed(texts)}. Pass one of them."
                )


def make_strict(app: typer.Typer) -> None:
    """Make every command of `app`, and of its groups, a `StrictCommand`."""
    for command in app.registered_commands:
        command.cls = StrictCommand
    for group in app.registered_groups:
        if group.typer_instance:
            make_strict(group.typer_instance)


def _raise_terminated(*_: object) -> NoReturn:
    raise Terminated
