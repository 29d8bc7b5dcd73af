/* Quantising a panel of weights; layout.h has the formats. The bytes are the same on every ISA, and
 * from every stored type that holds the same numbers. */

/* Rounds one part of a rotated block, and returns what a step of each output stands for. */
LOOPCD_INLINE fpart round_pairs_to_int8(uint8_t *out, const float *pairs, size_t size,
                                        next_panel *next) {
    ipart most = pairs_set(128), least = pairs_set(0);
    for (size_t at = 0; at < size / 2; at += 4) {
        ipart x[4];
        EACH_OF (i, 4)
            x[i] = part_load_int(pairs + (at + i) * COLUMN);
        most = pairs_max(most, pairs_max(pairs_max(x[0], x[1]), pairs_max(x[2], x[3])));
        least = pairs_min(least, pairs_min(pairs_min(x[0], x[1]), pairs_min(x[2], x[3])));
    }
    const ipart peaks = pairs_max(most, pairs_sub(pairs_set(0), least)), zero = part_set_int(0);
    const fpart peak = part_max(part_from_int(pairs_dot(zero, peaks, part_set_int(1))),
                                part_from_int(pairs_dot(zero, peaks, part_set_int(1 << 16))));
    const ipart fraction =
        part_round(part_sub(part_div(part_set(127.49f * 32768), peak), part_set(0.5f)));
    const ipart gain = pairs_of_both(fraction), offset = pairs_set(128);
    for (size_t at = 0; at < size / 2; at += 4) {
        ipart x[4];
        fetch_pieces(next, 1, PARTS);
        EACH_OF (i, 4)
            x[i] = pairs_add(pairs_mul(part_load_int(pairs + (at + i) * COLUMN), gain), offset);
        EACH_OF (i, 2)
            part_store_int(out + (at / 2 + i) * VECTOR_BYTES, part_join(x[2 * i], x[2 * i + 1], 8));
    }
    return part_div(part_set(32768), part_from_int(fraction));
}

/* The numbers of the int4 levels for `x`, whose deviation is INT4_DEVIATION. A cubic through the
 * midpoints between levels takes the place of a search, for 0.4% more squared error:
 * 7.5 + u (7.079 - u^2), for u = 0.5391 x / deviation, within 1.5 of 0. */
#define INT4_DEVIATION 1391.0f

LOOPCD_INLINE ipart level_numbers(ipart x) {
    x = pairs_min(pairs_max(x, pairs_set(-3870)), pairs_set(3870));
    x = pairs_add(x, x);
    const ipart in_128ths = pairs_mul(x, pairs_sub(pairs_set(5753), pairs_mul(x, x)));
    return pairs_mul(pairs_add(in_128ths, pairs_set(960)), pairs_set(32768 / 128));
}

/* Rounds one part of a rotated block, and returns the sum of each output's values times their
 * levels. */
LOOPCD_INLINE fpart round_pairs_to_int4(uint8_t *out, const float *pairs, size_t size,
                                        next_panel *next) {
    ipart sums[2] = {part_set_int(0), part_set_int(0)};
    for (size_t at = 0; at < size / 2; at += 4, out += VECTOR_BYTES) {
        ipart numbers[4];
        fetch_pieces(next, 1, PARTS);
        EACH_OF (i, 4) {
            const ipart x = part_load_int(pairs + (at + i) * COLUMN);
            numbers[i] = level_numbers(x);
            sums[i % 2] = pairs_dot(sums[i % 2], x, pairs_levels(numbers[i]));
        }
        part_store_int(out, part_join(part_join(numbers[0], numbers[1], 8),
                                      part_join(numbers[2], numbers[3], 8), 4));
    }
    return part_from_int(part_join(sums[0], sums[1], 0));
}

/* Writes one part of a block's weights, and returns their scales. int4's leave the error orthogonal
 * to the weights, so that products do not shrink. */
LOOPCD_INLINE fpart quantise_part(uint8_t *out, float *columns, fpart energy, loopcd_dtype type,
                                  size_t size, bool int4, next_panel *next) {
    const fixed_point point = choose_fixed_point(energy, size, int4 ? INT4_DEVIATION : 0);
    rotate_columns(columns, type, size, point, next);
    if (!int4)
        return part_mul(point.unit, round_pairs_to_int8(out, columns, size, next));
    const fpart overlap = part_max(part_set(1), round_pairs_to_int4(out, columns, size, next));
    return part_div(energy, part_mul(point.unit, overlap));
}

LOOPCD_KERNEL bool quantise_panel(uint8_t *out, const loopcd_matrix *stored, size_t panel,
                                  loopcd_encoding encoding) {
    const size_t width = loopcd_padded(stored->n_in), row = panel * LOOPCD_LANES;
    const bool int4 = encoding == LOOPCD_INT4;
    const size_t column_bytes = LOOPCD_LANES * loopcd_dtype_size(stored->type);
    const uintptr_t end = (uintptr_t)stored->data + (row + LOOPCD_LANES) * stored->stride;
    for (size_t at = 0, size; at < width; at += size) {
        _Alignas(64) float columns[LOOPCD_BLOCK * COLUMN], energies[LOOPCD_LANES];
        next_panel next = {end + at * column_bytes, 2 * column_bytes};
        size = loopcd_block_at(at, width);
        const vf energy = read_block(columns, stored, row, at, size, &next);
        if (!isfinite(vf_largest_peak(energy)))
            return false;
        vf_store(energies, energy);
        uint8_t *scales = out + size * LOOPCD_LANES / (int4 ? 2 : 1);
        for (size_t lane = 0; lane < LOOPCD_LANES; lane += PART_LANES)
            part_store((float *)scales + lane,
                       quantise_part(out + 4 * lane, columns + lane, part_load(energies + lane),
                                     stored->type, size, int4, &next));
        out = scales + VECTOR_BYTES;
    }
    return true;
}
