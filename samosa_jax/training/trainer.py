"""Carries out declarations: from networks and labelled rows to trained weights."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Collection

import filelock
import jax
import numpy as np

from samosa_jax.config import Config
from samosa_jax.data.augment import NO_AUGMENTATION
from samosa_jax.errors import SamosaError
from samosa_jax.files import cache_dir
from samosa_jax.models import Backbone, ResNet
from samosa_jax.models.model import MC_DROPOUT, STANDARDIZATION
from samosa_jax.models.pretrained import load_resnet
from samosa_jax.progress import Report, ignore
from samosa_jax.seeds import Seed
from samosa_jax.training import hosts, mean_teacher
from samosa_jax.training.checkpoints import Checkpoints, JointCheckpoints
from samosa_jax.training.device_dataset import DeviceDataset
from samosa_jax.training.devices import Devices
from samosa_jax.training.fit import Fitted, Job, fit, merge_variables
from samosa_jax.training.learner import Learner, Variables
from samosa_jax.training.models import backbone_for, make_model
from samosa_jax.training.networks import TARGET, Network, Readout, RoundData, average_name
from samosa_jax.training.optimizers import AdamW, Sgd
from samosa_jax.training.predict import Predictor
from samosa_jax.training.timetable import BnRecalibration, Examples, Timetable
from samosa_jax.user_code import load_object

_SHARED_VERSION = 2  # raise it when the same settings would train a different shared network
_STEPS_PER_DISPATCH_ON_FEATURES = 50  # a linear head's step takes less time than a dispatch


@dataclasses.dataclass(eq=False)
class Trainer:
    """Trains networks on one set of images or features, whose labels it is told round by round."""

    config: Config
    inputs: np.ndarray
    num_known: int
    _: dataclasses.KW_ONLY
    target: Network = TARGET  # the classifier that the user wants; all others are selectors
    solver: Callable[[Examples], Predictor] | None = None  # gives the target without training
    backbone: Backbone | None = None  # in place of the settings', on the inputs as they are
    digest: str | None = None  # of the inputs. Without one, shared networks are not kept
    code_digest: str | None = None  # of what a user has written

    def __post_init__(self) -> None:
        self.devices = Devices.of_all_hosts(self.config.runtime.devices)
        self.data = DeviceDataset(self.inputs, self.devices, self.config.runtime.resident)
        self.training_data = [self.data]
        if self.config.runtime.networks == "apart" and self.devices.count > 1:
            self.training_data = self.data.per_device()
        self.on_features = self.inputs.ndim == 2
        self.augmentation = NO_AUGMENTATION if self.on_features else self.config.augment
        usual = (
            _STEPS_PER_DISPATCH_ON_FEATURES if self.on_features else self.devices.steps_per_dispatch
        )
        self.steps_per_dispatch = self.config.runtime.steps_per_dispatch or usual
        # Loading a user's file again would give new objects, and so compile again.
        self.plain_learner = functools.cache(self._plain_learner)
        self._backbone_at = functools.cache(self._make_backbone)

    def width_of(self, network: Network) -> int:
        model, is_detector = self.config.model, network.open_set and network != self.target
        return network.width or (is_detector and model.detector_width) or model.width

    def _make_backbone(self, width: int | None) -> Backbone:
        return self.backbone or backbone_for(self.config, width, self.data.shape, self.devices)

    def _plain_learner(self, network: Network) -> Learner:
        """The model and how the settings train it, before `network.learner` has its say."""
        recipe, is_target = self.config.train, network == self.target
        backbone = self._backbone_at(self.width_of(network))
        rule = Sgd if recipe.optimizer == "sgd" else AdamW
        own_loss = load_object(recipe.loss, "train.loss") if is_target and recipe.loss else None
        return Learner(
            make_model(self.config, network, backbone, self.num_known, self.data.shape),
            self.augmentation,
            rule(recipe.weight_decay, recipe.momentum, recipe.nesterov),
            network.rho,
            backbone.frozen_modules(),
            own_loss or network.loss,
            recipe.label_smoothing,
            mixup=is_target and recipe.mixup,
            mean_teacher=is_target and recipe.mean_teacher,
        )

    def timetable(self, network: Network, round_data: RoundData, seed: Seed) -> Timetable:
        seed, recipe = Seed(str(self.config.seed)) if network.shared else seed, self.config.train
        examples, is_target = self._examples(network, round_data), network == self.target
        table = Timetable(
            examples, recipe if is_target else recipe.for_selectors(), seed / network.name
        )
        if is_target and recipe.mean_teacher and len(examples.rows):
            table = mean_teacher.with_pool(table, round_data.pool)
        table = network.timetable(table, round_data)
        if table.recipe.steps and table.steps_per_epoch:
            return table.with_recipe(epochs=-(-table.recipe.steps // table.steps_per_epoch))
        return table

    def train(
        self,
        readouts: Collection[Readout],
        round_data: RoundData,
        seed: Seed,
        checkpoints: Checkpoints | None = None,
        report: Report = ignore,
    ) -> dict[Readout, Predictor]:
        """Trains each network in `readouts` once, and gives the weights that each asks for."""
        solved = {}
        if self.solver and Readout(self.target) in readouts:
            solved = {Readout(self.target): self.solver(round_data.labelled)}
        readouts = [each for each in dict.fromkeys(readouts) if each not in solved]
        snapshotted = {readout.network for readout in readouts if readout.weights != "last"}
        jobs: dict[Network, Job] = {}
        fitted: dict[Network, Fitted] = {}
        waiting = with_dependencies([readout.network for readout in readouts])
        while ready := [n for n in waiting if n not in fitted and fitted.keys() >= set(n.needs())]:
            for index, network in enumerate(ready):
                table, plain = (
                    self.timetable(network, round_data, seed),
                    self.plain_learner(network),
                )
                start = network.start([fitted[n].last for n in network.needs()], self.data.count)
                jobs[network] = Job(
                    network.name,
                    network.learner(plain, table, [jobs[n].learner for n in network.needs()]),
                    table,
                    self.training_data[index % len(self.training_data)],
                    table.snapshot_steps() if network in snapshotted else (),
                    merge_variables(self._given_variables(plain.model.backbone), start),
                    is_result=network == self.target or network.shared,
                )
                if network.shared and self.digest:
                    fitted[network] = self._fit_shared(network, jobs[network], report)
            own = [network for network in ready if network not in fitted]
            fitted |= zip(own, self._fit([jobs[n] for n in own], checkpoints, report), strict=True)

        def predictor(readout: Readout) -> Predictor:
            job, result = jobs[readout.network], fitted[readout.network]
            if readout.weights == "average":
                averaging = _averaging(job, result, self._examples(readout.network, round_data))
                [result] = self._fit([averaging], checkpoints, report)
            if readout.dropout_samples:
                return Predictor(
                    job.learner.model, _with_masks(job, result, readout), readout.views
                )
            variables = result.snapshots if readout.weights == "snapshots" else result.last
            return Predictor(job.learner.model, variables, readout.views)

        return solved | {readout: predictor(readout) for readout in readouts}

    def _given_variables(self, backbone: Backbone) -> Variables:
        """Those that are not drawn at random."""
        if (
            isinstance(backbone, ResNet)
            and backbone.imagenet_stem
            and backbone == self._backbone_at(None)
        ):
            return self._pretrained
        return self._standardization if self.on_features and not self.backbone else {}

    @functools.cached_property
    def _pretrained(self) -> Variables:
        backbone, source = self._backbone_at(None), self.config.model.pretrained
        assert source and isinstance(backbone, ResNet)
        return load_resnet(source, backbone)

    @functools.cached_property
    def _standardization(self) -> Variables:
        sample = self.inputs[:: -(-len(self.inputs) // 10_000)].astype(np.float64)
        mean, std = sample.mean(0).astype("f4"), sample.std(0).astype("f4")
        return {STANDARDIZATION: {"mean": mean, "std": np.where(std > 0, std, np.float32(1))}}

    def _examples(self, network: Network, round_data: RoundData) -> Examples:
        rows, labels = round_data.labelled
        used = network.open_set | (labels < self.num_known)
        return Examples(rows[used], labels[used])

    def _fit(
        self, jobs: list[Job], checkpoints: Checkpoints | None, report: Report
    ) -> list[Fitted]:
        sizes = {"in_turn": 1, "apart": self.devices.count, "together": len(jobs) or 1}
        size, length = sizes[self.config.runtime.networks], self.steps_per_dispatch
        groups = (jobs[start : start + size] for start in range(0, len(jobs), size))
        return [result for group in groups for result in fit(group, checkpoints, report, length)]

    def _fit_shared(self, network: Network, job: Job, report: Report) -> Fitted:
        """Keeps the checkpoints in the cache. One run trains while the others wait for it."""
        table, source = job.timetable, self.config.model.pretrained
        training = (_SHARED_VERSION, self.digest, source, job.learner, table.recipe, table.seed)
        described = repr((*training, self.code_digest, with_dependencies([network])))
        identity = re.sub(r" at 0x\w+", "", described)  # a function's address
        digest = hashlib.sha256(identity.encode() + table.examples.rows.tobytes()).hexdigest()
        folder = cache_dir() / "networks" / digest[:16]
        folder.mkdir(parents=True, exist_ok=True)
        with hosts.held_by_first(filelock.FileLock(folder / ".lock")):
            checkpoints = JointCheckpoints(folder, self.config.runtime.checkpoint_seconds)
            return self._fit([job], checkpoints, report)[0]


def with_dependencies(networks: Collection[Network]) -> list[Network]:
    """`networks` and all that they need, each once."""
    found = list(
        dict.fromkeys(each for n in networks for each in (*with_dependencies(n.needs()), n))
    )
    if len({network.name for network in found}) < len(found):
        raise SamosaError(f"Networks that differ need different names: {found}.")
    return found


def _averaging(job: Job, fitted: Fitted, examples: Examples) -> Job:
    """Averaged weights need statistics of their own: no snapshot's are right for them."""
    return dataclasses.replace(
        job,
        name=average_name(job.name),
        timetable=BnRecalibration(examples, job.timetable.recipe, job.timetable.seed / "average"),
        snapshot_steps=(),
        start=jax.tree.map(lambda *each: np.mean(each, axis=0), *fitted.snapshots),
    )


def _with_masks(job: Job, fitted: Fitted, readout: Readout) -> Variables:
    keep, width = 1 - job.learner.model.dropout, len(fitted.last["params"]["head"]["kernel"])
    draws = (job.timetable.seed / "dropout").rng().random((readout.dropout_samples, width))
    return {**fitted.last, MC_DROPOUT: {"masks": np.float32(draws < keep) / np.float32(keep)}}
