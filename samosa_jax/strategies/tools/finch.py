"""FINCH clustering (Sarfraz et al., 2019), written from its description."""

import numpy as np

from samosa_jax.strategies.tools.distances import blocks, unit


def partitions(points: np.ndarray) -> list[np.ndarray]:
    """Each point's cluster, from the finest partition to the coarsest. There is at least one.

    Points are linked to their nearest neighbour by cosine, and linked points form a cluster.
    Each further level does that to the clusters' means, without any link that is longer than
    the first level's longest.
    """
    if len(points) < 2:
        return [np.zeros(len(points), int)]
    neighbours, distances = _nearest(points)
    found, longest = [_components(neighbours)], distances.max()
    while (count := found[-1].max() + 1) > 1:
        neighbours, distances = _nearest(cluster_means(points, found[-1]))
        merged = _components(np.where(distances <= longest, neighbours, np.arange(count)))
        if merged.max() + 1 in (1, count):
            break
        found.append(merged[found[-1]])
    return found


def cluster(points: np.ndarray, count: int) -> np.ndarray:
    """Exactly `count` clusters, or the finest partition if even that has fewer."""
    found = partitions(points)
    labels = next((each for each in reversed(found) if each.max() + 1 >= count), found[0])
    means, sizes = cluster_means(points, labels), np.bincount(labels)
    while len(means) > count:
        neighbours, distances = _nearest(means)
        kept, gone = sorted((distances.argmin(), neighbours[distances.argmin()]))
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        sizes[kept] += sizes[gone]
        means, sizes = np.delete(means, gone, 0), np.delete(sizes, gone)
        labels = np.where(labels == gone, kept, labels - (labels > gone))
    return labels


def cluster_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    import scipy.sparse

    weights = (1 / np.bincount(labels)[labels]).astype(points.dtype)
    return scipy.sparse.csr_array((weights, (labels, np.arange(len(points))))) @ points


def _nearest(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest other point, and the cosine distance to it."""
    points, count = unit(points), len(points)
    neighbours, similarity = np.empty(count, int), np.empty(count)
    for block in blocks(count, count):
        products = points[block] @ points.T
        own = np.arange(len(products))
        products[own, own + block.start] = -np.inf
        neighbours[block] = products.argmax(1)
        similarity[block] = products[own, neighbours[block]]
    return neighbours, 1 - similarity


def _components(neighbours: np.ndarray) -> np.ndarray:
    import scipy.sparse.csgraph

    count = len(neighbours)
    links = scipy.sparse.csr_array((np.ones(count), (np.arange(count), neighbours)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]
