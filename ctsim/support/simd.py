"""A float32 vector type for numba, for loops that its vectoriser cannot handle.

The code is plain LLVM vector IR, which is right on any processor. Only :func:`pick` and :func:`pick_near` name an
instruction, where AVX2 or AVX-512 has one that LLVM does not find.

Each operation is a numba intrinsic: it returns its signature, and a function ``emit`` that writes its IR. It can be
called only from compiled code. Vectors also have ``+``, ``-``, ``*`` and ``/``.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import models, overload, register_model

# Callers leave out an intrinsic's first parameter, which its declared type does not say.
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic
lowest_bit: Any = numbers.trailing_zeros

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
AVX512 = {"+avx512f", "+avx512dq"} <= set(_FEATURES.split(","))
AVX2 = "+avx2" in _FEATURES.split(",")
LANES = 16 if AVX512 else 8
CACHE_LINE_FLOATS = 16

_I32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_I32, LANES)
_FAST_MATH = ("contract", "nsz", "nnan", "ninf")


class Vector(types.Type):
    """``LANES`` float32 values in one register."""


vector = Vector("lanes")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front: Any) -> None:
        super().__init__(manager, front, _FLOATS)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE_FLOATS, np.float32)
    bytes_to_next_line = -memory.ctypes.data % (CACHE_LINE_FLOATS * memory.itemsize)
    skip = bytes_to_next_line // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _assemble(builder: Any, lane_value: Callable[[Any], Any]) -> Any:
    """A vector built one lane at a time."""
    result = ir.Constant(_FLOATS, None)
    for lane in map(_I32, range(LANES)):
        result = builder.insert_element(result, lane_value(lane), lane)
    return result


def _call(builder: Any, name: str, *arguments: Any, returns: Any = _FLOATS) -> Any:
    """Call one of LLVM's built-in functions."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _splat_integer(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(_INTS, None), number, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))


def _indices(builder: Any, position: Any, shift: Any) -> Any:
    return builder.add(builder.fptosi(position, _INTS), _splat_integer(builder, shift))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The values from flat ``index`` on. Nothing checks the bounds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return vector(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector from flat ``index`` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def store_some(typing: Any, array: Any, index: Any, value: Any, bits: Any) -> Any:
    """Write only the lanes whose bit is set in ``bits``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments[:2])
        mask = builder.bitcast(builder.trunc(arguments[3], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        pointer = builder.bitcast(address, _FLOATS.as_pointer())
        alignment = _I32(4)
        name = f"llvm.masked.store.v{LANES}f32.p0"
        _call(builder, name, arguments[2], pointer, alignment, mask, returns=ir.VoidType())

    return types.void(array, types.intp, vector, types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring the cache line at flat ``index`` near."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments)
        _call(builder, "llvm.prefetch.p0", address, _I32(0), _I32(3), _I32(1), returns=ir.VoidType())

    return types.void(array, types.intp), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _assemble(builder, lambda lane: arguments[0])

    return vector(types.float32), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2, ..."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(_FLOATS, [float(lane) for lane in range(LANES)])

    return vector(), emit


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    """Each lane rounded down."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.floor.v{LANES}f32", arguments[0])

    return vector(vector), emit


@intrinsic
def absolute(typing: Any, value: Any) -> Any:
    """Each lane without its sign."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.fabs.v{LANES}f32", arguments[0])

    return vector(vector), emit


def _permute(builder: Any, values: Any, index: Any) -> Any:
    """``values[index]`` in each lane, with indices that wrap around."""
    if AVX2:
        instruction = "llvm.x86.avx512.permvar.sf.512" if AVX512 else "llvm.x86.avx2.permps"
        return _call(builder, instruction, values, index)
    wrapped = builder.and_(index, ir.Constant(_INTS, [LANES - 1] * LANES))
    return _assemble(builder, lambda lane: builder.extract_element(values, builder.extract_element(wrapped, lane)))


@intrinsic
def pick_near(typing: Any, values: Any, position: Any, shift: Any) -> Any:
    """``values[int(position) + shift]`` in each lane. Indices wrap around."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _permute(builder, arguments[0], _indices(builder, *arguments[1:]))

    return vector(vector, vector, types.int32), emit


@intrinsic
def pick(typing: Any, low: Any, high: Any, position: Any, shift: Any) -> Any:
    """As :func:`pick_near`, from the ``2 * LANES`` values of ``low`` and then ``high``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = _indices(builder, *arguments[2:])
        if AVX512:
            return _call(builder, "llvm.x86.avx512.vpermi2var.ps.512", arguments[0], index, arguments[1])
        beyond = builder.icmp_signed(">=", index, ir.Constant(_INTS, [LANES] * LANES))
        return builder.select(beyond, _permute(builder, arguments[1], index), _permute(builder, arguments[0], index))

    return vector(vector, vector, vector, types.int32), emit


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """The larger value in each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return vector(vector, vector), emit


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    """The smaller value in each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments)

    return vector(vector, vector), emit


def _bits_below(builder: Any, arguments: Any) -> Any:
    is_below = builder.fcmp_ordered("<", *arguments)
    bits = builder.bitcast(is_below, ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@intrinsic
def bits_below(typing: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which ``left < right``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _bits_below(builder, arguments)

    return types.int64(vector, vector), emit


@intrinsic
def count_below(typing: Any, left: Any, right: Any) -> Any:
    """In how many lanes ``left < right``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(_bits_below(builder, arguments))

    return types.int64(vector, vector), emit


@intrinsic
def step(typing: Any, value: Any, edge: Any) -> Any:
    """One where ``value > edge``, and zero elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_above = builder.fcmp_ordered(">", *arguments)
        return builder.select(is_above, ir.Constant(_FLOATS, [1.0] * LANES), ir.Constant(_FLOATS, None))

    return vector(vector, vector), emit


@intrinsic
def unless_negative(typing: Any, test: Any, value: Any, otherwise: Any) -> Any:
    """``value`` in each lane, or ``otherwise`` where ``test`` is negative."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_not_negative = builder.fcmp_ordered(">=", arguments[0], ir.Constant(_FLOATS, None))
        return builder.select(is_not_negative, *arguments[1:])

    return vector(vector, vector, vector), emit


def _extreme(builder: Any, comparison: str, values: Any) -> Any:
    """The lane that wins every ``comparison``, by a knock-out between lanes ever less far apart."""
    distance = LANES // 2
    while distance:
        partners = ir.Constant(_INTS, [lane ^ distance for lane in range(LANES)])
        others = builder.shuffle_vector(values, values, partners)
        values = builder.select(builder.fcmp_ordered(comparison, values, others), values, others)
        distance //= 2
    return builder.extract_element(values, _I32(0))


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _extreme(builder, ">", arguments[0])

    return types.float32(vector), emit


@intrinsic
def smallest(typing: Any, value: Any) -> Any:
    """The smallest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _extreme(builder, "<", arguments[0])

    return types.float32(vector), emit


def _overload_arithmetic(operation: Any, instruction: str) -> None:
    """Make an operator between two vectors compile to an LLVM instruction."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FAST_MATH)

        return vector(vector, vector), emit

    @overload(operation)
    def select(left, right):  # type: ignore[no-untyped-def]  # numba wants the same signature as the lambda's
        if left == vector and right == vector:
            return lambda left, right: apply(left, right)


_overload_arithmetic(operator.add, "fadd")
_overload_arithmetic(operator.sub, "fsub")
_overload_arithmetic(operator.mul, "fmul")
_overload_arithmetic(operator.truediv, "fdiv")
