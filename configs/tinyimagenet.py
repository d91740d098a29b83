"""SAMOSA on Tiny ImageNet with 40% of the classes known, by the SAMOSA paper's protocol.

    samosa run --config=tinyimagenet

The paper reports 43.22% after ten queries (Table 1).
"""

from ml_collections import ConfigDict

from samosa_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "tinyimagenet"
    config.data.known_fraction = 0.4
    config.data.initial_fraction = 0.08
    config.data.mean = (0.485, 0.456, 0.406)
    config.data.std = (0.229, 0.224, 0.225)
    config.model.update(width=64, detector_width=16)
    return config
