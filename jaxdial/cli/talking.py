"""`jaxdial decode` with one conversation: a message, or a chat."""

import logging
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from jaxdial.cli.decode_tables import print_candidates, print_reply
from jaxdial.cli.terminal import print_json, printable_lines
from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.display import displayed
from jaxdial.conversation.replies import Reply, reply_record
from jaxdial.decoding.selection import Selector
from jaxdial.search import Strategy
from jaxdial.support.progress import elapsed

if TYPE_CHECKING:
    from jaxdial.decoding.decoder import Decoder

log = logging.getLogger(__name__)

_COMMANDS = "/more lists the other candidates, /reset starts again, and /quit or Ctrl-D leaves."


def answer(
    decoder: "Decoder",
    context: Context,
    strategies: list[Strategy],
    selector: Selector,
    as_json: bool,
) -> None:
    """Print each strategy's reply to `context`, with its candidates."""
    from jaxdial.models.lstm.folder import TrainedModel
    from jaxdial.support.tuning import tuned_for_one_reply

    found = {}
    tuned = tuned_for_one_reply if isinstance(decoder.model, TrainedModel) else nullcontext
    for strategy in strategies:
        with tuned():
            reply = _reply(decoder, context, strategy, selector)
        found[strategy.name] = reply_record(reply)
        if not as_json:
            print_reply(strategy.name, reply)
    if as_json:
        print_json({"signature": decoder.signature(strategies, selector), "strategies": found})


def chat(decoder: "Decoder", persona: list[str], strategy: Strategy, selector: Selector) -> None:
    """Answer each line of standard input, until it ends."""
    log.info("Type a message. %s", _COMMANDS)
    as_people_write: Callable[[str], str] = displayed if decoder.model.lower_cases else str
    history: list[str] = []
    reply = Reply("", ())
    while (message := _ask()) not in (None, "/quit", "/exit"):
        if message == "/reset":
            history, reply = [], Reply("", ())
        elif message == "/more":
            _print_others(reply, as_people_write)
        elif message:
            reply = _reply(decoder, Context([*history, message], persona), strategy, selector)
            history += [message, reply.text]
            text = printable_lines(as_people_write(reply.text)) or "(no reply)"
            cut_off = " [cut off]" if reply.chosen and reply.chosen.truncated else ""
            print(f"bot: {text}{cut_off}", flush=True)


def _reply(decoder: "Decoder", context: Context, strategy: Strategy, selector: Selector) -> Reply:
    # Compiling shows a clock of its own.
    decoder.prepare(decoder.encode([context], strategy), strategy, 1)
    with elapsed(f"writing with {strategy.name}"):
        return decoder.answer([context], strategy, 1, selector)[0]


def _print_others(reply: Reply, spelling: Callable[[str], str]) -> None:
    others = [one for one in reply.candidates if one.text != reply.text]
    if others:
        print_candidates([replace(one, text=spelling(one.text)) for one in others])
    else:
        log.info("There are no other candidates.")


def _ask() -> str | None:
    try:
        return input("you: " if sys.stdin.isatty() else "").strip()
    except EOFError:
        return None
