"""Carries out declarations: from networks and labelled rows to weights, and on to outputs."""

import dataclasses
from collections.abc import Collection

import jax
import numpy as np

from samosa_jax.config import Config
from samosa_jax.errors import SamosaError
from samosa_jax.models import ResNet18
from samosa_jax.seeds import Seed
from samosa_jax.training.checkpoints import Checkpoints
from samosa_jax.training.devices import Devices
from samosa_jax.training.feed import Feed
from samosa_jax.training.fit import Fitted, Job, fit
from samosa_jax.training.learner import Learner
from samosa_jax.training.networks import Network, Readout
from samosa_jax.training.predict import Predictor
from samosa_jax.training.progress import Report, ignore
from samosa_jax.training.timetable import Examples, Recalibration, Timetable


class Engine:
    """Trains networks on one set of images, whose labels it is told round by round."""

    def __init__(self, config: Config, images: np.ndarray, num_known: int) -> None:
        self.config, self.num_known = config, num_known
        self.devices = Devices.local(config.runtime.devices)
        self.feed = Feed(images, self.devices, config.runtime.resident)
        self.training_feeds = [self.feed]
        if config.runtime.networks == "apart" and self.devices.count > 1:
            self.training_feeds = self.feed.singly()

    def model(self, network: Network) -> ResNet18:
        return make_model(self.config, network, self.num_known, self.devices)

    def examples(self, network: Network, labelled: Examples) -> Examples:
        """What `network` trains on. An unknown's label is `num_known`."""
        used = network.open_set | (labelled.labels < self.num_known)
        return Examples(labelled.rows[used], labelled.labels[used])

    def train(
        self,
        readouts: Collection[Readout],
        labelled: Examples,
        seed: Seed,
        checkpoints: Checkpoints | None = None,
        report: Report = ignore,
    ) -> dict[Readout, Predictor]:
        """Trains each network in `readouts` once, and gives the weights that each asks for."""
        networks = list(dict.fromkeys(readout.network for readout in readouts))
        if len({network.name for network in networks}) < len(networks):
            raise SamosaError(f"Networks that differ need different names: {networks}.")
        snapshotted = {readout.network for readout in readouts if readout.weights != "last"}
        jobs = {
            network: self._job(network, labelled, seed, index, network in snapshotted)
            for index, network in enumerate(networks)
        }
        fitted = dict(zip(jobs, self._fit(list(jobs.values()), checkpoints, report), strict=True))

        def predictor(network: Network, weights: str) -> Predictor:
            result = fitted[network]
            if weights == "average":
                [result] = self._fit([_averaging(jobs[network], result)], checkpoints, report)
            variables = result.snapshots if weights == "snapshots" else result.last
            return Predictor(self.model(network), variables)

        return {readout: predictor(*readout) for readout in dict.fromkeys(readouts)}

    def _job(
        self, network: Network, labelled: Examples, seed: Seed, index: int, snapshots: bool
    ) -> Job:
        recipe = self.config.train
        learner = Learner(
            self.model(network),
            self.config.augment,
            recipe.momentum,
            recipe.nesterov,
            recipe.weight_decay,
            network.rho,
        )
        timetable = Timetable(self.examples(network, labelled), recipe, seed / network.name)
        feed = self.training_feeds[index % len(self.training_feeds)]
        snapshot_steps = timetable.snapshot_steps() if snapshots else ()
        return Job(network.name, learner, timetable, feed, snapshot_steps)

    def _fit(
        self, jobs: list[Job], checkpoints: Checkpoints | None, report: Report
    ) -> list[Fitted]:
        runtime = self.config.runtime
        length = runtime.steps_per_dispatch or self.devices.steps_per_dispatch
        company = {"in_turn": 1, "apart": self.devices.count, "together": len(jobs) or 1}
        size = company[runtime.networks]
        groups = (jobs[start : start + size] for start in range(0, len(jobs), size))
        return [result for group in groups for result in fit(group, checkpoints, report, length)]


def make_model(config: Config, network: Network, num_known: int, devices: Devices) -> ResNet18:
    """`config.data` must have its mean and deviation filled in."""
    assert config.data.mean and config.data.std
    return ResNet18(
        num_classes=num_known + network.open_set,
        width=network.width or config.model.width,
        dropout=config.model.dropout,
        mean=config.data.mean,
        std=config.data.std,
        dtype=devices.precision(config.train),
    )


def average_name(network_name: str) -> str:
    return f"{network_name}-average"


def _averaging(job: Job, fitted: Fitted) -> Job:
    """Averaged weights need statistics of their own: no snapshot's are right for them."""
    table = job.timetable
    return dataclasses.replace(
        job,
        name=average_name(job.name),
        timetable=Recalibration(table.examples, table.recipe, table.seed / "average"),
        snapshot_steps=(),
        start=jax.tree.map(lambda *each: np.mean(each, axis=0), *fitted.snapshots),
    )
