"""Products of 8-bit integers, on whichever instruction the processor has for them.

A *word* is four 8-bit codes in one 32-bit lane, and a *run* is one SIMD vector of words. Words are
stored as the bits of float32 values, so that one array holds both a row's codes and its scale.
"""

from typing import Any, Literal

from llvmlite import ir
from numba import types

from dcabench.kernels import simd
from dcabench.kernels.simd import FLOATS, INT, INTS, LANES, operation, vector

Instruction = Literal["vpdpbusd", "vpmaddubsw", "sdot", "portable"]

_BYTE, _SHORT = ir.IntType(8), ir.IntType(16)
_SIGN_BITS = 0x80808080 - 2**32
_ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, which then sits in the low bits


def best_instruction(features: str, lanes: int) -> Instruction:
    has = set(features.split(","))
    vnni, pairs = ("+avx512vnni", "+avx512bw") if lanes == 16 else ("+avxvnni", "+avx2")
    if vnni in has:
        return "vpdpbusd"
    if pairs in has:
        return "vpmaddubsw"
    return "sdot" if "+dotprod" in has else "portable"


INSTRUCTION = best_instruction(simd._FEATURES, LANES)


def _as(builder: Any, words: Any, element: Any) -> Any:
    """Reinterpret a vector as lanes of the integer type `element`."""
    bits = words.type.count * words.type.element.width
    return builder.bitcast(words, ir.VectorType(element, bits // element.width))


def _offset(instruction: Instruction) -> int:
    """x86 multiplies unsigned bytes by signed ones, so one side is stored plus 128."""
    return _SIGN_BITS if instruction in ("vpdpbusd", "vpmaddubsw") else 0


def _x86_name(words: Any, name: str) -> str:
    return f"llvm.x86.avx512.{name}.512" if words.type.count == 16 else f"llvm.x86.avx2.{name}"


def emit_dot(builder: Any, instruction: Instruction, sums: Any, stored: Any, signed: Any) -> Any:
    """Add each lane's four products to `sums`, which `emit_widen` reads.

    `vpmaddubsw` keeps two 16-bit sums a lane. They may wrap on the way, if they fit at the end.
    """
    kind, lanes = sums.type, sums.type.count
    if instruction == "vpdpbusd":
        name = f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
        return simd.call(builder, name, kind, sums, stored, signed)
    left, right = _as(builder, stored, _BYTE), _as(builder, signed, _BYTE)
    if instruction == "vpmaddubsw":
        name = _x86_name(sums, "pmaddubs.w" if lanes == 16 else "pmadd.ub.sw")
        halves = _as(builder, sums, _SHORT)
        pairs = simd.call(builder, name, halves.type, left, right)
        # Empty inline assembly stops LLVM from reordering the sums, which would spill registers.
        sums = builder.bitcast(builder.add(halves, pairs), kind)
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=v,0", [sums], side_effect=True)
    if instruction == "sdot":  # on 128 bits at a time
        name, quad = "llvm.aarch64.neon.sdot.v4i32.v16i8", ir.VectorType(INT, 4)
        sides = zip(*(_halves(builder, one) for one in (sums, left, right)), strict=True)
        low, high = (simd.call(builder, name, quad, *side) for side in sides)
        return simd.shuffle(builder, low, high, list(range(lanes)))
    shorts = ir.VectorType(_SHORT, 4 * lanes)
    products = builder.mul(builder.sext(left, shorts), builder.sext(right, shorts))
    for byte in range(4):
        some = simd.shuffle(builder, products, products, list(range(byte, 4 * lanes, 4)))
        sums = builder.add(sums, builder.sext(some, kind))
    return sums


def emit_widen(builder: Any, instruction: Instruction, sums: Any) -> Any:
    """Convert the sums of `emit_dot` to one 32-bit integer per lane."""
    if instruction != "vpmaddubsw":
        return sums
    halves = _as(builder, sums, _SHORT)
    name = _x86_name(sums, "pmaddw.d" if sums.type.count == 16 else "pmadd.wd")
    return simd.call(builder, name, sums.type, halves, halves.type(1))


def _halves(builder: Any, value: Any) -> list[Any]:
    half = value.type.count // 2
    return [simd.shuffle(builder, value, value, list(range(at, at + half))) for at in (0, half)]


@operation(vector, vector)
def rounded(builder: Any, value: Any) -> Any:
    return simd.call(builder, f"llvm.rint.v{LANES}f32", FLOATS, value)


@operation(types.float32, vector)
def largest(builder: Any, value: Any) -> Any:
    while value.type.count > 1:
        value = simd._emit_maximum(builder, *_halves(builder, value))
    return builder.extract_element(value, INT(0))


@operation(vector, vector, vector, vector, vector)
def pack(builder: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Pack four vectors of whole numbers between -127 and 127 into one run of signed codes."""

    def pair(low: Any, high: Any) -> Any:  # low + 256 high, plus the rounder's bits
        both = simd.emit_fma(builder, high, FLOATS(256.0), low)
        return builder.bitcast(simd.emit_fma(builder, both, FLOATS(1.0), FLOATS(_ROUNDER)), INTS)

    words = builder.add(pair(first, second), builder.shl(pair(third, fourth), INTS(16)))
    # With 128 added to each code, none borrows from the next.
    unsigned = builder.add(words, INTS(_SIGN_BITS - 0x4B400000 + 2**32))
    return builder.bitcast(builder.xor(unsigned, INTS(_SIGN_BITS)), FLOATS)


@operation(types.void, None, types.intp, types.intp, vector)
def store_column(builder: Any, array: Any, position: Any, stride: Any, run: Any) -> None:
    """Write a run's words `stride` apart, as `emit_dot` takes its `stored` side."""
    words = builder.xor(builder.bitcast(run, INTS), INTS(_offset(INSTRUCTION)))
    for lane in range(LANES):
        at = builder.add(position, builder.mul(stride, stride.type(lane)))
        builder.store(builder.extract_element(words, INT(lane)), word_at(builder, array, at))


@operation(types.void, None, types.intp, vector)
def store_row(builder: Any, array: Any, position: Any, run: Any) -> None:
    """Write a run as `emit_dot`'s `signed` side, then the initial sum that cancels `_offset`."""
    words = builder.bitcast(run, INTS)
    builder.store(words, builder.bitcast(word_at(builder, array, position), INTS.as_pointer()), 4)
    excess = emit_dot(builder, INSTRUCTION, INTS(None), INTS(_offset(INSTRUCTION)), words)
    excess = _as(builder, excess, _SHORT if INSTRUCTION == "vpmaddubsw" else INT)
    while excess.type.count * excess.type.element.width > INT.width:
        excess = builder.add(*_halves(builder, excess))
    first_sum = builder.bitcast(builder.sub(excess.type(None), excess), INT)
    builder.store(first_sum, word_at(builder, array, builder.add(position, position.type(LANES))))


def word_at(builder: Any, array: Any, position: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [position]), INT.as_pointer())


@operation(vector, vector, vector, vector, types.intp)
def flag_unless_below(builder: Any, flags: Any, value: Any, bar: Any, bit: Any) -> Any:
    """Set bit `bit` % 32 of `flags` in the lanes where `value` is not below `bar`, or is NaN."""
    one = builder.shl(INT(1), builder.and_(builder.trunc(bit, INT), INT(31)))
    below = builder.fcmp_ordered("<", value, bar)
    new = builder.select(below, INTS(None), simd._broadcast(builder, one))
    return builder.bitcast(builder.or_(builder.bitcast(flags, INTS), new), FLOATS)
