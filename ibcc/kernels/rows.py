"""A row of one float64 per class, which kernels hold in vector registers.

numba leaves loops over a handful of classes scalar. A `Row` has its width in its type, so `+ - * /` on rows
(or a row and a number) are whole-vector instructions. Kernels that use rows take a `width` argument from
`width_of(table)`, and are compiled once per width. Tables are C-contiguous (rows, width) arrays from
`new_table` or `as_table`, padded beyond the classes.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from ibcc.kernels.compile import instruction
from ibcc.kernels.recycling import zeros

_CACHE_LINE = 64
# Floats in one vector: a cache line.
_VECTOR = _CACHE_LINE // 8


def padded(n_classes: int) -> int:
    """The width of rows for this many classes. Few widths are used, as each is compiled apart."""
    step = 2 if n_classes <= 2 else 4 if n_classes <= 12 else 8 if n_classes <= 128 else 64
    return -(-n_classes // step) * step


def new_table(n_rows: int, n_classes: int) -> np.ndarray:
    """Zeros of shape (n_rows, width), aligned so that rows straddle few cache lines."""
    width = padded(n_classes)
    memory = zeros(n_rows * width + _VECTOR)
    skip = -memory.__array_interface__["data"][0] % _CACHE_LINE // 8
    return memory[skip : skip + n_rows * width].reshape(n_rows, width)


def as_table(values: np.ndarray, padding: float = 0.0) -> np.ndarray:
    """A table that holds `values` (rows, classes)."""
    n_rows, n_classes = values.shape
    table = new_table(n_rows, n_classes)
    table[:, :n_classes] = values
    table[:, n_classes:] = padding
    return table


def width_of(table: np.ndarray) -> np.ndarray:
    """A token whose numba type carries the table's width."""
    return _token(table.shape[-1])


@functools.cache
def _token(width: int) -> np.ndarray:
    return np.empty(0, f"S{width}")


class Row(types.Type):
    """Held as an array of vectors, since LLVM breaks one whose length is no power of two into single numbers."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(ir.DoubleType(), math.gcd(width, _VECTOR))
        self.n_vectors = width // self.vector.count
        self.held_as = ir.ArrayType(self.vector, self.n_vectors)
        super().__init__(f"Row({width})")

    def split(self, context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
        """The vectors of a row, or of a number in every lane."""
        if isinstance(kind, Row):
            return cgutils.unpack_tuple(builder, value)
        number = context.cast(builder, value, kind, types.float64)
        single = builder.insert_element(self.vector(ir.Undefined), number, ir.IntType(32)(0))
        return [_lanes(builder, single, [0] * self.vector.count)] * self.n_vectors

    def addresses(self, context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
        """Pointers to the vectors of row `arguments[1]` of the table `arguments[0]`."""
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        index = context.cast(builder, arguments[1], signature.args[1], types.intp)
        first = builder.gep(data, [builder.mul(index, index.type(self.width))])
        first = builder.bitcast(first, self.vector.as_pointer())
        return [builder.gep(first, [index.type(at)]) for at in range(self.n_vectors)]


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, row.held_as)


def _is_table(table: Any) -> bool:
    return isinstance(table, types.Array) and table.dtype == types.float64 and table.layout == "C"


def _lanes(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


@instruction
def load(typing: Any, table: Any, index: Any, width: Any) -> Any:
    """Row `index` of a table."""
    row = Row(width.dtype.count)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = row.addresses(context, builder, signature, arguments)
        return cgutils.pack_array(builder, [builder.load(address, align=8) for address in addresses])

    return (row(table, index, width), build) if _is_table(table) else None


@instruction
def store(typing: Any, table: Any, index: Any, row: Any) -> Any:
    """Set row `index` of a table."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        addresses = row.addresses(context, builder, signature, arguments)
        for vector, address in zip(cgutils.unpack_tuple(builder, arguments[2]), addresses, strict=True):
            builder.store(vector, address, align=8)

    return (types.void(table, index, row), build) if _is_table(table) else None


@instruction
def prefetch(typing: Any, table: Any, index: Any, width: Any) -> Any:
    """Start bringing row `index` of a table into the cache."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        row = Row(width.dtype.count)
        for address in row.addresses(context, builder, signature, arguments)[:: _VECTOR // row.vector.count]:
            builder.call(fetch, [builder.bitcast(address, byte), flag(0), flag(3), flag(1)])

    return types.void(table, index, width), build


@instruction
def filled(typing: Any, value: Any, width: Any) -> Any:
    """A row with `value` in every lane."""
    row = Row(width.dtype.count)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, row.split(context, builder, arguments[0], value))

    return row(value, width), build


Combine = Callable[[Any, Any, Any], Any]


def _lanewise(combine: Combine) -> Any:
    @instruction
    def apply(typing: Any, left: Any, right: Any) -> Any:
        row = left if isinstance(left, Row) else right

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = map(functools.partial(row.split, context, builder), arguments, signature.args)
            return cgutils.pack_array(builder, list(map(functools.partial(combine, builder), *sides)))

        return row(left, right), build

    return apply


def _across_lanes(combine: Combine) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[0])
        # In pairs, so that few steps wait for each other.
        while len(vectors) > 1:
            vectors = [*vectors[2:], combine(builder, *vectors[:2])]
        vector = vectors[0]
        while half := vector.type.count // 2:
            halves = (_lanes(builder, vector, range(first, first + half)) for first in (0, half))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    @instruction
    def reduce(typing: Any, row: Any) -> Any:
        return types.float64(row), build

    return reduce


def _arithmetic(name: str) -> Combine:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


maximum = _lanewise(_greater)
lane_sum, lane_max = _across_lanes(_arithmetic("fadd")), _across_lanes(_greater)


def _define_operator(name: str, opcode: str) -> None:
    apply = _lanewise(_arithmetic(opcode))

    def implement(left: Any, right: Any) -> Any:
        if isinstance(left, Row) or isinstance(right, Row):

            def operate(left: Any, right: Any) -> Any:
                return apply(left, right)

            return operate
        return None

    for prefix in ("", "i"):
        overload(getattr(operator, prefix + name), jit_options={"forceinline": True})(implement)


for _names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(*_names)
