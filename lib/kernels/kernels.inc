/* The kernels, written once over vectors of 16 lanes. Before including this, an ISA file defines:
 *
 *   TABLE, NAME, ROW_COST, TARGET   its table's symbol, name and row_cost; its target attribute
 *   PARTS                           the registers in a vector
 *   fpart, ipart                    a register of floats; of 32-bit integers
 *   wpart, apart                    a register of weights, four to a lane; four inputs, broadcast
 *   part_*                          the operations on those that lanes.inc uses
 *   OFFSET_WEIGHTS                  1 if part_dot sees weights + 128, 0 if it sees them signed
 *   TILE_ROWS, TILE_PANELS          the integer tile that fits its registers (2, 4 or 6; 1, 2 or 4)
 *   EXACT_ROWS, EXACT_OUTPUTS       the float tile */
#include "kernels/lanes.inc"

#include "kernels/elementwise.inc"
#include "kernels/rotate.inc"

#include "kernels/quantise.inc"

#include "kernels/columns.inc"
#include "kernels/page.inc"
#include "kernels/product.inc"
#include "kernels/weights.inc"

#include "kernels/attention.inc"
#include "kernels/exact.inc"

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
