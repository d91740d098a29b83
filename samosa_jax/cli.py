"""The `samosa` command: flags in, messages out."""

import logging
import re
import sys
import textwrap
from collections.abc import Callable, Sequence

import jax
from absl import flags

from samosa_jax.config_files import load_config, preset_names
from samosa_jax.errors import SamosaError
from samosa_jax.experiment import ConsoleMonitor, run_experiment
from samosa_jax.strategies import STRATEGIES

_NAMES = ", ".join(STRATEGIES)
USAGE = f"""\
usage: samosa run --config=PRESET_OR_FILE [--workdir=DIR] [--config.NAME=VALUE ...]

Runs an active-learning experiment. The same command resumes it.

  --config       a Python file with get_config(), or a preset:
                 {", ".join(preset_names())}
  --workdir      the run's folder; by default under runs/, named after the settings
  --config.NAME  overrides a setting, as in --config.train.epochs=50
  --flagfile     a file of further flags, one on each line

{textwrap.fill(f"--config.strategy.name takes FILE.py:CLASS, or one of: {_NAMES}", 80)}"""

_OUT_OF_MEMORY = """\
error: The device ran out of memory. Stop whatever else uses it, or resume with
--config.runtime.resident=False or a smaller --config.runtime.scoring_batch."""


def run(arguments: list[str]) -> None:
    values = _parse_flags(arguments, "config", "workdir")
    if not values.get("config"):
        raise SamosaError(f"--config is missing. The presets: {', '.join(preset_names())}.")
    overrides = {
        name.removeprefix("config."): value for name, value in values.items() if "." in name
    }
    run_experiment(
        load_config(values["config"], overrides), values.get("workdir"), ConsoleMonitor()
    )


COMMANDS: dict[str, Callable[[list[str]], None]] = {"run": run}


def main(argv: Sequence[str] | None = None) -> int:
    command, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if {command, *arguments} & {"-h", "--help", "--helpfull"}:
        print(USAGE)
        return 0
    _hide_orbax_tracebacks()
    try:
        if command not in COMMANDS:
            raise SamosaError(f"{command!r} is not a command. The commands: {', '.join(COMMANDS)}.")
        COMMANDS[command](arguments)
    except (SamosaError, flags.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print(_OUT_OF_MEMORY, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        return 130
    return 0


def _hide_orbax_tracebacks() -> None:
    """A checkpoint that fails is reported once, by its error, and not again by each array."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    sys.unraisablehook = lambda unraisable: None


def _parse_flags(arguments: list[str], *names: str) -> dict[str, str]:
    """The flags in `names` and every `--config.NAME` that is given, as text.

    The settings convert and check that text, so a flag can override a None, and set an option
    of a strategy that the config file does not mention.
    """
    parser = flags.FlagValues()
    argv = ["samosa", *parser.read_flags_from_files(arguments)]
    found = [match for each in argv if (match := re.match(r"--?(?:no)?(config\.[^=]+)", each))]
    for name in dict.fromkeys([*names, *(match[1] for match in found)]):
        flags.DEFINE_string(name, None, name, flag_values=parser)
    # As in absl, --config.NAME and --noconfig.NAME with no value are true and false.
    for index, (each, following) in enumerate(zip(argv, [*argv[1:], "--"], strict=True)):
        if (bare := re.fullmatch(r"--?(no)?(config\.[^=]+)", each)) and following.startswith("--"):
            argv[index] = f"--{bare[2]}={not bare[1]}"
    _, *extra = parser(argv)
    if extra:
        raise SamosaError(f"{extra[0]!r} is not a flag. Flags look like --config.train.epochs=50.")
    return {name: value for name, value in parser.flag_values_dict().items() if value is not None}
