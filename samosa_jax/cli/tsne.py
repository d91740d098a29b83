"""`samosa tsne`."""

from pathlib import Path

from samosa_jax.cli.parsing import Parser
from samosa_jax.cli.values import whole_numbers
from samosa_jax.config_files import load_config, preset_names
from samosa_jax.errors import SamosaError
from samosa_jax.experiment.embeddings import embed_over_epochs
from samosa_jax.progress import progress_bar
from samosa_jax.report.drawing import report_style
from samosa_jax.report.feature_maps import epoch_maps
from samosa_jax.result_files import check_replaceable, write_output

_LEAST_IMAGES = 10


def _parser() -> Parser:
    parser = Parser(
        "tsne",
        settings=True,
        description="Trains an SGD and a SAM network on all training images of the known classes, "
        "and draws the SGD network's features at several epochs, with the highest SAMIS-P marked.",
    )
    add, presets = parser.add_argument, ", ".join(preset_names())
    add("--config", required=True, help=f"a Python file with get_config(), or a preset: {presets}")
    add(
        "--epochs",
        type=whole_numbers,
        default=(),
        metavar="N,N",
        help="the epochs to draw (default: the paper's 30, 50, 70, 90 and 160 of 160, to scale)",
    )
    add("--images", type=int, default=2000, metavar="N", help="the most to draw (default: 2000)")
    add(
        "--marked",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="the share of them to mark (default: 0.05)",
    )
    add("--out", default="tsne-epochs.pdf", metavar="FILE", help="a .pdf or .png (tsne-epochs.pdf)")
    return parser


def tsne(arguments: list[str]) -> None:
    given = _parser().parse(arguments)
    out = Path(given.out).expanduser()
    if out.suffix not in (".pdf", ".png"):
        raise SamosaError(f"--out must end in .pdf or .png, which {given.out!r} does not.")
    if not 0 < given.marked < 1:
        raise SamosaError(f"--marked is a share between 0 and 1, not {given.marked:g}.")
    if given.images < _LEAST_IMAGES:
        raise SamosaError(f"--images must be at least {_LEAST_IMAGES}, not {given.images}.")
    check_replaceable(out, "Move it, or choose another --out.")
    config = load_config(given.config, given.overrides)
    with progress_bar() as report:
        embeddings = embed_over_epochs(config, given.epochs, given.images, report)
    with report_style():
        drawing = epoch_maps(
            embeddings.features, embeddings.labels, embeddings.scores, given.marked
        )
        write_output(out, drawing.pdf() if out.suffix == ".pdf" else drawing.png())
    print(f"Figure: {out}")
