"""Config files, the presets among them, and overrides by dotted name."""

import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from samosa_jax.config import RECIPES, Config, flatten
from samosa_jax.errors import SamosaError
from samosa_jax.user_code import result_of

PRESETS = Path(__file__).parent / "presets"

# Two ways to say one thing. Overriding either drops what the file said in the other way.
_ALTERNATIVES = (
    {"data.known_fraction", "data.known_classes"},
    {"data.initial_fraction", "data.initial_count"},
)
# An override of the first would not have its whole effect beside the file's value of the second.
_CLEARS = {
    "train.epochs": "train.steps",
    "model.width": "model.detector_width",
    "model.pretrained": "model.detector_width",
}


def default_config() -> ConfigDict:
    """The SAMOSA paper's protocol at width 16, for a config file to edit and return."""
    return ConfigDict(Config().model_dump(), type_safe=False)


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.py"))


def read_config(source: str | Path) -> ConfigDict:
    """What `get_config()` returns in the file at `source`, or in the preset of that name."""
    path = PRESETS / f"{source}.py" if source in preset_names() else Path(source).expanduser()
    if not path.is_file():
        raise SamosaError(
            f"{source} is neither a config file nor a preset. "
            f"The presets: {', '.join(preset_names())}."
        )
    with result_of(path, "get_config", "the settings") as settings:
        return ConfigDict(settings, type_safe=False)


def load_config(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """The validated settings of a config file or preset.

    Args:
        source: A path, or a preset's name such as "cifar100".
        overrides: Values by dotted name, such as `{"train.epochs": 10}`. Text is converted as
            on the command line, where "None" stands for None.
    """
    return make_config(read_config(source), overrides)


def make_config(file: ConfigDict, overrides: Mapping[str, Any] | None = None) -> Config:
    """Lays the recipe over what a config file returned, and the overrides over both."""
    changes = {
        name: None if value == "None" else value for name, value in (overrides or {}).items()
    }
    values = flatten(file.to_dict())
    recipe = RECIPES.get(str((values | changes).get("train.recipe")), {})
    if recipe and "train.recipe" not in changes:
        _warn_of_replaced(values, {name: recipe[name] for name in recipe if name not in changes})
    values |= recipe
    for pair in _ALTERNATIVES:
        given = {name for name in pair if changes.get(name) is not None}
        if given == pair:
            raise SamosaError(f"Set either {' or '.join(sorted(pair))}, not both.")
        if given:
            values |= dict.fromkeys(pair)
    values |= dict.fromkeys(_CLEARS[name] for name in changes if name in _CLEARS)
    values |= changes
    for name in changes:
        _check_is_leaf(name, values)
    return Config.parse(unflatten_dict(values, sep="."))


def _warn_of_replaced(values: Mapping[str, Any], recipe: Mapping[str, Any]) -> None:
    """A file that names a recipe beside values of its own may mean those to win."""
    defaults = flatten(Config().model_dump())
    for name, value in recipe.items():
        if values.get(name, value) not in (value, defaults[name]):
            _warn_once(
                f"train.recipe replaces the config file's {name} = {values[name]} with {value}. "
                f"To keep it, add --config.{name}={values[name]}."
            )


@functools.cache  # a sweep makes many runs from one file
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def _check_is_leaf(name: str, values: Mapping[str, Any]) -> None:
    for other in values:
        if other.startswith(f"{name}.") or name.startswith(f"{other}."):
            raise SamosaError(f"{name} is not a setting. Did you mean {other}?")
