"""SAMOSA on scikit-learn's handwritten digits, of which 0 to 4 are known. Needs no download.

    samosa run --config=digits

Ends above 95% accuracy, in under a minute on two CPU cores.
"""

from ml_collections import ConfigDict

from samosa_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "digits"
    config.data.known_fraction = 0.5
    config.data.initial_fraction = 0.08
    config.query.rounds = 5
    config.query.budget = 60
    config.model.width = 8
    # Flips and rotations turn one digit into another, and a shift loses much of 8 x 8 pixels.
    config.augment.update(shift=0, flip=False, rotation=0)
    config.train.epochs = 30
    config.train.batch_size = 32
    config.train.learning_rate = 0.05
    config.train.precision = "float32"  # images this small gain nothing from bfloat16
    return config
