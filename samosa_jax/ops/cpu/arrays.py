"""Memory as a kernel sees it: indexing an `Array` loads or stores a vector along its last axis."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from samosa_jax.ops.cpu import bfloat16
from samosa_jax.ops.cpu.tracing import (
    ZERO,
    Index,
    Int,
    Vector,
    current,
    do,
    emit,
    intrinsic,
    lanes,
    loop,
    on_stack,
    vector_of,
)

CACHE_LINE = 64
_ELEMENTS = {
    "float32": ("float", 4),
    "bfloat16": ("i16", 2),
    "int32": ("i32", 4),
    "bool": ("i8", 1),
}


@dataclasses.dataclass(frozen=True)
class Array:
    """Nothing checks an index. bfloat16 is widened and rounded on the way."""

    pointer: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def dense(cls, pointer: str, dtype: str, shape: Sequence[int]) -> "Array":
        strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(pointer, dtype, tuple(shape), tuple(strides))

    @property
    def itemsize(self) -> int:
        return _ELEMENTS[self.dtype][1]

    def shifted(self, *offsets: Int) -> "Array":
        """The view that starts at `offsets`."""
        pointer = self.pointer
        for offset, stride in zip(offsets, self.strides[: len(offsets)], strict=True):
            if offset != 0:
                pointer = emit(
                    f"getelementptr [{stride} x {self._element}], ptr {pointer}, i64 {offset}"
                )
        return dataclasses.replace(self, pointer=pointer)

    def at(self, *indices: Int) -> "Array":
        """The view with its leading axes fixed."""
        rest = slice(len(indices), None)
        return Array(
            self.shifted(*indices).pointer, self.dtype, self.shape[rest], self.strides[rest]
        )

    def channels(self, first: Int, count: int) -> "Array":
        """A slice of the last axis."""
        return self.shifted(*[0] * (len(self.shape) - 1), first).resized(*self.shape[:-1], count)

    def resized(self, *shape: int) -> "Array":
        return dataclasses.replace(self, shape=shape)

    def flat(self) -> "Array":
        """Of a dense array."""
        return Array.dense(self.pointer, self.dtype, [math.prod(self.shape)])

    def transposed(self) -> "Array":
        return Array(self.pointer, self.dtype, self.shape[::-1], self.strides[::-1])

    def as_pairs(self) -> "Array":
        """Neighbouring bfloat16 values, as the 32 bits of one lane."""
        shape, strides = (*self.shape[:-1], self.shape[-1] // 2), self.strides[:-1]
        return Array(self.pointer, "float32", shape, (*(each // 2 for each in strides), 1))

    def __getitem__(self, indices: Any) -> Vector:
        return self._widen(emit(f"load {self._vector}, ptr {self._address(indices)}, align 1"))

    def __setitem__(self, indices: Any, value: Vector) -> None:
        bits = bfloat16.narrow(value) if self.dtype == "bfloat16" else value
        do(f"store {self._vector} {bits}, ptr {self._address(indices)}, align 1")

    def partial(self, index: Int, count: int) -> Vector:
        """`count` values and then zeros, without touching the memory after them."""
        used = ", ".join(f"i1 {int(lane < count)}" for lane in range(lanes()))
        name = f"masked.load.v{lanes()}{self._element.replace('float', 'f32')}.p0"
        address, mask = ("ptr", self._address(index)), (vector_of("i1"), f"<{used}>")
        return self._widen(
            intrinsic(self._vector, name, address, ("i32", "1"), mask, (self._vector, str(ZERO)))
        )

    def broadcast(self, *indices: Int) -> Vector:
        value = emit(f"load float, ptr {self._address(indices)}")
        first = Vector(emit(f"insertelement {Vector.kind()} poison, float {value}, i32 0"))
        return first.shuffle(first, [0] * lanes())

    def integer(self, index: Int) -> Index:
        value = emit(f"load {self._element}, ptr {self._address(index)}")
        return Index(emit(f"zext {self._element} {value} to i64"))

    def set_integer(self, index: Int, value: Int) -> None:
        narrow = emit(f"trunc i64 {value} to {self._element}")
        do(f"store {self._element} {narrow}, ptr {self._address(index)}")

    def prefetch(self, *indices: Int, level: int = 1) -> None:
        """Into the cache of that level. Any address is safe."""
        options = (("i32", str(each)) for each in (0, 4 - level, 1))
        intrinsic("void", "prefetch.p0", ("ptr", self._address(indices)), *options)

    @property
    def _element(self) -> str:
        return _ELEMENTS[self.dtype][0]

    @property
    def _vector(self) -> str:
        return vector_of(self._element)

    def _address(self, indices: Any) -> str:
        return self.shifted(*indices if isinstance(indices, tuple) else [indices]).pointer

    def _widen(self, bits: str) -> Vector:
        return bfloat16.widen(bits) if self.dtype == "bfloat16" else Vector(bits)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def spaced(length: int) -> int:
    """A row's stride: whole vectors, and more if a column would fall into a few cache sets."""
    length = round_up(length, lanes())
    return length + 16 if length % 128 == 0 else length


def scratch(*shape: int, dtype: str = "float32") -> Array:
    """Uninitialised memory that belongs to the thread."""
    trace = current()
    pointer = emit(f"getelementptr i8, ptr %scratch, i64 {trace.scratch_bytes}")
    trace.scratch_bytes += round_up(math.prod(shape) * _ELEMENTS[dtype][1], CACHE_LINE)
    return Array.dense(pointer, dtype, shape)


def integers(count: int) -> Array:
    return Array.dense(on_stack(f"[{count} x i32]"), "int32", [count])


def vectors(array: Array) -> Iterator[Int]:
    """Loops over where the vectors of the last axis start."""
    return loop(array.shape[-1], lanes(), unroll=4)


def clear(array: Array) -> None:
    """The last axis must be whole vectors."""
    if len(array.shape) > 1:
        for index in loop(array.shape[0]):
            clear(array.at(index))
    else:
        for index in vectors(array):
            array[index] = ZERO


def transpose(source: Array, result: Array) -> None:
    """Of matrices whose sides are whole vectors."""
    size, half = lanes(), lanes() // 2
    low = [lane // 2 + lane % 2 * size for lane in range(size)]
    for row in loop(source.shape[0], size):
        for column in loop(source.shape[1], size):
            block = [source.shifted(row, column)[i, 0] for i in range(size)]
            for _ in range(size.bit_length() - 1):  # perfect shuffles
                pairs = itertools.product(range(half), (low, [lane + half for lane in low]))
                block = [block[i].shuffle(block[i + half], order) for i, order in pairs]
            for i, vector in enumerate(block):
                result.shifted(column, row)[i, 0] = vector
