"""FINCH's shortcuts, against SciPy's full distance matrix."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from samosa_jax.strategies.tools import finch, neighbours


def all_distances(points):
    return cdist(points, points, "cosine") + np.diag(np.full(len(points), np.inf))


@pytest.fixture
def approximate(monkeypatch):
    """Searches cells at any size, and lists the number of pairs in each comparison."""
    pairs, search = [], neighbours.most_similar

    def counted(points, queries, among):
        pairs.append(len(queries) * len(among))
        return search(points, queries, among)

    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 0)
    monkeypatch.setattr(neighbours, "most_similar", counted)
    return pairs


def test_few_points_get_their_exact_neighbours():
    points = np.random.default_rng(0).normal(size=(1600, 32))  # enough for two blocks
    found, distances = neighbours.first_neighbours(points)
    expected = all_distances(points)
    assert np.array_equal(found, expected.argmin(1))
    assert np.allclose(distances, expected.min(1))


def test_cells_find_nearly_all_neighbours_of_real_images_and_repeat_themselves(approximate):
    points = load_digits().data.astype(np.float32)
    found, distances = neighbours.first_neighbours(points)
    expected = all_distances(points)
    assert sum(approximate) < expected.size / 3
    assert (found == expected.argmin(1)).mean() > 0.99
    assert np.allclose(distances, expected[np.arange(len(points)), found], atol=1e-5)
    assert np.array_equal(found, neighbours.first_neighbours(points)[0])


@pytest.mark.parametrize("distinct", [1, 3])
def test_duplicates_find_each_other_without_comparing_all_pairs(approximate, distinct):
    kinds = np.arange(6000) % distinct
    found, _ = neighbours.first_neighbours(np.eye(4, dtype=np.float32)[kinds])
    assert (found != np.arange(len(kinds))).all()
    assert np.array_equal(kinds[found], kinds)
    assert sum(approximate) < len(kinds) ** 2 / 5


def test_a_point_alone_in_its_cell_still_has_a_neighbour(approximate, monkeypatch):
    monkeypatch.setattr(neighbours, "PROBES", 1)
    found, distances = neighbours.first_neighbours(np.eye(4))
    assert (found != np.arange(4)).all()
    assert np.allclose(distances, 1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [1, 7, 40])
def test_cluster_merges_the_closest_means_one_pair_at_a_time(seed, count):
    points = np.random.default_rng(seed).normal(size=(400, 5))
    labels = [each for each in finch.partitions(points) if each.max() >= count - 1][-1].copy()
    assert labels.max() >= count
    while len(names := np.unique(labels)) > count:
        distances = all_distances([points[labels == name].mean(0) for name in names])
        kept, gone = names[list(divmod(distances.argmin(), len(names)))]
        labels[labels == gone] = kept
    assert adjusted_rand_score(finch.cluster(points, count), labels) == 1
