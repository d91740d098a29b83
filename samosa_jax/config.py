"""Every setting of an experiment: typed, frozen and validated once.

The defaults are the SAMOSA paper's protocol. docs/settings.md describes each setting.
"""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from samosa_jax.errors import SamosaError


def _as_items(value: Any) -> Any:
    """Reads the ways a flag spells a tuple: `(5,10)`, `5,10`, `5` and `["a, b", 'c']`."""
    if isinstance(value, int | float):
        return (value,)
    if not isinstance(value, str):
        return value
    bare = re.sub(r"^\s*[(\[](.*)[)\]]\s*$", r"\1", value)
    items = re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,\s][^,]*))""", bare)
    return tuple("".join(item).strip() for item in items)


type Items[T] = Annotated[tuple[T, ...], pydantic.BeforeValidator(_as_items)]
Share = Annotated[float, Field(gt=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
type PerChannel[T] = Annotated[Items[T], Field(min_length=3, max_length=3)]
Side = Annotated[int, Field(ge=4, le=1024)]
Probability = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(ge=1, le=512)]

# What each value of train.recipe lays over the config file, and under the flags.
RECIPES: dict[str, dict[str, Any]] = {
    "plain": {},
    "fast": {
        "train.epochs": 150,
        "train.steps": None,
        "train.selector_share": 0.2,
        "train.batch_size": 64,
        "train.schedule": "one_cycle",
        "train.learning_rate": 0.1,
        "train.nesterov": True,
        "train.weight_decay": 5e-3,
        "train.label_smoothing": 0.1,
        "train.mixup": True,
        "augment.rotation": 0,
    },
}


class Settings(pydantic.BaseModel):
    """A group of settings. Hashable, so that it can key a compiled program."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validates nested `values`. An error names each wrong setting, after `prefix`."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            lines = [_explain(problem, cls, prefix) for problem in error.errors()]
            raise SamosaError("\n".join(dict.fromkeys(lines))) from None


class DataConfig(Settings):
    name: str = "digits"
    dir: Path | None = None
    image_size: Side | None = None
    known_fraction: Share | None = 0.4
    known_classes: Items[str] | None = None  # takes the place of known_fraction
    unknown_name: str | None = None  # a second data set, all of whose images are unknown
    unknown_dir: Path | None = None
    unknown_share: Rate | None = None  # of the training images that remain
    initial_fraction: Probability | None = 0.08
    initial_count: NonNegativeInt | None = None  # takes the place of initial_fraction
    validation_fraction: Rate = 0.0  # of the training images, which then stand in for the test set
    label_noise: Rate = 0.0
    imbalance: Literal["step", "step_first", "long_tail"] | None = None
    mean: PerChannel[float] | None = None
    std: PerChannel[PositiveFloat] | None = None

    @property
    def starts_unlabelled(self) -> bool:
        return (self.initial_fraction if self.initial_count is None else self.initial_count) == 0

    @pydantic.model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        if self.known_fraction is None and not self.known_classes:
            raise ValueError("Set data.known_fraction or data.known_classes.")
        if self.initial_fraction is None and self.initial_count is None:
            raise ValueError("Set data.initial_fraction or data.initial_count.")
        return self


class StrategyConfig(Settings):
    """A name, and options that the strategy of that name validates."""

    model_config = pydantic.ConfigDict(extra="allow")

    name: str = "samosa"


class QueryConfig(Settings):
    rounds: Annotated[int, Field(ge=0, le=100_000)] = 10
    budget: PositiveInt | Annotated[Items[PositiveInt], Field(min_length=1)] = 1500
    candidates: PositiveInt | None = None
    augment: bool = True  # the SAMOSA paper doesn't say so, but its code scores a random view
    # `samosa retrain` sets this: the picks are another run's, whose settings differed as it says.
    replay: str | None = None

    @property
    def budgets(self) -> tuple[int, ...]:
        return self.budget if isinstance(self.budget, tuple) else (self.budget,)

    def budget_at(self, round_index: int) -> int:
        """The last of several holds for all later rounds."""
        return self.budgets[min(round_index, len(self.budgets) - 1)]

    @pydantic.model_validator(mode="after")
    def _check_candidates(self) -> Self:
        if self.candidates is not None and self.candidates < max(self.budgets):
            raise ValueError(
                f"query.candidates ({self.candidates}) must be at least "
                f"query.budget ({self.budget})."
            )
        return self


class EvalConfig(Settings):
    rounds: Items[NonNegativeInt] = ()

    def includes(self, round_index: int) -> bool:
        return not self.rounds or round_index in self.rounds


class ModelConfig(Settings):
    backbone: str = "resnet18"
    encoder: str | None = None  # frozen; the backbone then works on its features
    width: Width = 16
    detector_width: Width | None = None  # of selectors with an output for unknowns
    dropout: Rate = 0.0
    input_size: Side | None = None
    pretrained: str | None = None
    frozen_stages: Annotated[int, Field(ge=0, le=4)] = 3

    @pydantic.model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.pretrained and self.width != 64:
            raise ValueError(f"model.pretrained needs model.width = 64, not {self.width}.")
        if self.pretrained and self.encoder:
            raise ValueError("Set either model.encoder or model.pretrained, not both.")
        return self


class AugmentConfig(Settings):
    shift: NonNegativeInt = 4
    flip: bool = True
    rotation: Annotated[float, Field(ge=0, le=180)] = 15.0
    least_area: Share = 1.0
    jitter: Probability = 0.0
    jitter_probability: Probability = 1.0
    grey_probability: Probability = 0.0


class TrainConfig(Settings):
    recipe: Literal["plain", "fast"] = "plain"  # see `RECIPES`
    epochs: PositiveInt = 300
    steps: PositiveInt | None = None  # in place of epochs: as many as reach this number of steps
    selector_share: Share = 1.0  # of the epochs or steps, for every network but the target
    batch_size: Annotated[int, Field(ge=2, le=65_536)] = 128
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    schedule: Literal["steps", "one_cycle", "cosine"] = "steps"
    # Moments are shares of the training, so that fewer epochs keep the schedule's shape.
    decay_at: Items[Share] = (0.2, 0.4, 0.6, 0.8)
    decay: Share = 0.5
    momentum: Rate = 0.9
    nesterov: bool = False
    weight_decay: NonNegativeFloat = 5e-4
    loss: str | None = None  # the target's, as FILE.py:FUNCTION
    label_smoothing: Rate = 0.0
    mixup: bool = False
    mean_teacher: bool = False
    average: bool = False
    snapshots: Annotated[int, Field(ge=2, le=100)] = 5
    snapshots_from: Share = 0.8
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    def for_selectors(self) -> Self:
        lengths = {"epochs": self.epochs, "steps": self.steps}
        shorter = {name: max(1, round(self.selector_share * n)) for name, n in lengths.items() if n}
        return self.model_copy(update=shorter)


class RuntimeConfig(Settings):
    """How the work is carried out. None of it changes a result beyond rounding."""

    devices: PositiveInt | None = None
    networks: Literal["in_turn", "together", "apart"] = "in_turn"
    resident: bool | None = None
    steps_per_dispatch: Annotated[int, Field(ge=1, le=1024)] | None = None
    scoring_batch: PositiveInt | None = None
    checkpoint_seconds: NonNegativeFloat = 60.0


class Config(Settings):
    seed: NonNegativeInt = 1
    data: DataConfig = DataConfig()
    strategy: StrategyConfig = StrategyConfig()
    query: QueryConfig = QueryConfig()
    eval: EvalConfig = EvalConfig()
    model: ModelConfig = ModelConfig()
    augment: AugmentConfig = AugmentConfig()
    train: TrainConfig = TrainConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    @pydantic.model_validator(mode="after")
    def _check_rounds(self) -> Self:
        if not self.query.rounds and self.data.starts_unlabelled:
            raise ValueError("A run that starts with no labels needs query.rounds of 1 or more.")
        if max(self.eval.rounds, default=0) > self.query.rounds:
            raise ValueError(
                f"eval.rounds {self.eval.rounds} reaches past the last round, "
                f"which is query.rounds = {self.query.rounds}."
            )
        return self


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted names."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def _is_type(part: str) -> bool:
    """pydantic names each member of a union in an error's location."""
    return part == "constrained-int" or "[" in part


def _explain(problem: Mapping[str, Any], settings: type[Settings], prefix: str) -> str:
    name = prefix + ".".join(p for p in problem["loc"] if isinstance(p, str) and not _is_type(p))
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    if problem["type"] != "extra_forbidden":
        return f"{name} = {problem['input']!r}: {problem['msg']}."
    if isinstance(problem["input"], Mapping):  # the misspelling is in a group's name
        name = next(iter(flatten(problem["input"], f"{name}.")), name)
    names = list(flatten(settings.model_construct().model_dump(), prefix))
    group, _, last = name.rpartition(".")
    close = [other for other in names if other.endswith(f".{last}")]
    close = close or difflib.get_close_matches(name, names, n=1, cutoff=0.8)
    if close:
        return f"{name} is not a setting. Did you mean {' or '.join(close)}?"
    siblings = [other for other in names if other.rpartition(".")[0] == group]
    return f"{name} is not a setting. The settings beside it: {', '.join(siblings) or 'none'}."
