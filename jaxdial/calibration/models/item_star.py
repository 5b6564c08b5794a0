"""The fitted star model with items, for system i, annotator j and item k, on a scale of 1 to 4:

    S_ijk ~ N(M_i + B_j + P_k + U_ik, noise²)      item, interaction ~ |N(0, 1)|

`items` explains P and U. The other priors are those of `fitted_star_model`. P and U are integrated
out exactly, so NUTS moves only in M, B and the spreads.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.ops import segment_sum

from jaxdial.calibration.models.effects import (
    INFORMATION,
    POPULATION_SPREAD,
    Effects,
    Mixes,
    annotator_mixes,
    confounded_biases,
)
from jaxdial.calibration.models.evidence import (
    LEAST_NOISE,
    LOW,
    PRIOR_MEAN,
    PRIOR_VARIANCE,
    Floats,
    estimate_spreads,
    integrate_out_biases,
    paper_scores,
    scale_factor,
)
from jaxdial.calibration.models.items import INTERACTION, ITEM, ItemCells, item_cells, item_spreads
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.sampling.sampler import (
    BIASES,
    Guess,
    Problem,
    SamplerSettings,
    free_coordinates,
    sample,
)
from jaxdial.ratings import Ratings


class Stars(NamedTuple):
    """The ratings, on the paper's scale."""

    score: Floats  # [ratings]
    cell: Any  # [ratings]
    annotator: Any  # [ratings]
    cells: ItemCells
    per_annotator: Floats  # [annotators] what their ratings tell, as `normal_effects` counts it
    centre: Floats  # [systems] a rough estimate of M

    @property
    def has_repeats(self) -> bool:
        """Whether a cell has two ratings. If none has, U cannot be told from the noise."""
        return len(self.score) > len(self.cells.counts)


class ItemSpreads(NamedTuple):
    """The standard deviations of what is integrated out."""

    noise: Any
    item: Any
    interaction: Any


def item_star_model(data: tuple[Stars, Mixes | None]) -> None:
    """The model above, for NumPyro. Without mixes there are no annotators, and so no biases."""
    stars, mixes = data
    if stars.has_repeats:
        # Two half-normals in polar coordinates, as ratings may fix only the sum of their squares.
        radius = numpyro.sample("_radius", dist.Weibull(2**0.5, 2.0))
        angle = numpyro.sample("_angle", dist.Uniform(0, np.pi / 2))
        excess = radius * jnp.cos(angle)
        interaction = numpyro.deterministic(INTERACTION, radius * jnp.sin(angle))
    else:
        excess, interaction = numpyro.sample("_radius", dist.HalfNormal()), 0.0
    noise = numpyro.deterministic("noise", LEAST_NOISE + excess)
    spreads = ItemSpreads(noise, numpyro.sample(ITEM, dist.HalfNormal()), interaction)
    biases = None
    if mixes is not None:
        spread = numpyro.sample("bias", dist.HalfNormal())
        biases = confounded_biases(spread, stars.per_annotator, mixes)
    quality = _observe(stars, spreads, biases)
    prior = dist.Normal(PRIOR_MEAN, PRIOR_VARIANCE**0.5)
    numpyro.factor("prior of M", prior.log_prob(quality).sum())


def _observe(stars: Stars, spreads: ItemSpreads, biases: Effects | None) -> Array:
    """Add the likelihood, and return M, whose prior the caller adds."""
    quality, unbiased = _quality(stars, spreads), jnp.asarray(stars.score)
    if biases is not None:
        quality -= biases.level
        unbiased -= numpyro.deterministic(BIASES, biases.values)[stars.annotator]
    residuals = unbiased - quality[stars.cells.system][stars.cell]
    numpyro.factor("S", log_likelihood(residuals, stars.cell, stars.cells, spreads))
    return numpyro.deterministic("M", quality)


def log_likelihood(residuals: Array, cell: Any, cells: ItemCells, spreads: ItemSpreads) -> Array:
    """The log density, less a constant, of `residuals` [ratings] that are P + U + noise."""
    means = segment_sum(residuals, cell, len(cells.counts)) / cells.counts
    scatter = residuals @ residuals - cells.counts @ means**2
    weights = _cell_weights(cells, spreads)
    # An item's cells share P, which makes their covariance diagonal plus rank one.
    totals = 1 + spreads.item**2 * segment_sum(weights, cells.item, len(cells.per_item))
    pulls = spreads.item * segment_sum(weights * means, cells.item, len(cells.per_item))
    misfit = scatter / spreads.noise**2 + weights @ means**2 - (pulls**2 / totals).sum()
    log_determinant = (
        2 * (len(residuals) - len(means)) * jnp.log(spreads.noise)
        - jnp.log(weights).sum()
        + jnp.log(totals).sum()
    )
    return -(misfit + log_determinant) / 2


def _cell_weights(cells: ItemCells, spreads: ItemSpreads) -> Array:
    """[cells] the precision of a cell's mean around M + P."""
    return 1 / (spreads.interaction**2 + spreads.noise**2 / cells.counts)


def _quality(stars: Stars, spreads: ItemSpreads) -> Array:
    """M in units of its rough posterior widths, where the mean of P widens its common level."""
    cells = stars.cells
    precisions = segment_sum(_cell_weights(cells, spreads), cells.system, len(stars.centre))
    inverse_widths = jnp.sqrt(precisions + 1 / PRIOR_VARIANCE)
    norm = jnp.linalg.norm(inverse_widths)
    stretch = jnp.sqrt(1 + (norm * spreads.item) ** 2 / len(cells.per_item))
    free = free_coordinates("_M", len(stars.centre))
    numpyro.factor("volume of M", jnp.log(stretch) - jnp.log(inverse_widths).sum())
    return stars.centre + free / inverse_widths + (stretch - 1) * (free @ inverse_widths) / norm**2


def fit_item_stars(ratings: Ratings, settings: SamplerSettings, seed: int) -> Posterior:
    """Fit the star model with item effects.

    Args:
        ratings: Scores with items.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores, biases and spreads in points of the ratings' scale.
    """
    draws, biases, diagnostics = sample(_problem(ratings), settings, seed)
    factor = scale_factor(ratings.scale)
    spreads = {"noise": draws["noise"]}
    if biases is not None:
        spreads["bias"] = draws[POPULATION_SPREAD]
        biases = biases * [[factor], [factor**2]]
    spreads |= item_spreads(draws)
    means = {name: factor * float(drawn.mean()) for name, drawn in spreads.items()}
    scores = ratings.scale[0] + (draws["M"] - LOW) * factor
    return Posterior("star", scores, biases, means, diagnostics)


def _problem(ratings: Ratings) -> Problem:
    assert ratings.item is not None
    evidence = integrate_out_biases(ratings)
    rough = estimate_spreads(evidence)
    noise = rough.noise
    cells, cell = item_cells(ratings.system, ratings.item)
    per_annotator = np.bincount(ratings.annotator) / noise**2 / INFORMATION
    centre, _ = evidence.gaussian(rough)
    stars = Stars(paper_scores(ratings), cell, ratings.annotator, cells, per_annotator, centre)
    guess: Guess = {
        "_M": (np.zeros_like(centre), 1.0),
        ITEM: (np.log(noise / 2), 2 * (len(cells.per_item) + 8) ** -0.5),
    }
    guess["_radius"] = np.log(noise), len(cell) ** -0.5
    guess |= {"_angle": (-0.5, 0.3)} if stars.has_repeats else {}
    if not ratings.has_annotators:
        return Problem(item_star_model, (stars, None), guess)
    guess[f"_{BIASES}"] = np.zeros_like(per_annotator), 1.0
    guess["bias"] = np.log(rough.bias), 2 * (len(per_annotator) + 8) ** -0.5
    mixes, confounding_guess = annotator_mixes(ratings, in_logits=False)
    return Problem(item_star_model, (stars, mixes), guess | confounding_guess)
