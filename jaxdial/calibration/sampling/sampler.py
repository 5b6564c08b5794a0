"""NumPyro's NUTS, in short compiled runs: a chain per core, with progress shown in between."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy

from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.sampling.diagnostics import Diagnostics, diagnose
from jaxdial.support.progress import ProgressBar, progress_bar

# The site with a value per annotator. Its draws would be most of the memory, so they are summed.
BIASES = "B"
_STEPS_PER_RUN = 100

Guess = dict[str, tuple[Any, Any]]


class SamplerSettings(NamedTuple):
    """How long to sample.

    Attributes:
        chains: The number of independent chains.
        warmup: The steps per chain that tune the sampler and are dropped; a multiple of 100.
        draws: The steps per chain that are kept; a multiple of 100.
    """

    chains: int
    warmup: int
    draws: int


class Problem(NamedTuple):
    """A posterior to sample.

    Attributes:
        model: A NumPyro model. Its sites whose names begin with `_` are not returned.
        data: The model's argument, a pytree of arrays. Equal shapes share one compiled program.
        guess: Each sampled site's rough (centre, spread), unconstrained. NUTS starts there and
            measures its steps in those spreads. The posterior does not depend on it.
        acceptance: The acceptance rate that the step size is tuned to.
    """

    model: Callable[[Any], None]
    data: Any
    guess: Guess
    acceptance: float = 0.9


class Samples(NamedTuple):
    """The draws by site, with the biases' reduced to two moments, and their diagnostics."""

    draws: dict[str, Floats]  # [chains × draws, ...]
    bias_moments: Floats | None  # [2, annotators] the mean and the mean square
    diagnostics: Diagnostics


def free_coordinates(name: str, size: int) -> Array:
    """Sample a site of shape [size] with no prior. The model adds that with `numpyro.factor`."""
    return numpyro.sample(name, dist.ImproperUniform(dist.constraints.real, (), (size,)))


def sample(problem: Problem, settings: SamplerSettings, seed: int) -> Samples:
    """Draw from a posterior with NUTS.

    Args:
        problem: The model and its data.
        settings: The number and length of the chains.
        seed: The same seed gives the same draws, on any number of cores.

    Returns:
        The draws of all chains, one chain after the other.
    """
    total = settings.chains * (settings.warmup + settings.draws)
    pool, stopped = ThreadPoolExecutor(os.cpu_count()), Event()
    with progress_bar("sampling", total, "draws", delay=8) as bar:
        run = partial(_chain, problem, settings, bar, stopped)
        try:
            chains = list(pool.map(run, [(seed, chain) for chain in range(settings.chains)]))
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
    sites = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
    divergences, biases = int(sites.pop("diverging").sum()), sites.pop(BIASES, None)
    columns = [site.reshape(*site.shape[:2], -1) for site in sites.values()]
    return Samples(
        {name: site.reshape(-1, *site.shape[2:]) for name, site in sites.items()},
        None if biases is None else biases.mean(axis=(0, 1)),
        diagnose(np.concatenate(columns, axis=-1), divergences),
    )


def _chain(
    problem: Problem,
    settings: SamplerSettings,
    bar: ProgressBar,
    stopped: Event,
    seed: tuple[int, int],
) -> dict[str, Floats]:
    static = problem.model, settings.warmup, problem.acceptance
    runs = []
    # Sums over millions of ratings need double precision, and the steps are too small for a GPU.
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        given = jax.device_put(jax.tree.map(np.asarray, (problem.data, problem.guess)))
        state = _start(*static, *given, np.random.SeedSequence(seed).generate_state(2))
        for done in range(0, settings.warmup + settings.draws, _STEPS_PER_RUN):
            if stopped.is_set():
                return {}
            state, sites = jax.block_until_ready(_advance(*static, *given, state))
            if done >= settings.warmup:
                runs.append(jax.device_get(sites))
            bar.update(_STEPS_PER_RUN)
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def _kernel(
    model: Any, warmup: int, acceptance: float, data: Any, guess: Any, key: Array
) -> tuple[Any, Callable[[Any], Any], Callable[[Array], dict[str, Array]]]:
    """The first state, the transition, and the map from NUTS's position to the model's sites."""
    centre, unravel = ravel_pytree({name: site[0] for name, site in guess.items()})
    spread, _ = ravel_pytree(
        {name: jnp.broadcast_to(site[1], site[0].shape) for name, site in guess.items()}
    )

    def sites(position: Array) -> dict[str, Array]:
        return unravel(centre + spread * position)

    start, transition = hmc(lambda z: potential_energy(model, (data,), {}, sites(z)), algo="NUTS")
    scattered = jax.random.uniform(jax.random.fold_in(key, 1), centre.shape, minval=-2, maxval=2)
    first = start(scattered, warmup, step_size=0.3, target_accept_prob=acceptance, rng_key=key)
    return first, transition, sites


# It runs once, so it is not worth optimising.
@partial(jax.jit, static_argnums=(0, 1, 2), compiler_options={"xla_backend_optimization_level": 0})
def _start(model: Any, warmup: int, acceptance: float, data: Any, guess: Any, seed: Array) -> Any:
    return _kernel(model, warmup, acceptance, data, guess, jax.random.wrap_key_data(seed))[0]


@partial(jax.jit, static_argnums=(0, 1, 2))
def _advance(model: Any, warmup: int, acceptance: float, data: Any, guess: Any, state: Any) -> Any:
    _, transition, sites = _kernel(model, warmup, acceptance, data, guess, state.rng_key)

    def step(state: Any, _: None) -> tuple[Any, dict[str, Array]]:
        state = transition(state)
        values = constrain_fn(model, (data,), {}, sites(state.z), return_deterministic=True)
        kept = {name: value for name, value in values.items() if not name.startswith("_")}
        return state, kept | {"diverging": state.diverging}

    state, drawn = jax.lax.scan(step, state, length=_STEPS_PER_RUN)
    if BIASES in drawn:
        moments = jnp.stack([drawn[BIASES].mean(axis=0), (drawn[BIASES] ** 2).mean(axis=0)])
        drawn[BIASES] = moments[None]  # one row for the whole run
    return state, drawn
