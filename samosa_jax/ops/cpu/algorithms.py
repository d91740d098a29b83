"""Convolutions as bilinear algorithms, along one axis: y = Aᵀ[(G g) ⊙ (Bᵀ d)].

A window d of the input and the kernel's taps g are transformed, multiplied term by term, and
transformed into a tile y of the output. The kernel's gradient takes the adjoints, A and Gᵀ.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from samosa_jax.ops.cpu.tracing import Vector
from samosa_jax.ops.geometry import Geometry

Transform = Callable[..., Sequence[Vector]]


def _identity(*values: Vector) -> Sequence[Vector]:
    return values


class Algorithm(NamedTuple):
    window: int
    step: int  # from one window to the next
    padding: int
    tile: int
    terms: tuple[tuple[int, int, int], ...]  # places in the transformed output, input and kernel
    outputs: int  # of the transformed output
    input: Transform = _identity  # Bᵀ
    kernel: Transform = _identity  # G
    kernel_adjoint: Transform = _identity
    output: Transform = _identity  # Aᵀ
    output_adjoint: Transform = _identity


def direct(geometry: Geometry) -> Algorithm:
    """A tile has a pixel for each phase of the dilation, so no zero is ever multiplied."""
    size, stride, padding, dilation = geometry
    terms = [
        (phase, (phase + tap - padding) // dilation, tap)
        for phase in range(dilation)
        for tap in range(size)
        if (phase + tap - padding) % dilation == 0
    ]
    first, last = (extreme(pixel for _, pixel, _ in terms) for extreme in (min, max))
    shifted = tuple((phase, pixel - first, tap) for phase, pixel, tap in terms)
    return Algorithm(last - first + 1, stride, -first, dilation, shifted, outputs=dilation)


def _input(*d: Vector) -> Sequence[Vector]:
    a, b, c, e = d[4] - 4 * d[2], d[3] - 4 * d[1], d[4] - d[2], d[3] - d[1]
    ends = 4 * d[0] + (d[4] - 5 * d[2]), 4 * d[1] + (d[5] - 5 * d[3])
    return ends[0], a + b, a - b, c + 2 * e, c - 2 * e, ends[1]


def _kernel(*g: Vector) -> Sequence[Vector]:
    a, b = (g[0] + g[2]) * (-1 / 6), g[0] * (1 / 24) + g[2] * (1 / 6)
    c, d = g[1] * (1 / 6), g[1] * (1 / 12)
    return g[0] * 0.25, a - c, a + c, b + d, b - d, g[2]


def _kernel_adjoint(*u: Vector) -> Sequence[Vector]:
    a, b = (u[1] + u[2]) * (-1 / 6), u[3] + u[4]
    middle = (u[2] - u[1]) * (1 / 6) + (u[3] - u[4]) * (1 / 12)
    return u[0] * 0.25 + a + b * (1 / 24), middle, a + b * (1 / 6) + u[5]


def _output(*m: Vector) -> Sequence[Vector]:
    a, b, c, d = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return m[0] + a + c, b + 2 * d, a + 4 * c, b + 8 * d + m[5]


def _output_adjoint(*y: Vector) -> Sequence[Vector]:
    a, b, c, d = y[0] + y[2], y[1] + y[3], y[0] + 4 * y[2], y[1] + 4 * y[3]
    return y[0], a + b, a - b, c + 2 * d, c - 2 * d, y[3]


# F(4, 3) of Lavin and Gray (2016): in two dimensions, a quarter of the multiplications.
WINOGRAD = Algorithm(
    window=6,
    step=4,
    padding=1,
    tile=4,
    terms=tuple((k, k, k) for k in range(6)),
    outputs=6,
    input=_input,
    kernel=_kernel,
    kernel_adjoint=_kernel_adjoint,
    output=_output,
    output_adjoint=_output_adjoint,
)


def nested(transform: Transform, square: Sequence[Sequence[Vector]]) -> list[Vector]:
    """Along both axes, giving the values row by row."""
    columns = [transform(*column) for column in zip(*square, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in transform(*row)]
