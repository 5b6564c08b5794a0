"""What preferences say without sampling: who beat whom, and what their design can show."""

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings import Preferences
from jaxdial.ratings.values import LEFT, RIGHT

# A fair coin falls on one side this often in a row once in 500 tries.
_CHOICES_TO_BE_SORTED = 10
_ROUNDING_ERROR = 1e-6


def by_sides(preferences: Preferences, values: Floats) -> Floats:
    """[systems, systems] the sum of `values` [choices] for each left and right system."""
    shape = (len(preferences.system_names),) * 2
    return sparse.coo_array((values, (preferences.left, preferences.right)), shape).toarray()


def wins(preferences: Preferences) -> Floats:
    """[systems, systems] the wins of the row over the column, with a tie as half a win."""
    outcome = preferences.outcome
    return by_sides(preferences, outcome) + by_sides(preferences, 1 - outcome).T


def rough_strengths(preferences: Preferences) -> Floats:
    """[systems] the mode of the plain Bradley–Terry model, under the prior N(0, 2²)."""
    won = wins(preferences)

    def loss_and_gradient(strengths: Floats) -> tuple[float, Floats]:
        lead = strengths[:, None] - strengths
        upsets = won * expit(-lead)
        loss = np.sum(won * np.logaddexp(0, -lead)) + strengths @ strengths / 8
        return loss, upsets.sum(axis=0) - upsets.sum(axis=1) + strengths / 4

    return optimize.minimize(loss_and_gradient, np.zeros(len(won)), jac=True, method="L-BFGS-B").x


def sorted_by_winner(preferences: Preferences) -> bool:
    """Whether the winner always stands on one side, so that the sides cannot be those shown."""
    fewer, more = sorted(int(np.sum(preferences.outcome == side)) for side in (LEFT, RIGHT))
    return fewer == 0 and more >= _CHOICES_TO_BE_SORTED


def side_is_confounded(preferences: Preferences) -> bool:
    """Whether a bias for one side cannot be told from strength.

    That is so if some strengths would give the left system a lead of 1 in every choice, as they
    would where a baseline is always on the left.
    """
    met = by_sides(preferences, np.ones(len(preferences.outcome))) > 0
    either = met + met.T.astype(float)
    laplacian = np.diag(either.sum(axis=1)) - either
    mimic = np.linalg.lstsq(laplacian, met.sum(axis=1) - met.sum(axis=0))[0]
    misfit = np.abs(mimic[:, None] - mimic - 1)[met].max()
    return bool(misfit < _ROUNDING_ERROR) or sorted_by_winner(preferences)
