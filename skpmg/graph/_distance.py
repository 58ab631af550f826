"""Section 3.3: SAD and SSD between blocks of bytes, as portable LLVM vector IR.

LLVM turns these patterns into each processor's own instructions (``psadbw`` and ``pmaddwd`` on
x86, ``uabal`` on Arm). One side of a comparison is first *gathered* into a dense buffer.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from skpmg._intrinsics import I8, I32, I64, vector_at
from skpmg._jit import intrinsic

_VECTOR_BYTES = 32
_BYTES_PER_SUM = 256


def _chunks(row_bytes: int) -> list[tuple[int, int, int]]:
    """Cut a row into vector loads: ``(offset, bytes loaded, bytes that count)``."""
    size = min(_VECTOR_BYTES, max(4, 1 << (row_bytes - 1).bit_length()))
    return [(start, size, min(size, row_bytes - start)) for start in range(0, row_bytes, size)]


def gathered_bytes(rows: int, row_bytes: int) -> int:
    """The size of the buffer that `gather` fills."""
    return rows * sum(size for _, size, _ in _chunks(row_bytes))


def _load_rows(builder: Any, address: Any, pitch: Any, rows: int, row_bytes: int) -> list[Any]:
    vectors = []
    for row in range(rows):
        start = builder.add(address, builder.mul(pitch, I64(row)))
        for offset, size, used in _chunks(row_bytes):
            pointer = vector_at(builder, builder.add(start, I64(offset)), I8, size)
            vector = builder.load(pointer, align=1)
            if used < size:
                keep = ir.Constant(vector.type, [255] * used + [0] * (size - used))
                vector = builder.and_(vector, keep)
            vectors.append(vector)
    return vectors


def _join(builder: Any, vectors: list[Any]) -> list[tuple[int, Any]]:
    """Concatenate equal vectors into few long ones; return each with its offset in bytes."""
    joined, offset = [], 0
    while vectors:
        count = min(1 << (len(vectors).bit_length() - 1), _BYTES_PER_SUM // vectors[0].type.count)
        group, vectors = vectors[:count], vectors[count:]
        while len(group) > 1:
            lanes = 2 * group[0].type.count
            order = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
            pairs = zip(group[::2], group[1::2], strict=True)
            group = [builder.shuffle_vector(left, right, order) for left, right in pairs]
        joined.append((offset, group[0]))
        offset += group[0].type.count
    return joined


def _sum_differences(builder: Any, left: Any, right: Any, squared: bool) -> Any:
    lanes = left.type.count
    wide = ir.VectorType(I32, lanes)

    def llvm(name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{lanes}i32")
        return builder.call(function, args)

    difference = builder.sub(builder.zext(left, wide), builder.zext(right, wide), flags=["nsw"])
    if squared:
        terms = builder.mul(difference, difference)
    else:
        terms = llvm("abs", wide, difference, ir.IntType(1)(0))
    return builder.zext(llvm("vector.reduce.add", I32, terms), I64)


@intrinsic(prefer_literal=True)
def gather(typing_context: Any, buffer: Any, address: Any, pitch: Any, rows: Any, size: Any) -> Any:
    """Copy `rows` rows of `size` bytes (both constants) to `buffer`, as `distance` reads it."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = _load_rows(builder, args[1], args[2], rows.literal_value, size.literal_value)
        for offset, vector in _join(builder, loaded):
            target = vector_at(builder, builder.add(args[0], I64(offset)), I8, vector.type.count)
            builder.store(vector, target, align=1)

    return types.none(types.int64, types.int64, types.int64, rows, size), codegen


@intrinsic(prefer_literal=True)
def distance(
    typing_context: Any, buffer: Any, address: Any, pitch: Any, rows: Any, size: Any, power: Any
) -> Any:
    """Sum ``|a - b| ** power`` between a gathered block and one in place."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = I64(0)
        loaded = _load_rows(builder, args[1], args[2], rows.literal_value, size.literal_value)
        for offset, vector in _join(builder, loaded):
            source = vector_at(builder, builder.add(args[0], I64(offset)), I8, vector.type.count)
            other = builder.load(source, align=1)
            part = _sum_differences(builder, vector, other, power.literal_value == 2)
            total = builder.add(total, part)
        return total

    return types.int64(types.int64, types.int64, types.int64, rows, size, power), codegen
