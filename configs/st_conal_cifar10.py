"""ST-CoNAL on CIFAR-10, from 1,000 to 5,000 labels, by the ST-CoNAL paper's protocol.

    samosa run --config=st_conal_cifar10

The paper reports 4.68 points above random picks after the last query.
"""

from ml_collections import ConfigDict

from samosa_jax import read_config


def get_config() -> ConfigDict:
    config = read_config("cifar10")
    config.data.update(known_fraction=1.0, initial_fraction=None, initial_count=1000)
    config.strategy.name = "st_conal"
    config.query.update(rounds=4, budget=1000, candidates=10_000, augment=False)
    config.model.update(width=64, detector_width=None)
    config.augment.rotation = 0
    # Snapshots follow epochs 160, 170, ..., 200. On CIFAR-10 the rate stays as it is.
    config.train.update(epochs=200, learning_rate=0.1, decay_at=(0.8,), decay=1.0, average=True)
    return config
