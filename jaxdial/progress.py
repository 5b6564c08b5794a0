"""Progress bars, on standard error. They show when the `jaxdial` logger does."""

import logging
import sys
from typing import NoReturn, TypeAlias

from tqdm import tqdm

ProgressBar: TypeAlias = "tqdm[NoReturn]"


def progress_bar(
    label: str, total: int | None, unit: str, initial: int = 0, delay: float = 0
) -> ProgressBar:
    """A bar with the rate and the time left. Into a log file it writes twice a minute."""
    return tqdm(
        desc=label,
        total=total,
        unit=f" {unit}",
        initial=initial,
        delay=delay,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        disable=not logging.getLogger("jaxdial").isEnabledFor(logging.INFO),
        maxinterval=60,
        smoothing=0.05,
        dynamic_ncols=True,
    )
