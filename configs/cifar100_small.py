"""The SAMOSA paper's protocol, shrunk to minutes on a CPU: 20 known classes of CIFAR-100 at 16 px.

    samosa run --config=cifar100_small

The 300 epochs and their rates are the paper's. docs/results.md has the results.
"""

from ml_collections import ConfigDict

from samosa_jax import read_config


def get_config() -> ConfigDict:
    config = read_config("cifar100_narrow")
    config.data.update(image_size=16, known_fraction=0.2, initial_fraction=None, initial_count=200)
    config.query.update(rounds=3, budget=400, candidates=10_000)
    config.model.width = 8
    config.augment.shift = 2
    config.train.batch_size = 32  # so that these few images still give thousands of steps
    return config
