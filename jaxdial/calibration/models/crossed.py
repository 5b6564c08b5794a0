"""The model behind `fitted` and `ordinal`. Annotator j's hidden score of system i is

    M_i + B_j + T_ij + P_k + U_ik + C_c + R_t + noise

M is the system's quality, B the annotator's bias and T their taste for that system. P is how hard
prompt k is, U how well it suits the system, C how well conversation c went, and R the effect of
turn t. `groups` leaves out what the ratings cannot show, and `confounding` gives B its mean x · γ.

In `points` the hidden score is the rating itself. In `levels` a rating says between which two
thresholds it lies. A system's score is the mean over all annotators, prompts and conversations,
seen or not.

Shapes: N ratings, I systems, F fixed effects: M, γ and R, and then any thresholds.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import linalg, sparse

from jaxdial.calibration.models.confounding import confounding_prior
from jaxdial.calibration.models.contrasts import find_contrasts
from jaxdial.calibration.models.evidence import Floats, annotator_means
from jaxdial.calibration.models.groups import BIAS, find_groups, lay_out
from jaxdial.calibration.models.mixed import NOISE, Marginals, indicators
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.ratings import Ratings

_TURN_PRIOR, _MOST_TURNS = 0.4, 50
# Keeps γ's prior proper in the directions in which it is 0.
_LEAST_CONFOUNDING = 1e-3

# Spreads by name, as numbers or as [draws].
NamedSpreads = Mapping[str, Any]


class CrossedEffects:
    """The effects that bear on some ratings, with room for so many `thresholds` among the fixed.

    Attributes:
        design: [N, F − thresholds] the fixed effects of each rating.
        layout: All the other effects.
    """

    def __init__(self, ratings: Ratings, thresholds: int) -> None:
        self._systems = systems = len(ratings.system_names)
        self._confounding, turns = _confounding(ratings), _turns(ratings)
        # γ acts through the biases, so no rating has it.
        unseen = sparse.csr_array((len(ratings.score), len(self._confounding)))
        self.design = sparse.hstack([indicators(ratings.system, systems), unseen, turns], "csr")
        self._turns = slice(systems + len(self._confounding), self.design.shape[1])
        fixed, bias_means = self.design.shape[1] + thresholds, None
        # What the whole population has of the effects that are not 0 on average.
        self._average = np.zeros(fixed)
        self._average[self._turns] = turns.sum(axis=0) / len(ratings.score)
        if len(self._confounding):
            shares = annotator_means(ratings)[:, :-1]
            bias_means = shares @ sparse.eye_array(systems, fixed, k=systems)
            self._average += bias_means.mean(axis=0)
        self.layout = lay_out(find_groups(ratings, bias_means), ratings.system, fixed)

    def precision(self, quality_spread: float) -> Floats:
        """That of the prior of M, γ and R, in units of one system's spread of hidden scores."""
        jitter = _LEAST_CONFOUNDING**2 * np.eye(len(self._confounding))
        blocks = (
            np.eye(self._systems) / quality_spread**2,
            np.linalg.inv(self._confounding @ self._confounding.T + jitter),
            np.eye(self._turns.stop - self._turns.start) / _TURN_PRIOR**2,
        )
        return np.asarray(linalg.block_diag(*blocks))

    def qualities(self, fixed: Floats) -> Floats:
        """[draws, I] each system's mean hidden score, from `fixed` [draws, F]."""
        return np.asarray(fixed[:, : self._systems] + (fixed @ self._average)[:, None])

    def population_spreads(self, fit: Marginals, spreads: NamedSpreads) -> dict[str, Any]:
        """`spreads`, with what x · γ adds to that of the biases, and with that of the turns."""
        found = dict(spreads)
        if BIAS in found:
            # x · γ's own variance would be too much, as γ fits some of the scatter around it.
            added = fit.effects(BIAS).mean.var() - fit.deviations(BIAS).var()
            found[BIAS] = np.sqrt(np.maximum(found[BIAS] ** 2 + added, found[BIAS] ** 2 / 4))
        if len(shares := self._average[self._turns]):
            turns = fit.fixed[0][self._turns]
            found["turn"] = np.sqrt(shares @ (turns - shares @ turns) ** 2)
        return found

    def variances(self, spreads: NamedSpreads) -> dict[str, Any]:
        """What each of `spreads` adds to the variance of a hidden score, beside the noise."""
        kept = self._bundled()
        return {name: kept.get(name, 1) * spread**2 for name, spread in spreads.items()}

    def hidden_spread(self, spreads: NamedSpreads) -> Any:
        """That of one system's hidden scores, where the noise has a spread of 1."""
        return np.sqrt(1 + sum(self.variances(spreads).values()))

    def _bundled(self) -> dict[str, float]:
        """For each bundled group, the share of its variance that did not join the noise."""
        loadings = {group.name: group.loading for group in self.layout.dense}
        return {name: float(np.mean(one**2)) for name, one in loadings.items() if one is not None}

    def posterior(
        self, model: str, fit: Marginals, scores: Floats, spreads: NamedSpreads, unit: float
    ) -> Posterior:
        """Put the result together.

        Args:
            model: What the result calls the model.
            fit: The solution at the spreads' mode.
            scores: [draws, I] on the ratings' scale.
            spreads: Draws of the population's spreads.
            unit: One unit of the hidden score, in the units that the result gives biases in.
        """
        means = {name: unit * float(np.mean(drawn)) for name, drawn in spreads.items()}
        if NOISE in means:
            joined = sum((1 - kept) * means[name] ** 2 for name, kept in self._bundled().items())
            means[NOISE] = float(np.sqrt(max(means[NOISE] ** 2 - joined, 0)))
        moments = None
        if BIAS in spreads:
            mean, variance = fit.effects(BIAS)
            mean = mean - np.mean(self.layout.means[BIAS] @ fit.coefficients)
            moments = np.stack([unit * mean, unit**2 * (mean**2 + variance)])
        # The draws are independent, so there is no chain that could fail to mix.
        diagnostics = Diagnostics(r_hat=1.0, ess=float(len(scores)), divergences=0)
        inference = {
            "importance" if model == "star" else "ep": len(scores),
            "bundled": "+".join(self._bundled()) or None,
        }
        return Posterior(model, scores, moments, means, diagnostics, inference)


def _confounding(ratings: Ratings) -> Floats:
    """The factor of γ's prior, in units of one system's spread. Empty if γ cannot matter."""
    if len(ratings.annotator_names) > 1:
        contrasts = find_contrasts(ratings)
        if len(contrasts.within_share):
            return np.asarray(confounding_prior(ratings, contrasts) / np.hypot(*contrasts.spreads))
    return np.zeros((0, 0))


def _turns(ratings: Ratings) -> sparse.csr_array:
    """[N, turns] each rating's turn, where the latest ones of long conversations count as one."""
    if ratings.turn is None or not ratings.turn.any():
        return sparse.csr_array((len(ratings.score), 0))
    turn = np.minimum(ratings.turn, _MOST_TURNS - 1)
    return indicators(turn, turn.max() + 1)


def split_variance(ratings: Ratings, values: Floats) -> tuple[float, float]:
    """The variance of `values` [N] between the systems' means, and that around them."""
    means = (np.bincount(ratings.system, values) / np.bincount(ratings.system))[ratings.system]
    return float(means.var()), float((values - means).var())
