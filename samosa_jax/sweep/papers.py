"""The axes that the papers' sweeps have in common."""

from samosa_jax.report.published import AUTHORS_OPTIONS
from samosa_jax.sweep.grids import Point, vary

SAMOSA_SEEDS = vary("seed", [1, 15, 42, 85])
KNOWN_FRACTIONS = vary("data.known_fraction", [0.2, 0.3, 0.4])

ST_CONAL_SEEDS = SAMOSA_SEEDS[:3]  # its code runs three trials
# Those that the paper's text names.
ST_CONAL_RIVALS = vary(
    "strategy.name", ["st_conal", "random", "entropy", "coreset", "cssal", "vaal", "ta_vaal"]
)


def as_published(*names: str) -> list[Point]:
    """Strategies with the options that the SAMOSA authors gave them."""
    return [
        {"strategy.name": name}
        | {f"strategy.{option}": value for option, value in AUTHORS_OPTIONS.get(name, {}).items()}
        for name in names
    ]
