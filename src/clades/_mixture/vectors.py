"""A numba type that holds one number for each of ``WIDTH`` processes, so that one instruction serves them all.

The recursion's loops are too short and irregular for the compiler to vectorise by itself. LLVM maps this type onto
whatever registers the machine has.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .._types import Floats

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LINE = 8  # numbers in a line of the processor's cache


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"clades.Vector{WIDTH}")


vector = Vector()


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def aligned(*shape: int) -> Floats:
    """An empty array of ``shape`` vectors, none of which straddles more lines of the cache than it must."""
    size = int(np.prod(shape)) * WIDTH
    spare = np.empty(size + _LINE)
    first = -spare.ctypes.data // spare.itemsize % _LINE
    return spare[first : first + size].reshape(*shape, WIDTH)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index])


def _widened(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == vector:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector at a flat ``index`` of a C-contiguous array."""
    return vector(array, index), lambda *call: call[1].load(_address(*call), align=8, typ=_VECTOR)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or one number to all its lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(_widened(context, builder, value, args[2]), _address(context, builder, signature, args), align=8)

    return types.void(array, index, value), generate


@intrinsic
def add(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add to the vector at ``index``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        before = builder.load(address, align=8, typ=_VECTOR)
        builder.store(builder.fadd(before, args[2], flags=["contract"]), address, align=8)

    return types.void(array, index, value), generate


@intrinsic
def zero(_: Any) -> Any:
    return vector(), lambda *call: ir.Constant(_VECTOR, None)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f64")
        return builder.call(reduce, [ir.DoubleType()(0), args[0]], fastmath=["reassoc"])

    return types.float64(value), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def by_lane(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = (_widened(context, builder, *pair) for pair in zip(signature.args, args, strict=True))
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return vector(left, right), generate

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return by_lane(left, right)

        return apply if vector in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
