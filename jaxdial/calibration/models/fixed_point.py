"""Anderson's acceleration of a slow or swinging iteration x ← f(x) (Walker and Ni, 2011)."""

from collections import deque

import numpy as np

from jaxdial.calibration.models.evidence import Floats

_MEMORY, _DAMPING, _RIDGE = 6, 0.7, 1e-6
_LONGEST_LEAP = 0.5  # beyond the plain step, in the weighted norm
_SETBACK = 2.0  # a residual that grows by this factor shows that the history misleads


class Accelerator:
    """Extrapolates from the last few steps. `weights` [size] scale each coordinate's residual."""

    def __init__(self, weights: Floats) -> None:
        self._weights = weights
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)

    def next_point(self, point: Floats, image: Floats) -> Floats:
        """Where to evaluate f next, given that f(`point`) = `image`."""
        residual, plain = self._weights * (image - point), point + _DAMPING * (image - point)
        if self._history and _norm(residual) > _SETBACK * _norm(self._history[-1][0]):
            self._history.clear()
        self._history.append((residual, plain))
        residuals, plains = (np.diff(part, axis=0) for part in zip(*self._history, strict=True))
        gram = residuals @ residuals.T
        gram += np.diag(_RIDGE * gram.diagonal() + 1e-30)
        leap = -np.linalg.solve(gram, residuals @ residual) @ plains
        return np.asarray(plain + leap / max(1, _norm(self._weights * leap) / _LONGEST_LEAP))


def _norm(vector: Floats) -> float:
    return float(np.linalg.norm(vector))
