"""SAMOSA on CIFAR-100 with 40% of the classes known, by the SAMOSA paper's protocol.

    samosa run --config=cifar100

The paper reports 73.24% after ten queries (Table 1).
"""

from ml_collections import ConfigDict

from samosa_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "cifar100"
    config.data.known_fraction = 0.4
    config.data.initial_fraction = 0.08
    config.data.mean = (0.5071, 0.4867, 0.4408)
    config.data.std = (0.2675, 0.2565, 0.2761)
    config.model.update(width=64, detector_width=16)
    return config
