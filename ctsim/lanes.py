"""A float32 vector type for numba, for loops that its vectoriser cannot handle.

The code is plain LLVM vector IR, which is right on any processor. Only the picks and `fraction` name an instruction,
where AVX-512 has one that is faster than what LLVM finds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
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
LANES = 16 if AVX512 else 8

_I32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_I32, LANES)
_FAST = ("contract", "nsz", "nnan", "ninf")


class Vector(types.Type):
    """``LANES`` float32 values in one register."""


vector = Vector("lanes")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front: Any) -> None:
        super().__init__(manager, front, _FLOATS)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _assemble(builder: Any, lane_value: Callable[[Any], Any]) -> Any:
    result = ir.Constant(_FLOATS, None)
    for lane in map(_I32, range(LANES)):
        result = builder.insert_element(result, lane_value(lane), lane)
    return result


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(_INTS, None), number, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))


def _indices(builder: Any, position: Any, shift: Any) -> Any:
    return builder.add(builder.fptosi(position, _INTS), _spread(builder, shift))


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
def splat(typing: Any, value: Any) -> Any:
    """One value in every lane."""
    return vector(types.float32), lambda context, builder, _, arguments: _assemble(builder, lambda lane: arguments[0])


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2, ..."""
    return vector(), lambda *_: ir.Constant(_FLOATS, [float(lane) for lane in range(LANES)])


@intrinsic
def fraction(typing: Any, value: Any) -> Any:
    """What is left of non-negative values after their whole part."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if AVX512:  # 9 asks for the part above the floor, with no exceptions
            options = _I32(9), ir.Constant(_FLOATS, None), ir.IntType(16)(-1), _I32(4)
            return _call(builder, "llvm.x86.avx512.mask.reduce.ps.512", arguments[0], *options)
        return builder.fsub(arguments[0], builder.sitofp(builder.fptosi(arguments[0], _INTS), _FLOATS))

    return vector(vector), emit


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    """Each lane rounded down."""
    return vector(vector), lambda _, builder, __, arguments: _call(builder, f"llvm.floor.v{LANES}f32", arguments[0])


@intrinsic
def store_offsets(
    typing: Any, array: Any, index: Any, base: Any, first: Any, first_stride: Any, second: Any, second_stride: Any
) -> Any:
    """Write the int32 values ``base + first·first_stride + second·second_stride``, from whole floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = _spread(builder, arguments[2])
        for whole, stride in (arguments[3:5], arguments[5:7]):
            total = builder.add(total, builder.mul(builder.fptosi(whole, _INTS), _spread(builder, stride)))
        builder.store(
            total, builder.bitcast(_address(context, builder, array, *arguments[:2]), _INTS.as_pointer()), align=4
        )

    return types.void(array, types.intp, types.int32, vector, types.int32, vector, types.int32), emit


@intrinsic
def move_offsets(typing: Any, array: Any, source: Any, target: Any, whole: Any) -> Any:
    """Write at ``target`` the int32 values at ``source`` plus ``whole``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given, result = (
            builder.bitcast(_address(context, builder, array, arguments[0], at), _INTS.as_pointer())
            for at in arguments[1:3]
        )
        builder.store(builder.add(builder.load(given, align=4), builder.fptosi(arguments[3], _INTS)), result, align=4)

    return types.void(array, types.intp, types.intp, vector), emit


@intrinsic
def pick_near(typing: Any, window: Any, position: Any, shift: Any) -> Any:
    """``window[int(position) + shift]`` in each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = builder.and_(_indices(builder, *arguments[1:]), ir.Constant(_INTS, [LANES - 1] * LANES))
        if AVX512:
            return _call(builder, "llvm.x86.avx512.permvar.sf.512", arguments[0], index)
        return _assemble(
            builder, lambda lane: builder.extract_element(arguments[0], builder.extract_element(index, lane))
        )

    return vector(vector, vector, types.int32), emit


@intrinsic
def pick(typing: Any, low: Any, high: Any, position: Any, shift: Any) -> Any:
    """The same from a window of two vectors. Indices wrap around."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = _indices(builder, *arguments[2:])
        if AVX512:
            return _call(builder, "llvm.x86.avx512.vpermi2var.ps.512", arguments[0], index, arguments[1])
        within = builder.and_(index, ir.Constant(_INTS, [LANES - 1] * LANES))
        first, second = (
            _assemble(builder, lambda lane, h=half: builder.extract_element(h, builder.extract_element(within, lane)))  # type: ignore[misc]
            for half in arguments[:2]
        )
        return builder.select(
            builder.icmp_signed(
                "==", builder.and_(index, ir.Constant(_INTS, [LANES] * LANES)), ir.Constant(_INTS, None)
            ),
            first,
            second,
        )

    return vector(vector, vector, vector, types.int32), emit


@intrinsic
def gather(typing: Any, array: Any, index: Any, position: Any) -> Any:
    """``array[index + int(position)]`` in each lane, from memory."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base = _address(context, builder, array, *arguments[:2])
        offsets = builder.fptosi(arguments[2], _INTS)
        return _assemble(
            builder, lambda lane: builder.load(builder.gep(base, [builder.extract_element(offsets, lane)]))
        )

    return vector(array, types.intp, vector), emit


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
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def bits_below(typing: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which ``left < right``."""
    return types.int64(vector, vector), lambda _, builder, __, arguments: _bits_below(builder, arguments)


@intrinsic
def count_below(typing: Any, left: Any, right: Any) -> Any:
    """In how many lanes ``left < right``."""
    return types.int64(vector, vector), lambda _, builder, __, arguments: builder.ctpop(_bits_below(builder, arguments))


@intrinsic
def step(typing: Any, value: Any, edge: Any) -> Any:
    """One where ``value > edge``, and zero elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered(">", *arguments), ir.Constant(_FLOATS, [1.0] * LANES), ir.Constant(_FLOATS, None)
        )

    return vector(vector, vector), emit


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, half = arguments[0], LANES // 2
        while half:
            others = builder.shuffle_vector(values, values, ir.Constant(_INTS, [n ^ half for n in range(LANES)]))
            values, half = builder.select(builder.fcmp_ordered(">", values, others), values, others), half // 2
        return builder.extract_element(values, _I32(0))

    return types.float32(vector), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return vector(vector, vector), lambda _, builder, __, pair: getattr(builder, instruction)(*pair, flags=_FAST)

    @overload(operation)
    def select(left, right):  # type: ignore[no-untyped-def]  # numba wants the same signature as the lambda's
        if left == vector and right == vector:
            return lambda left, right: apply(left, right)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
