/* The kernels, written once over vectors of 16 lanes. Before including this, an ISA file defines:
 *
 *   TABLE, NAME, ROW_COST, TARGET   its table's symbol, name and row_cost; its target attribute
 *   FLOATS                          its float table's symbol; with BORROWS_FLOATS, another file's
 *   PARTS                           the registers in a vector
 *   fpart, ipart                    a register of floats; of 32-bit integers
 *   wpart, apart                    a register of weights, four to a lane; four inputs, broadcast
 *   part_*                          the operations on those; lanes.inc describes most
 *   pairs_*                         the operations on an ipart's 16-bit halves, listed in pairs.inc
 *   OFFSET_WEIGHTS                  1 if part_dot sees weights + 128, 0 if it sees them signed
 *   SPLIT_INPUTS, part_*_split      only where int8 needs each input as a magnitude and a sign
 *   TILE_ROWS, TILE_PANELS          the integer tile that fits its registers (2 to 6; 1, 2 or 4)
 *   EXACT_ROWS, EXACT_OUTPUTS       the float tile */
#include "kernels/lanes.inc"

#include "kernels/rotate.inc"

#include "kernels/quantise.inc"

#include "kernels/page.inc"
#include "kernels/product.inc"

#include "kernels/attention.inc"

#ifndef BORROWS_FLOATS
#include "kernels/columns.inc"
#include "kernels/elementwise.inc"
#include "kernels/exact.inc"
#include "kernels/pairs.inc"
#include "kernels/weights.inc"

const loopcd_float_kernels FLOATS = {
    .widen = widen,
    .blend = blend,
    .multiply_add = multiply_add,
    .norm = norm,
    .activate = activate,
    .rope = rope,
    .peak = peak,
    .quantise_panel = quantise_panel,
    .multiply_exact = multiply_exact,
};
#endif

LOOPCD_KERNEL void multiply(const loopcd_product *product, size_t strip) {
    const size_t first = strip * LOOPCD_STRIP;
    const size_t end = loopcd_min(first + LOOPCD_STRIP, product->matrix->n_out);
    if (product->matrix->encoding == LOOPCD_STORED)
        FLOATS.multiply_exact(product, first, end);
    else
        multiply_quantised(product, first, end);
}

const loopcd_kernels TABLE = {
    .name = NAME,
    .row_cost = ROW_COST,
    .register_bits = 8 * sizeof(fpart),
    .floats = &FLOATS,
    .prepare = prepare,
    .multiply = multiply,
    .remember = remember,
    .attend = attend,
};
