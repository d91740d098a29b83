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


# F(4, 3) of Lavin and Gray (2016): in two dimensions, a quarter of the multiplications. It
# interpolates at 0, ±P, ±Q and infinity. These points magnify rounding errors 4.8 times, where the
# usual 1 and 2 give 10.8.
P, Q = 2 / 3, 3 / 2
_AT_P, _AT_Q = 1 / (2 * P**2 * (P**2 - Q**2)), 1 / (2 * Q**2 * (Q**2 - P**2))  # Lagrange's weights


def _input(*d: Vector) -> Sequence[Vector]:
    even_p, odd_p, even_q, odd_q = (d[i + 2] - x**2 * d[i] for x in (Q, P) for i in (2, 1))
    first, last = (d[i] + d[i + 4] - (P**2 + Q**2) * d[i + 2] for i in (0, 1))
    at_p = even_p + P * odd_p, even_p + -P * odd_p
    return first, *at_p, even_q + Q * odd_q, even_q + -Q * odd_q, last


def _kernel(*g: Vector) -> Sequence[Vector]:
    points = ((P, _AT_P), (-P, _AT_P), (Q, _AT_Q), (-Q, _AT_Q))
    return g[0], *(w * g[0] + w * x**2 * g[2] + w * x * g[1] for x, w in points), g[2]


def _kernel_adjoint(*u: Vector) -> Sequence[Vector]:
    even_p, odd_p, even_q, odd_q = u[1] + u[2], u[1] - u[2], u[3] + u[4], u[3] - u[4]
    return (
        u[0] + _AT_P * even_p + _AT_Q * even_q,
        _AT_P * P * odd_p + _AT_Q * Q * odd_q,
        u[5] + _AT_P * P**2 * even_p + _AT_Q * Q**2 * even_q,
    )


def _output(*m: Vector) -> Sequence[Vector]:
    even_p, odd_p, even_q, odd_q = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return (
        m[0] + even_p + even_q,
        P * odd_p + Q * odd_q,
        P**2 * even_p + Q**2 * even_q,
        m[5] + P**3 * odd_p + Q**3 * odd_q,
    )


def _output_adjoint(*y: Vector) -> Sequence[Vector]:
    even_p, odd_p, even_q, odd_q = (y[i] + x**2 * y[i + 2] for x in (P, Q) for i in (0, 1))
    at_p = even_p + P * odd_p, even_p + -P * odd_p
    return y[0], *at_p, even_q + Q * odd_q, even_q + -Q * odd_q, y[3]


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
