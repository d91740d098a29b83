"""The cifar100 preset with a target of width 16, which a CPU trains about nine times faster.

    samosa run --config=cifar100_narrow

Its accuracy is some points below the paper's. docs/results.md has the results.
"""

from ml_collections import ConfigDict

from samosa_jax import read_config


def get_config() -> ConfigDict:
    config = read_config("cifar100")
    config.model.update(width=16, detector_width=None)
    return config
