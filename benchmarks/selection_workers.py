"""Our selection and scikit-activeml's, on the same synthetic outputs."""

import numpy as np

from benchmarks.worker import peak_host_bytes, seconds_of, serve

CLASSES, FEATURES, LABELLED, BUDGET = 200, 512, 5000, 1500


def make_outputs(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Logits, with one for the unknowns last, and features that cluster by class."""
    centres = np.random.default_rng(0).normal(size=(CLASSES + 1, FEATURES)).astype(np.float32)
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((count, FEATURES), np.float32)
    features += centres[rng.integers(CLASSES + 1, size=count)]
    return features @ centres.T / 100, features


class Ours:
    def time(self, name: str, pool: int) -> list[float]:
        import jax

        from samosa_jax import History, Outputs
        from samosa_jax.strategies import STRATEGIES

        strategy = STRATEGIES[name]()
        summarize = jax.jit(jax.vmap(strategy.summarize))

        def batch(seed: int) -> dict:
            outputs = {}
            for index, (key, (network, weights, views)) in enumerate(strategy.readouts().items()):
                logits, features = make_outputs(1000, 10 * seed + index)
                extras = {
                    "loss": features[:, 0],
                    "binary": logits[:, 1:],
                    "distances": abs(logits[:, 1:]),
                }
                found = Outputs(logits[:, : CLASSES + network.open_set], features, extras)
                stacked = views or weights == "snapshots"
                outputs[key] = (
                    jax.tree.map(lambda x: np.stack([x, x[::-1]], 1), found) if stacked else found
                )
            return jax.device_get(summarize(outputs)) if outputs else {}

        def summaries(count: int, first_seed: int) -> dict:
            parts = [batch(first_seed + index) for index in range(count // 1000)]
            return {
                key: np.concatenate([part.pop(key) for part in parts]) for key in list(parts[0])
            }

        rows = np.arange(LABELLED)
        queries = (rows >= LABELLED - BUDGET).astype(int)
        history = History(CLASSES, rows, rows % (CLASSES + 1), queries, summaries(LABELLED, 1000))
        outputs = summaries(pool, 1) | {"true_label": np.minimum(np.arange(pool) % 500, CLASSES)}
        key, few = jax.random.key(0), {name: each[:2000] for name, each in outputs.items()}
        state = strategy.select(few, history, None, key, BUDGET).state  # also warms up
        return [
            seconds_of(strategy.select, outputs, history, state, key, BUDGET),
            peak_host_bytes(),
        ]


class Peer:
    def time(self, name: str, pool: int) -> list[float]:
        from scipy.special import softmax
        from skactiveml.base import SkactivemlClassifier
        from skactiveml.pool import Badge, CoreSet

        logits, features = make_outputs(LABELLED + pool, 1)
        labels = np.where(
            np.arange(len(logits)) < LABELLED, np.arange(len(logits)) % CLASSES, np.nan
        )

        class Trained(SkactivemlClassifier):
            def fit(self, X, y, sample_weight=None):
                return self

            def predict_proba(self, X):
                return softmax(logits[-len(X) :, :CLASSES], 1)

        def query() -> None:
            if name == "coreset":
                CoreSet(random_state=0).query(features, labels, batch_size=BUDGET)
            else:
                trained = Trained(classes=np.arange(CLASSES))
                Badge(random_state=0).query(
                    features, labels, trained, fit_clf=False, batch_size=BUDGET
                )

        return [seconds_of(query), peak_host_bytes()]


if __name__ == "__main__":
    serve(lambda side: {"ours": Ours, "peer": Peer}[side]())
