/* The kernels, written once over vectors of 16 lanes. Before including this, an ISA file defines:
 *
 *   TABLE, NAME, ROW_COST, TARGET   its table's symbol, name and row_cost; its target attribute
 *   PARTS                           the registers in a vector
 *   fpart, ipart                    a register of floats; of 32-bit integers
 *   wpart, apart                    a register of weights, four to a lane; four inputs, broadcast
 *   part_*                          the operations on those that lanes.inc uses
 *   OFFSET_WEIGHTS                  1 if part_dot sees weights + 128, 0 if it sees them signed
 *   TILE_ROWS, TILE_PANELS          the integer tile that fits its registers (2, 4 or 6; 1, 2 or 4)
 *   EXACT_ROWS, EXACT_OUTPUTS       the float tile
 *   SAME_FLOATS_AS                  optional: a table that differs only in its integer products,
 *                                   and lends its two largest other kernels */
#include "kernels/lanes.inc"

#include "kernels/elementwise.inc"
#include "kernels/rotate.inc"

#include "kernels/quantise.inc"

#include "kernels/page.inc"
#include "kernels/product.inc"

#include "kernels/attention.inc"

#ifdef SAME_FLOATS_AS
LOOPCD_KERNEL bool quantise_panel(uint8_t *out, const loopcd_matrix *stored, size_t panel,
                                  loopcd_encoding encoding) {
    return SAME_FLOATS_AS.quantise_panel(out, stored, panel, encoding);
}

LOOPCD_KERNEL void multiply_exact(const loopcd_product *product, size_t first, size_t end) {
    (void)end;
    SAME_FLOATS_AS.multiply(product, first / LOOPCD_STRIP);
}
#else
#include "kernels/columns.inc"
#include "kernels/exact.inc"
#include "kernels/weights.inc"
#endif

LOOPCD_KERNEL void multiply(const loopcd_product *product, size_t strip) {
    const size_t first = strip * LOOPCD_STRIP;
    const size_t end = loopcd_min(first + LOOPCD_STRIP, product->matrix->n_out);
    if (product->matrix->encoding == LOOPCD_STORED)
        multiply_exact(product, first, end);
    else
        multiply_quantised(product, first, end);
}

const loopcd_kernels TABLE = {
    .name = NAME,
    .row_cost = ROW_COST,
    .register_bits = 8 * sizeof(fpart),
    .widen = widen,
    .blend = blend,
    .multiply_add = multiply_add,
    .norm = norm,
    .activate = activate,
    .rope = rope,
    .peak = peak,
    .quantise_panel = quantise_panel,
    .prepare = prepare,
    .multiply = multiply,
    .remember = remember,
    .attend = attend,
};
