"""How the commands read their flags."""

import argparse
import re
from typing import NoReturn

from absl import flags

from samosa_jax.errors import SamosaError


class Parser(argparse.ArgumentParser):
    """For a command with a fixed set of flags. A mistake ends it like any other."""

    def error(self, message: str) -> NoReturn:
        raise SamosaError(f"{message}\n{self.format_usage().strip()}")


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
