"""A float32 vector type for Numba, in portable LLVM.

Numba's auto-vectoriser leaves `exp` and `log` scalar, and pays for a scalar tail in every short
loop. Positions are flat indices into C-contiguous float32 arrays, and are not bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
LANES = 16 if "+avx512f" in _FEATURES else 8
EXP_FLOOR = -60.0  # far enough from underflow that later products never turn denormal, and slow

FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)
_CONTRACT = ("contract",)  # lets a product and a sum fuse


class _Vector(types.Type):  # type: ignore[misc]
    pass


vector = _Vector(f"float32x{LANES}")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def operation(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(builder, *values)` callable from Numba. An argument type of None takes any
    C-contiguous float32 array, which `emit` receives as Numba's array structure."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typer(context: Any, *given: Any) -> Any:
            kinds = [wanted or actual for wanted, actual in zip(arguments, given, strict=True)]
            arrays = [kind for kind, wanted in zip(kinds, arguments, strict=True) if not wanted]
            if all(kind.dtype == types.float32 and kind.layout == "C" for kind in arrays):
                return result(*kinds), lower
            return None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = [
                value if wanted else context.make_array(kind)(context, builder, value)
                for wanted, kind, value in zip(arguments, signature.args, values, strict=True)
            ]
            value = emit(builder, *unpacked)
            return context.get_dummy_value() if value is None else value

        compiled: Callable[..., Any] = intrinsic(wraps(emit)(typer))  # Numba reads its parameters
        return compiled

    return define


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(order))(order))


def _broadcast(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INT(0))
    return shuffle(builder, one, one, [0] * LANES)


def _lanes_below(builder: Any, count: Any) -> Any:
    limit = _broadcast(builder, builder.trunc(count, INT))
    return builder.icmp_signed("<", INTS(list(range(LANES))), limit)


def _pointer(builder: Any, array: Any, position: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [position]), FLOATS.as_pointer())


def emit_load(builder: Any, array: Any, position: Any) -> Any:
    return builder.load(_pointer(builder, array, position), align=4)


def emit_load_first(builder: Any, array: Any, position: Any, count: Any) -> Any:
    """The first `count` lanes, then zeros. It touches no memory past them."""
    pointer, mask = _pointer(builder, array, position), _lanes_below(builder, count)
    name = f"llvm.masked.load.v{LANES}f32.p0"
    return call(builder, name, FLOATS, pointer, INT(4), mask, FLOATS(None))


def emit_fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, left, right, addend)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = FLOATS(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = emit_fma(builder, value, x, FLOATS(coefficient))
    return value


load = operation(vector, None, types.intp)(emit_load)
load_first = operation(vector, None, types.intp, types.intp)(emit_load_first)
splat = operation(vector, types.float32)(_broadcast)
maximum = operation(vector, vector, vector)(_emit_maximum)


@operation(types.void, None, types.intp, vector)
def store(builder: Any, array: Any, position: Any, value: Any) -> None:
    builder.store(value, _pointer(builder, array, position), align=4)


@operation(types.void, None, types.intp)
def prefetch(builder: Any, array: Any, position: Any) -> None:
    pointer = builder.bitcast(builder.gep(array.data, [position]), cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(2), INT(1))


@operation(vector, types.intp)
def first_lanes(builder: Any, count: Any) -> Any:
    """1 in the first `count` lanes, 0 in the others."""
    return builder.select(_lanes_below(builder, count), FLOATS(1.0), FLOATS(0.0))


@operation(types.float32, vector)
def total(builder: Any, value: Any) -> Any:
    while (half := value.type.count // 2) > 0:
        low = shuffle(builder, value, value, list(range(half)))
        value = builder.fadd(low, shuffle(builder, value, value, list(range(half, 2 * half))))
    return builder.extract_element(value, INT(0))


@operation(vector, vector)
def exp(builder: Any, x: Any) -> Any:
    """exp(max(x, EXP_FLOOR)) for x <= 0: 2^k exp(r) with |r| <= ln(2)/2."""
    x = _emit_maximum(builder, FLOATS(EXP_FLOOR), x)
    # Adding 1.5 * 2^23 rounds to an integer, which then sits in the low bits.
    rounder = FLOATS(1.5 * 2**23)
    shifted = emit_fma(builder, x, FLOATS(1 / math.log(2)), rounder)
    r = emit_fma(builder, builder.fsub(shifted, rounder), FLOATS(-math.log(2)), x)
    exponent = builder.add(builder.bitcast(shifted, INTS), INTS(127))
    power = builder.bitcast(builder.shl(exponent, INTS(23)), FLOATS)
    return builder.fmul(power, _polynomial(builder, r, [1 / math.factorial(k) for k in range(7)]))


@operation(vector, vector)
def log(builder: Any, x: Any) -> Any:
    """log(x) for normal x > 0: k ln(2) + 2 atanh((m - 1) / (m + 1)), m in [sqrt(1/2), sqrt(2))."""
    bits = builder.bitcast(x, INTS)
    k = builder.ashr(builder.sub(bits, INTS(0x3F3504F3)), INTS(23))  # the bits of sqrt(1/2)
    m = builder.bitcast(builder.sub(bits, builder.shl(k, INTS(23))), FLOATS)
    s = builder.fdiv(builder.fsub(m, FLOATS(1.0)), builder.fadd(m, FLOATS(1.0)))
    series = _polynomial(builder, builder.fmul(s, s), [2, 2 / 3, 2 / 5, 2 / 7])
    whole = builder.fmul(builder.sitofp(k, FLOATS), FLOATS(math.log(2)))
    return emit_fma(builder, s, series, whole)


def _define_operator(symbol: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return vector if left == right == vector else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=_CONTRACT)

    type_callable(symbol)(lambda context: typer)
    lower_builtin(symbol, vector, vector)(lower)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.isub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
