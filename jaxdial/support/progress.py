"""Progress bars, on standard error. They show when the `jaxdial` logger does.

They are tqdm's, like those of the downloads: rich's show nothing in a log file until they end.
"""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeAlias

from tqdm import tqdm

ProgressBar: TypeAlias = "tqdm[NoReturn]"


def progress_bar(
    label: str, total: int | None, unit: str, initial: int = 0, delay: float = 0
) -> ProgressBar:
    """A bar with the rate and the time left. Into a log file it writes twice a minute.

    Args:
        label: What is being done.
        total: How many units there are, if that is known.
        unit: What is counted.
        initial: How many units were done before.
        delay: The seconds before it first shows.
    """
    return tqdm(
        desc=label,
        total=total,
        unit=f" {unit}",
        initial=initial,
        delay=delay,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        disable=_quiet(),
        maxinterval=60,
        smoothing=0.05,
        dynamic_ncols=True,
    )


@contextmanager
def elapsed(label: str) -> Iterator[None]:
    """A clock, for slow work whose end cannot be foreseen. Quick work shows nothing."""
    done = threading.Event()

    def tick() -> None:
        if done.wait(3):
            return
        if not sys.stderr.isatty():
            logging.getLogger("jaxdial").info(label)
            return
        with tqdm(desc=label, bar_format="{desc}: {elapsed}", leave=False, disable=_quiet()) as bar:
            while not done.wait(1):
                bar.refresh()

    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()


def _quiet() -> bool:
    return not logging.getLogger("jaxdial").isEnabledFor(logging.INFO)
