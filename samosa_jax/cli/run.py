"""`samosa run`."""

import re
import textwrap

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


def run(arguments: list[str]) -> None:
    if {"-h", "--help", "--helpfull"} & set(arguments):
        print(USAGE)
        return
    values = parse_flags(arguments, "config", "workdir")
    if not values.get("config"):
        raise SamosaError(f"--config is missing. The presets: {', '.join(preset_names())}.")
    overrides = {
        name.removeprefix("config."): value for name, value in values.items() if "." in name
    }
    run_experiment(
        load_config(values["config"], overrides), values.get("workdir"), ConsoleMonitor()
    )


def parse_flags(arguments: list[str], *names: str) -> dict[str, str]:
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
