"""Deep active learning on images, for pools in which many images are irrelevant."""

from samosa_jax.config import Config
from samosa_jax.config_files import default_config, load_config, read_config
from samosa_jax.errors import SamosaError
from samosa_jax.experiment import Classifier, ConsoleMonitor, Round, load_target, run_experiment
from samosa_jax.models import Outputs, ResNet18
from samosa_jax.strategies import History, Selection, Strategy, TopScore, top
from samosa_jax.strategies.samosa import samis_p
from samosa_jax.strategies.st_conal import self_ensemble_kl
from samosa_jax.training.networks import TARGET, Network, Readout
from samosa_jax.training.sam import sam

__all__ = [
    "TARGET",
    "Classifier",
    "Config",
    "ConsoleMonitor",
    "History",
    "Network",
    "Outputs",
    "Readout",
    "ResNet18",
    "Round",
    "SamosaError",
    "Selection",
    "Strategy",
    "TopScore",
    "default_config",
    "load_config",
    "load_target",
    "read_config",
    "run_experiment",
    "sam",
    "samis_p",
    "self_ensemble_kl",
    "top",
]
