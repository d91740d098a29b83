"""SAMOSA on CIFAR-10 with 40% of the classes known, by the SAMOSA paper's protocol.

    samosa run --config=cifar10

The paper reports 96.19% after ten queries (Table 1).
"""

from ml_collections import ConfigDict

from samosa_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "cifar10"
    config.data.known_fraction = 0.4
    config.data.initial_fraction = 0.01
    config.data.mean = (0.4914, 0.4822, 0.4465)
    config.data.std = (0.2023, 0.1994, 0.2010)
    config.model.update(width=64, detector_width=16)
    return config
