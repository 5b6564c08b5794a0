"""The model of crossed effects written plainly for NUTS, which the approximation is held to."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.special import ndtr

from jaxdial.calibration.models.crossed import CrossedEffects
from jaxdial.calibration.models.levels import fixed_precision, levels_of
from jaxdial.calibration.models.spreads import PRIORS
from tests.calibration.simulated_scores import differences


def model(groups, design, prior_root, level):
    """Every effect is drawn. The fixed ones and the thresholds are in units of the total spread."""
    spreads = {
        one.name: numpyro.sample(one.name, dist.Exponential(1 / PRIORS[one.name].mean))
        for one in groups
    }
    total = jnp.sqrt(1 + sum(spread**2 for spread in spreads.values()))
    own = design.shape[1]
    fixed = total * prior_root[:own, :own] @ numpyro.sample("_fixed", dist.Normal().expand([own]))
    ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (len(prior_root) - own,))
    cuts = numpyro.sample("_cuts", ordered)
    numpyro.factor(
        "prior of the cuts", dist.Normal(0, prior_root.diagonal()[own:]).log_prob(cuts).sum()
    )
    hidden, variance, centre = design @ fixed, total**2, 0.0
    for group in groups:
        effects = spreads[group.name] * numpyro.sample(
            f"_{group.name}", dist.Normal().expand([group.size])
        )
        if group.means is not None:
            means = group.means.toarray()[:, :own] @ fixed
            variance, centre = variance + (effects + means).var() - effects.var(), means.mean()
            effects = effects + means
        hidden = hidden + effects[group.member]
    bounds = jnp.concatenate([jnp.array([-1e3]), total * cuts, jnp.array([1e3])])
    low, high = bounds[level] - hidden, bounds[level + 1] - hidden
    near, far = log_ndtr(jnp.minimum(high, -low)), log_ndtr(jnp.minimum(low, -high))
    numpyro.factor("ratings", jnp.sum(near + jnp.log(-jnp.expm1(far - near))))
    numpyro.deterministic("leads", (fixed[:, None] + centre - total * cuts) / jnp.sqrt(variance))


def sampled_scores(ratings, draws):
    """[draws, systems] the mean score over all annotators, for ratings without turns."""
    levels = levels_of(ratings)
    effects = CrossedEffects(ratings, len(levels.values) - 1)
    root = np.linalg.cholesky(np.linalg.inv(fixed_precision(ratings, effects, levels)))
    groups = effects.layout.nested + effects.layout.dense
    with jax.enable_x64(True):
        chain = MCMC(NUTS(model), num_warmup=400, num_samples=draws, progress_bar=False)
        chain.run(jax.random.key(0), groups, effects.design.toarray(), root, levels.level)
        leads = np.asarray(chain.get_samples()["leads"])[:, : len(ratings.system_names)]
    return levels.values[0] + ndtr(leads) @ np.diff(levels.values)


def discrepancy(scores, sampled):
    """For the differences: the largest shift of a mean in sds, the range of the ratios of the sds,
    and the least effective sample size of `sampled`."""
    ours, theirs = differences(scores), differences(sampled)
    ratios = ours.std(axis=0) / theirs.std(axis=0)
    shift = np.max(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0))
    return shift, ratios.min(), ratios.max(), effective_sample_size(theirs[None]).min()
