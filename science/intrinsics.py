"""The few machine operations that kernels need and numba has no words for.

`like` stands for a type: it is a number of that type, or a pointer to such numbers.
"""

# mypy: disable-error-code="untyped-decorator"

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once
from numba.extending import intrinsic


def _number(like: Any) -> Any:
    return like.dtype if isinstance(like, types.CPointer) else types.unliteral(like)


@intrinsic
def cast(_: Any, value: Any, like: Any) -> Any:
    """Convert a number. Left alone, numba widens all to 64 bits, which halves the vectors."""
    return _number(like)(value, like), lambda c, b, s, a: c.cast(b, a[0], value, _number(like))


@intrinsic
def itemsize(_: Any, like: Any) -> Any:
    return types.intp(like), lambda c, *_: c.get_constant(types.intp, _number(like).bitwidth // 8)


@intrinsic
def byteswapped(_: Any, bits: Any) -> Any:
    return bits(bits), lambda c, builder, s, a: builder.bswap(a[0])


@intrinsic
def bitcast(_: Any, value: Any) -> Any:
    """See a float as the integer with the same bits, or the other way round."""
    kind = getattr(types, f"{'int' if isinstance(value, types.Float) else 'float'}{value.bitwidth}")
    return kind(value), lambda c, builder, s, a: builder.bitcast(a[0], c.get_value_type(kind))


@intrinsic
def integers_at(_: Any, memory: Any, offset: Any, index: Any, like: Any) -> Any:
    """Point to number `index` of those from byte `offset` on, seen as integers of their size."""
    pointer = types.CPointer(getattr(types, f"int{_number(like).bitwidth}"))

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = builder.gep(arguments[0], [arguments[1]])
        return builder.gep(builder.bitcast(start, context.get_value_type(pointer)), [arguments[2]])

    return pointer(memory, offset, index, like), build


@intrinsic(prefer_literal=True)
def on_stack(_: Any, like: Any, count: Any) -> Any:
    """Point to room for a constant number of numbers, which the compiler may keep in registers."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        return alloca_once(builder, context.get_value_type(_number(like)), count.literal_value)

    return types.CPointer(_number(like))(like, count), build


@intrinsic
def add_eight(_: Any, sums: Any, to: Any, values: Any, start: Any, factor: Any) -> Any:
    """sums[to : to + 8] += values[start : start + 8] * factor, in vector instructions.

    A product may be fused with its sum, so it should be exact, as with a sign.
    """

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        def eight(pointer: Any, index: Any, like: Any) -> tuple[Any, Any]:
            vector = ir.VectorType(context.get_value_type(like.dtype), 8)
            place = builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())
            return place, builder.load(place, align=1)

        place, before = eight(arguments[0], arguments[1], sums)
        terms = eight(arguments[2], arguments[3], values)[1]
        if terms.type != before.type:
            terms = builder.fpext(terms, before.type)
        factors = before.type(ir.Undefined)
        for lane in range(8):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        products = builder.fmul(terms, factors, flags=["contract"])
        builder.store(builder.fadd(before, products, flags=["contract"]), place, align=1)

    return types.void(sums, types.intp, values, types.intp, sums.dtype), build
