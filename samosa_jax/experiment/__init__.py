"""The loop with a simulated oracle, and its run folder."""

from samosa_jax.experiment.loop import run_experiment
from samosa_jax.experiment.monitor import ConsoleMonitor, Monitor, Monitors
from samosa_jax.experiment.run_folder import Round
from samosa_jax.experiment.target import Classifier, load_target
from samosa_jax.experiment.tensorboard import TensorBoardMonitor

__all__ = [
    "Classifier",
    "ConsoleMonitor",
    "Monitor",
    "Monitors",
    "Round",
    "TensorBoardMonitor",
    "load_target",
    "run_experiment",
]
