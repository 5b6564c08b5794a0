"""`jaxdial decode` with one conversation: a message, or a chat."""

import logging
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from jaxdial.cli.decode_tables import print_candidates
from jaxdial.cli.terminal import print_json, printable
from jaxdial.conversation.dialogues import Context
from jaxdial.decoding.selection import Selector
from jaxdial.search import Strategy

if TYPE_CHECKING:
    from jaxdial.decoding.decoder import Decoder

log = logging.getLogger(__name__)


def answer(
    decoder: "Decoder",
    context: Context,
    strategies: list[Strategy],
    selector: Selector,
    as_json: bool,
) -> None:
    found = {}
    for strategy in strategies:
        (reply,) = decoder.answer([context], strategy, 1, selector)
        found[strategy.name] = asdict(reply)
        if not as_json:
            print_candidates(strategy.name, reply)
    if as_json:
        print_json({"signature": decoder.signature(strategies, selector), "strategies": found})


def chat(decoder: "Decoder", persona: list[str], strategy: Strategy, selector: Selector) -> None:
    log.info("Type a message. /reset starts again; /quit or Ctrl-D leaves.")
    history: list[str] = []
    while (message := _ask()) not in (None, "/quit", "/exit"):
        if message == "/reset":
            history.clear()
        elif message:
            (reply,) = decoder.answer(
                [Context([*history, message], persona)], strategy, 1, selector
            )
            history += [message, reply.text]
            print(f"bot: {printable(reply.text) or '(no reply)'}", flush=True)


def _ask() -> str | None:
    try:
        return input("you: " if sys.stdin.isatty() else "").strip()
    except EOFError:
        return None
