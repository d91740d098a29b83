"""Small statistics over the candidates' scores."""

import warnings

import jax
import numpy as np


def host_rng(key: jax.Array) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def min_max(values: np.ndarray) -> np.ndarray:
    """Scaled to run from 0 to 1, or all 0 if they are equal."""
    return (values - values.min()) / (np.ptp(values) or 1)


def high_posterior(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each value's posterior under the higher of two Gaussians fitted to them, as in LfOSA."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if np.ptp(values) == 0:
        return np.full(len(values), 0.5)
    column, seed = np.asarray(values, np.float64)[:, None], int(rng.integers(2**31))
    mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(column)
    return mixture.predict_proba(column)[:, mixture.means_.argmax()]


def rank_within(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's rank in its own group, from 0 for the lowest. Ties keep their order."""
    order = np.lexsort((values, groups))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
