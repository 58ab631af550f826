"""What kernels need and numba lacks, as portable LLVM IR: raw pointers, prefetch, calls, ranks."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed

from skpmg._jit import intrinsic

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
RANK_LANES = 16


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector that holds `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, lanes), None))


def vector_at(builder: Any, address: Any, element: Any, lanes: int) -> Any:
    """Emit a pointer to the vector at an integer address."""
    return builder.inttoptr(address, ir.VectorType(element, lanes).as_pointer())


@intrinsic
def unchecked(typing_context: Any, array: Any) -> Any:
    """Index a 1-D contiguous array without the wrap-around of negative indices.

    With ``NUMBA_BOUNDSCHECK=1`` it returns the array itself, so that every access is checked.
    The caller keeps the array alive: pass only a kernel's arguments.
    """

    def same(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, array, args[0])

    def data(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    if numba.config.BOUNDSCHECK:  # type: ignore[attr-defined]
        return array(array), same
    return types.CPointer(array.dtype)(array), data


@intrinsic
def pointer_at(typing_context: Any, address: Any, dtype: Any) -> Any:
    """View an integer address as a pointer to `dtype`."""
    pointer = types.CPointer(dtype.instance_type)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64, dtype), codegen


@intrinsic
def address_of(typing_context: Any, array: Any) -> Any:
    """The address of an array's first element."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, I64)

    return types.int64(array), codegen


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    """Start loading the cache line at `address`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], I8.as_pointer()), I32(0), I32(3), I32(1)])

    return types.none(types.int64), codegen


@intrinsic
def choose(typing_context: Any, condition: Any, first: Any, second: Any) -> Any:
    """``first if condition else second`` for integers, marked so that it never becomes a branch."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, types.int64, types.int64), codegen


@intrinsic
def call(typing_context: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of integers; it returns an integer."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(I64, [I64] * len(values))
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), codegen


@intrinsic
def rank_block(typing_context: Any, values: Any, count: Any, first: Any, ranks: Any) -> Any:
    """Write the stable ranks of ``values[first : first + RANK_LANES]`` among ``values[:count]``.

    Both are addresses of int32 arrays with room for a whole block. Counting has no branch to
    mispredict, which makes it faster than sorting on lists as short as a patch's matches.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, length, start, target = args
        lanes = ir.VectorType(I32, RANK_LANES)
        offset = builder.mul(start, I64(4))
        own = builder.load(
            vector_at(builder, builder.add(source, offset), I32, RANK_LANES), align=4
        )
        index = builder.add(
            splat(builder, builder.trunc(start, I32), RANK_LANES),
            ir.Constant(lanes, list(range(RANK_LANES))),
        )
        total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
        with cgutils.for_range(builder, length) as loop:
            other = builder.load(
                builder.gep(builder.inttoptr(source, I32.as_pointer()), [loop.index])
            )
            position = splat(builder, builder.trunc(loop.index, I32), RANK_LANES)
            # An equal value that comes earlier counts as smaller.
            earlier = builder.sext(builder.icmp_signed("<", position, index), lanes)
            smaller = builder.icmp_signed(
                "<", builder.add(splat(builder, other, RANK_LANES), earlier), own
            )
            builder.store(builder.sub(builder.load(total), builder.sext(smaller, lanes)), total)
        result = vector_at(builder, builder.add(target, offset), I32, RANK_LANES)
        builder.store(builder.load(total), result, align=4)

    return types.none(types.int64, types.int64, types.int64, types.int64), codegen
