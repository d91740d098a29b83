"""`samosa run`."""

import re
import textwrap

from absl import flags

from samosa_jax.config_files import load_config, preset_names
from samosa_jax.errors import SamosaError
from samosa_jax.experiment import ConsoleMonitor, Monitors, TensorBoardMonitor
from samosa_jax.report import run_and_report
from samosa_jax.strategies import STRATEGIES
from samosa_jax.training import hosts

_NAMES = ", ".join(STRATEGIES)
USAGE = f"""\
usage: samosa run --config=PRESET_OR_FILE [--workdir=DIR] [--config.NAME=VALUE ...]

Runs an active-learning experiment. The same command resumes it.

  --config       a Python file with get_config(), or a preset:
                 {", ".join(preset_names())}
  --workdir      the run's folder; by default under runs/, named after the settings
  --config.NAME  overrides a setting, as in --config.train.epochs=50
  --flagfile     a file of further flags, one on each line
  --tensorboard  also writes scalars to tensorboard/ in the run's folder
  --hosts        spans hosts: ADDRESS:PORT,COUNT,INDEX on each, or auto on a TPU pod
                 or under srun

{textwrap.fill(f"--config.strategy.name takes FILE.py:CLASS, or one of: {_NAMES}", 80)}"""


def run(arguments: list[str]) -> None:
    if {"-h", "--help", "--helpfull"} & set(arguments):
        print(USAGE)
        return
    with_values = [each for each in arguments if each != "--tensorboard"]
    values = parse_flags(with_values, "config", "workdir", "hosts")
    if not values.get("config"):
        raise SamosaError(f"--config is missing. The presets: {', '.join(preset_names())}.")
    config, workdir = load_config(values["config"], overrides_in(values)), values.get("workdir")
    with hosts.joined(values.get("hosts")):  # before anything touches a device
        if hosts.is_first():
            board = TensorBoardMonitor() if "--tensorboard" in arguments else None
            run_and_report(config, workdir, Monitors(ConsoleMonitor(), board))
        else:
            run_and_report(config, workdir)


def overrides_in(values: dict[str, str]) -> dict[str, str]:
    return {name.removeprefix("config."): value for name, value in values.items() if "." in name}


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
