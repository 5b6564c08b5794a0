"""`jaxdial decode`: one message, a file of dialogues, or a chat."""

import logging
import sys
from contextlib import nullcontext
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jaxdial.cache import keep_compiled_programs
from jaxdial.cli import hosts
from jaxdial.cli.decode_tables import print_candidates, print_report
from jaxdial.cli.options import given, only_with, with_settings
from jaxdial.cli.search_flags import SEARCH_SETTINGS, build_strategies
from jaxdial.cli.terminal import print_json, printable
from jaxdial.dialogue import Example, examples_of
from jaxdial.errors import JaxdialError
from jaxdial.files import atomic_write, require_free
from jaxdial.search import Strategy
from jaxdial.settings import Precision

if TYPE_CHECKING:
    from jaxdial.decoding import Decoder

log = logging.getLogger(__name__)


@with_settings(SEARCH_SETTINGS)
def decode(
    message: Annotated[
        list[str] | None,
        Argument(help="The conversation so far, one turn each; the last is yours."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="A model folder, or a name on the Hugging Face Hub.",
            show_default="the bundled model",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        Option(help="greedy, beam or iter-beam. Repeat it to compare.", show_default="iter-beam"),
    ] = None,
    persona: Annotated[
        list[str] | None, Option(help="A line of the model's persona. Repeat it for more.")
    ] = None,
    chat: Annotated[bool, Option("--chat", help="Talk with the model.")] = False,
    data: Annotated[Path | None, Option(help="Answer every turn of this dialogue file.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Only the first so many replies.")] = None,
    output: Annotated[Path | None, Option(help="Save every candidate here, as JSON Lines.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the --output file.")] = False,
    batch_size: Annotated[
        int | None, Option(min=1, max=4096, help="Contexts searched at once.")
    ] = None,
    precision: Annotated[
        Precision, Option(help="Of the decoder's products. Only float32 is exact.")
    ] = "float32",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    distributed: hosts.Distributed = False,
    coordinator: hosts.Coordinator = None,
    num_processes: hosts.NumProcesses = None,
    process_id: hosts.ProcessId = None,
    **settings: Any,
) -> None:
    """Search for replies: to a MESSAGE, to every turn of --data, or in a --chat."""
    if sum(map(bool, (message, data, chat))) != 1:
        raise JaxdialError('Pass one of: a message (as in "hi!"), --data FILE, or --chat.')
    only_with("a message or --chat", not data, persona=persona)
    only_with("a message or --data", not chat, json=as_json)
    only_with("--data", data, limit=limit, output=output, batch_size=batch_size)
    only_with("--data", data, distributed=distributed, coordinator=coordinator)
    only_with("--output", output, overwrite=overwrite)
    strategies = build_strategies(strategy or ["iter-beam"], given(settings))
    if chat and len(strategies) > 1:
        raise JaxdialError("--chat uses one strategy. Pass one --strategy.")
    if output:
        require_free(output, "--output", overwrite, data)
    examples = _read_examples(data, limit) if data else []

    with hosts.joined_hosts(distributed, coordinator, num_processes, process_id) as reports:
        decoder = _load(model, precision, everywhere=bool(data))
        if message:
            _answer(decoder, message, persona or [], strategies, as_json)
        elif chat:
            _chat(decoder, persona or [], strategies[0])
        else:
            report = _evaluate(
                decoder, examples, strategies, batch_size, output if reports else None
            )
            if reports:
                (print_json if as_json else print_report)(report)


def _load(model: str | None, precision: str, everywhere: bool) -> "Decoder":
    from jaxdial.decoding import load_decoder
    from jaxdial.devices import all_devices, one_device

    keep_compiled_programs()
    mesh = all_devices() if everywhere else one_device()
    return load_decoder(model, precision, mesh)


def _evaluate(
    decoder: "Decoder",
    examples: list[Example],
    strategies: list[Strategy],
    batch_size: int | None,
    output: Path | None,
) -> dict[str, Any]:
    from jaxdial.evaluation import evaluate

    with atomic_write(output) if output else nullcontext() as file:
        return evaluate(decoder, examples, strategies, batch_size, file)


def _read_examples(data: Path, limit: int | None) -> list[Example]:
    from jaxdial.corpus import read_dialogues

    return list(islice(examples_of(read_dialogues(data)), limit and min(limit, sys.maxsize)))


def _answer(
    decoder: "Decoder",
    history: list[str],
    persona: list[str],
    strategies: list[Strategy],
    as_json: bool,
) -> None:
    from jaxdial.responder import Responder

    replies = {}
    for strategy in strategies:
        replies[strategy.name] = Responder(decoder).reply(
            history, persona=persona, strategy=strategy
        )
        if not as_json:
            print_candidates(strategy.name, replies[strategy.name])
    if as_json:
        found = {name: asdict(reply) for name, reply in replies.items()}
        print_json({"signature": decoder.signature(strategies), "strategies": found})


def _chat(decoder: "Decoder", persona: list[str], strategy: Strategy) -> None:
    from jaxdial.responder import Responder

    log.info("Type a message. /reset starts again; /quit or Ctrl-D leaves.")
    history: list[str] = []
    while (message := _ask()) not in (None, "/quit", "/exit"):
        if message == "/reset":
            history.clear()
        elif message:
            reply = Responder(decoder).reply(
                [*history, message], persona=persona, strategy=strategy
            )
            history += [message, reply.text]
            print(f"bot: {printable(reply.text) or '(no reply)'}", flush=True)


def _ask() -> str | None:
    try:
        return input("you: " if sys.stdin.isatty() else "").strip()
    except EOFError:
        return None
