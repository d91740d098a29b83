"""PyTorch's side: steps, scoring and whole rounds in either style."""

import functools
from pathlib import Path

import numpy as np
import torch

from benchmarks import work
from benchmarks.torch_model import ResNet18
from benchmarks.torch_styles import DEVICE, Published, Trainer, Tuned
from benchmarks.worker import peak_host_bytes, seconds_of, serve


class Theirs:
    def __init__(
        self, width: int, side: int, images: int, style: str, precision: str = "auto"
    ) -> None:
        self.width, self.data = width, work.make_images(images, side)
        self.style = (
            Published(*self.data) if style == "published" else Tuned(*self.data, style, precision)
        )
        self.rng = np.random.default_rng(0)

    def describe(self) -> dict:
        return {"library": f"PyTorch {torch.__version__}", "precision": self.style.precision}

    def compile(self, works: list[str]) -> float:
        """Seconds for the first calls of each work, beyond what later calls take."""
        torch.compiler.reset()
        self.trainers = {name: self._trainer(*work.STEP_WORKS[name]) for name in ("sgd", "sam")}
        self.scorers = [self.style.scorer(each.model) for each in map(self._trainer, (None, None))]
        count = 5 if DEVICE == "cuda" else 1  # enough to have recorded the graphs
        first, second = (sum(self.time(each, count) for each in works) for _ in range(2))
        return first - second

    def time(self, name: str, count: int) -> float:
        if name == "scoring":
            return seconds_of(self._query, self.scorers, np.arange(count), 1500)
        rows = self.rng.integers(8 * work.BATCH, size=count * work.BATCH)
        return seconds_of(self._train, self.trainers[name], [rows])

    def check(self, name: str, folder: str) -> dict:
        if name == "scoring":
            models = [_load(self._model(), Path(folder) / f"{each}.npz") for each in ("sgd", "sam")]
            scorers = [self.style.scorer(model) for model in models]
            return {"scores": self._scores(scorers, np.arange(work.BATCH), False)[0].tolist()}
        trainer, batches = self.trainers[name], np.load(Path(folder) / "batches.npz")
        _load(trainer.model, Path(folder) / "start.npz")
        for state in trainer.optimizer.state.values():
            state["momentum_buffer"].zero_()
        for images, labels in zip(batches["images"], batches["labels"], strict=True):
            x = self.style.normalize(torch.tensor(images))
            trainer.step(x, torch.tensor(labels, device=DEVICE).long())
        after = {key: each.cpu().numpy() for key, each in trainer.model.state_dict().items()}
        return work.changes(np.load(Path(folder) / "start.npz"), [after])

    def peak_bytes(self) -> int:
        return torch.cuda.max_memory_allocated() if DEVICE == "cuda" else peak_host_bytes()

    def round(self, labelled: int, budget: int, epochs: int) -> float:
        """Seconds for a round of SAMOSA, after a short one that meets the same batch shapes."""
        rows = np.arange(len(self.data[0]))
        short = min(labelled, work.BATCH + labelled % work.BATCH)
        self._round(rows[:short], rows[-work.BATCH :], budget, 5 if DEVICE == "cuda" else 1)
        return seconds_of(self._round, rows[:labelled], rows[labelled:], budget, epochs)

    def _round(self, labelled: np.ndarray, pool: np.ndarray, budget: int, epochs: int) -> None:
        target, selectors = self._trainer(None), [self._trainer(rho, 1) for rho in (None, work.RHO)]
        for trainer in (target, *selectors):
            self._train(trainer, [self.rng.permutation(labelled) for _ in range(epochs)])
        self._outputs(
            [self.style.scorer(target.model)],
            np.arange(work.TEST_IMAGES) % len(self.data[0]),
            False,
        )
        self._query([self.style.scorer(each.model) for each in selectors], pool, budget)

    def _model(self, extra_classes: int = 0) -> ResNet18:
        return ResNet18(work.CLASSES + extra_classes, self.width)

    def _trainer(self, rho: float | None, extra_classes: int = 0) -> Trainer:
        return self.style.trainer(self._model(extra_classes), rho)

    def _train(self, trainer: Trainer, epochs: list[np.ndarray]) -> None:
        for rows in epochs:
            for x, y in self.style.batches(rows):
                trainer.step(x, y)
        trainer.model.head.bias[0].item()  # waits for the device

    @torch.no_grad()
    def _outputs(self, scorers: list, rows: np.ndarray, augmented: bool) -> list[torch.Tensor]:
        batches = self.style.batches(rows, augmented, scoring=True)
        found = [[scorer(x).softmax(1) for scorer in scorers] for x, _ in batches]
        return [torch.cat(each)[: len(rows)] for each in zip(*found, strict=True)]

    def _scores(self, scorers: list, rows: np.ndarray, augmented: bool) -> list[np.ndarray]:
        sgd, sam = self._outputs(scorers, rows, augmented)
        rejected = functools.reduce(
            torch.logical_or, (p.argmax(1) == work.CLASSES for p in (sgd, sam))
        )
        return [each.cpu().numpy() for each in ((sam - sgd).abs().sum(1), rejected)]

    def _query(self, scorers: list, pool: np.ndarray, budget: int) -> np.ndarray:
        scores, rejected = self._scores(scorers, pool, True)
        return pool[np.lexsort((-scores, rejected))[:budget]]


def _load(model: torch.nn.Module, path: Path) -> torch.nn.Module:
    weights = {name: torch.tensor(array) for name, array in np.load(path).items()}
    model.load_state_dict(model.state_dict() | weights)
    return model


if __name__ == "__main__":
    serve(Theirs)
