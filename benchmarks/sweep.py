"""A sweep of seven settings on the bundled model, with its compilation and without."""

from pathlib import Path

import jaxdial
from benchmarks.measuring import Report, Result, compile_afresh, seconds

MESSAGES = ["hi! what do you do for fun?", "do you have any pets?", "what is your job?", "hello"]
SETTINGS = [
    {},
    {"seed": 1},
    {"temperature": 0.7},
    {"top_p": 0.9},
    {"top_k": 40},
    {"length_penalty": 1.0},
    {"repetition_penalty": 1.2},
]


def measure(data: Path) -> Report:
    """Time sampling under each of `SETTINGS`. The messages are fixed, so `data` is not read."""
    compile_afresh()
    bot = jaxdial.load()

    def sweep() -> None:
        for settings in SETTINGS:
            bot.reply_batch(MESSAGES, strategy=jaxdial.Sample(**settings))

    first = seconds(sweep)
    what = f"a sweep of {len(SETTINGS)} settings"
    return Report([Result(what, first, "once compiled", seconds(sweep), "s")], [])
