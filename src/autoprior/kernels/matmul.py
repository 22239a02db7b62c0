"""Matrix products of float32 blocks that are already in cache.

BLAS first packs both operands into its own layout, which for a block of 96 rows and a few dozen
channels costs a third of the product. These routines read the operands in place.
"""

from typing import Any

from numpy import ndarray

from .compiler import compile_routine
from .simd import (
    FLOAT_BYTES,
    REGISTER_LENGTH,
    VECTOR_LENGTH,
    broadcast,
    fma,
    load,
    make_zero_register,
    make_zero_register_pair,
    make_zero_vector,
    store,
    store_transposed,
    sum_lanes,
)

TILE_ROWS = 6
"""With two registers per row, the accumulators and operands fill the 16 registers of AVX2."""


@compile_routine
def _multiply_panel(
    zero: Any, out: ndarray, a: ndarray, b: ndarray, addend: ndarray, addend_pitch: int, column: int
) -> None:
    """Compute as many columns of ``addend + a @ b``, from `column` on, as `zero` has lanes."""
    row_count, term_count = a.shape
    row_stride = a.strides[0] // FLOAT_BYTES
    term_stride = a.strides[1] // FLOAT_BYTES
    out_pitch = out.shape[1]
    b_pitch = b.shape[1]
    for row0 in range(0, row_count, TILE_ROWS):
        # A partial tile repeats its last row, which needs neither padding nor a remainder loop.
        last_row = row_count - 1
        row1 = min(row0 + 1, last_row)
        row2 = min(row0 + 2, last_row)
        row3 = min(row0 + 3, last_row)
        row4 = min(row0 + 4, last_row)
        row5 = min(row0 + 5, last_row)
        sum0 = load(zero, addend, row0 * addend_pitch + column)
        sum1 = load(zero, addend, row1 * addend_pitch + column)
        sum2 = load(zero, addend, row2 * addend_pitch + column)
        sum3 = load(zero, addend, row3 * addend_pitch + column)
        sum4 = load(zero, addend, row4 * addend_pitch + column)
        sum5 = load(zero, addend, row5 * addend_pitch + column)
        for k in range(term_count):
            b_row = load(zero, b, k * b_pitch + column)
            sum0 = fma(broadcast(zero, a, row0 * row_stride + k * term_stride), b_row, sum0)
            sum1 = fma(broadcast(zero, a, row1 * row_stride + k * term_stride), b_row, sum1)
            sum2 = fma(broadcast(zero, a, row2 * row_stride + k * term_stride), b_row, sum2)
            sum3 = fma(broadcast(zero, a, row3 * row_stride + k * term_stride), b_row, sum3)
            sum4 = fma(broadcast(zero, a, row4 * row_stride + k * term_stride), b_row, sum4)
            sum5 = fma(broadcast(zero, a, row5 * row_stride + k * term_stride), b_row, sum5)
        store(out, row0 * out_pitch + column, sum0)
        store(out, row1 * out_pitch + column, sum1)
        store(out, row2 * out_pitch + column, sum2)
        store(out, row3 * out_pitch + column, sum3)
        store(out, row4 * out_pitch + column, sum4)
        store(out, row5 * out_pitch + column, sum5)


@compile_routine
def multiply_matrices(
    out: ndarray, a: ndarray, b: ndarray, addend: ndarray, column_count: int
) -> None:
    """Compute ``out = addend + a @ b``.

    Parameters
    ----------
    out, b : ndarray
        C-contiguous matrices whose rows are padded to a multiple of `REGISTER_LENGTH`.
    a : ndarray, shape (rows, terms)
        May have any strides.
    addend : ndarray
        Either `out` itself, or one padded row that is added to every row.
    column_count : int
        Number of columns to compute. It is rounded up to a multiple of `REGISTER_LENGTH`.
    """
    addend_pitch = addend.shape[1] if len(addend) > 1 else 0
    for column in range(0, column_count, 2 * REGISTER_LENGTH):
        if column_count - column > REGISTER_LENGTH:
            _multiply_panel(make_zero_register_pair(), out, a, b, addend, addend_pitch, column)
        else:
            _multiply_panel(make_zero_register(), out, a, b, addend, addend_pitch, column)


@compile_routine
def compute_inner_products(
    out: ndarray, a: ndarray, b: ndarray, addend: ndarray, term_count: int
) -> None:
    """Compute ``out = addend + a @ b.T``, for an `out` with too few columns to fill a register.

    The rows of `b` are zero-padded from `term_count` to a multiple of `VECTOR_LENGTH`, and `addend`
    has one element per column of `out`.
    """
    zero = make_zero_vector()
    for j in range(out.shape[1]):
        for i in range(len(out)):
            total = zero
            for k in range(0, term_count, VECTOR_LENGTH):
                a_terms = load(zero, a, i * a.shape[1] + k)
                b_terms = load(zero, b, j * b.shape[1] + k)
                total = fma(a_terms, b_terms, total)
            out[i, j] = addend[j] + sum_lanes(total)


@compile_routine
def transpose_matrix(out: ndarray, a: ndarray, row_count: int, column_count: int) -> None:
    """Write ``a[:row_count, :column_count].T`` to `out`. The counts round up to a register."""
    for i in range(0, row_count, REGISTER_LENGTH):
        for j in range(0, column_count, REGISTER_LENGTH):
            store_transposed(out, j * out.shape[1] + i, a, i * a.shape[1] + j)
