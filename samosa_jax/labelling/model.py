"""The classifier that a project leads to, and the folder that it is exported as."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from samosa_jax.data.damage import reading
from samosa_jax.errors import SamosaError
from samosa_jax.files import building_folder
from samosa_jax.labelling.cache import cached_inputs
from samosa_jax.labelling.encoders import Encoder
from samosa_jax.labelling.scanning import Scan, scan
from samosa_jax.labelling.space import Space
from samosa_jax.labelling.vocabulary import MODEL_FILE
from samosa_jax.models import Outputs, ResNet18
from samosa_jax.models.head import Head
from samosa_jax.spreadsheet import write_table
from samosa_jax.training.devices import Devices
from samosa_jax.training.feed import Feed
from samosa_jax.training.predict import Predictor, predict
from samosa_jax.training.process import prepare_process

FORMAT_VERSION = 1
_WEIGHTS, _ENCODER = "weights.safetensors", "encoder"
_COLUMNS = ("path", "label", "confidence")
_PREPROCESSING = (
    "Turn upright by EXIF, lay over white, convert to RGB, crop the central square, "
    "and resize it to image_size with Pillow's bicubic filter."
)


class Prediction(NamedTuple):
    path: str  # relative to the folder
    label: str
    confidence: float


class Predictions(NamedTuple):
    rows: list[Prediction]
    unusable: dict[str, str]  # the reason, by path

    def save(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        check_replaceable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_table(path, _COLUMNS, self.rows)


def check_replaceable(path: Path) -> None:
    """Predictions replace earlier predictions, and nothing else."""
    if path.exists() and path.stat().st_size:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.readline(100).strip() != ",".join(_COLUMNS):
                raise SamosaError(f"{path} exists and holds no predictions. Choose another --out.")


@dataclasses.dataclass(frozen=True)
class Model:
    labels: tuple[str, ...]  # the classes, and "irrelevant" last
    encoder: Encoder = dataclasses.field(repr=False)
    space: Space | None = dataclasses.field(repr=False)  # None for a network on pixels
    predictor: Predictor = dataclasses.field(repr=False)

    def probabilities(self, files: Sequence[str | Path]) -> np.ndarray:
        """[files, labels]. An unreadable file is an error."""
        parts = [np.zeros((0, len(self.labels)), np.float32)]
        for part in self.encoder.encode([(str(i), Path(file)) for i, file in enumerate(files)]):
            for index, reason in part.unreadable.items():
                raise SamosaError(f"Cannot read {files[int(index)]}: {reason}")
            parts.append(self.classify(part.inputs))
        return np.concatenate(parts)

    def predict(self, folder: str | Path) -> Predictions:
        """Labels every image below `folder`."""
        folder = Path(folder).expanduser()
        return self.predict_scanned(folder, scan(folder), cache=None)

    def predict_scanned(self, folder: Path, found: Scan, cache: Path | None) -> Predictions:
        if not found.files and not found.unusable:
            raise SamosaError(f"There are no images in {folder}.")
        ids, inputs, unreadable = cached_inputs(self.encoder, cache, folder, found.paths())
        probabilities = self.classify(inputs)
        best = zip(probabilities.argmax(1).tolist(), probabilities.max(1).tolist(), strict=True)
        of_id = {id: (self.labels[i], round(p, 4)) for id, (i, p) in zip(ids, best, strict=True)}
        rows = [Prediction(path, *of_id[id]) for path, id, _ in found.files if id in of_id]
        return Predictions(rows, found.unusable_with(unreadable))

    def classify(self, inputs: np.ndarray) -> np.ndarray:
        """Probabilities from the encoder's outputs."""
        if not len(inputs):
            return np.zeros((0, len(self.labels)), np.float32)
        feed = Feed(self.space.place(inputs) if self.space else inputs, Devices.local(1), False)
        return predict({"": self.predictor}, _softmax, feed, np.arange(len(inputs)))[""]

    def save(self, folder: str | Path) -> None:
        network = self.predictor.model
        fields = (field.name for field in dataclasses.fields(network))
        description = {
            "format_version": FORMAT_VERSION,
            "labels": self.labels,
            "image_size": self.encoder.side,
            "preprocessing": _PREPROCESSING,
            "network": {name: getattr(network, name) for name in fields if name != "parent"},
        }
        arrays = {"network": self.predictor.variables, "space": self.space and self.space._asdict()}
        flat = flatten_dict({name: tree for name, tree in arrays.items() if tree}, sep="/")
        with building_folder(Path(folder).expanduser()) as draft:
            self.encoder.save(draft / _ENCODER)
            contiguous = {name: np.ascontiguousarray(each) for name, each in flat.items()}
            (draft / _WEIGHTS).write_bytes(safetensors.numpy.save(contiguous))
            text = json.dumps(description, indent=2, ensure_ascii=False)
            (draft / MODEL_FILE).write_text(text + "\n", "utf-8")


def load_model(folder: str | Path) -> Model:
    """Opens what `export` wrote. It needs neither the project nor a network connection."""
    folder = Path(folder).expanduser().absolute()
    prepare_process()
    with reading(f"the model in {folder}", "`samosa export` writes one."):
        stored = json.loads((folder / MODEL_FILE).read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise SamosaError(f"{folder} is from a newer samosa_jax. Upgrade to open it.")
        arrays = unflatten_dict(safetensors.numpy.load_file(folder / _WEIGHTS), sep="/")
        space = Space(**arrays["space"]) if "space" in arrays else None
        options: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored["network"].items()
        }
        predictor = Predictor((Head if space else ResNet18)(**options), arrays["network"])
        encoder = Encoder(stored["image_size"], str(folder / _ENCODER) if space else None)
        return Model(tuple(stored["labels"]), encoder, space, predictor)


def _softmax(outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
    return {"": jax.nn.softmax(outputs[""].logits)}
