/* Quantising a panel of weights; layout.h has the formats. Nothing here is fused, so that no step
 * rounds differently on another ISA. */

/* Where several vectors do not fit in the registers, unrolling would only add code. */
#if PARTS == 1
#define EACH_IF_FITTING EACH_OF
#else
#define EACH_IF_FITTING(i, count) for (size_t i = 0; i < (count); i++)
#endif

LOOPCD_INLINE vf vf_inverse_or_zero(vf x) {
    float lanes[LOOPCD_LANES];
    vf_store(lanes, x);
    for (size_t i = 0; i < LOOPCD_LANES; i++)
        lanes[i] = inverse_or_zero(lanes[i]);
    return vf_load(lanes);
}

/* Four numbers as the bytes of each lane. */
LOOPCD_INLINE vi join_bytes(const vi bytes[4]) {
    return vi_join(vi_join(bytes[0], bytes[1], 8), vi_join(bytes[2], bytes[3], 8), 16);
}

/* These two write a block's weights, and return their scales. */
LOOPCD_INLINE vf quantise_int8(uint8_t *out, const float *columns, size_t size, vf peaks,
                               next_panel *next) {
    const vf scales = vf_div(peaks, vf_set(127)), inverse = vf_inverse_or_zero(scales);
    const vi offsets = vi_set(INT32_MIN | 0x808080);
    for (size_t at = 0; at < size; at += 4) {
        vi bytes[4];
        if (at % 8 == 0)
            fetch_pieces(next, 1);
        EACH_OF (i, 4)
            bytes[i] = vi_round(vf_mul(vf_load(columns + (at + i) * COLUMN), inverse));
        vi_store(out + at * LOOPCD_LANES, vi_join(join_bytes(bytes), offsets, 0));
    }
    return scales;
}

/* The number of the int4 level for `x`, whose standard deviation is CURVE_SIGMA. A cubic through
 * the midpoints between levels takes the place of a search, for 0.4% more squared error. */
#define CURVE_SIGMA 0.5391f

LOOPCD_INLINE vi level_number(vf x) {
    x = vf_min(vf_max(x, vf_set(-1.5f)), vf_set(1.5f));
    return vi_round(vf_add(vf_mul(x, vf_sub(vf_set(7.079f), vf_mul(x, x))), vf_set(7.5f)));
}

/* Four sums side by side, since one would wait on itself. */
LOOPCD_INLINE vf column_energy(const float *columns, size_t size) {
    vf sums[4] = {vf_set(0), vf_set(0), vf_set(0), vf_set(0)};
    for (size_t at = 0; at < size; at += 4)
        EACH_IF_FITTING (i, 4) {
            const vf value = vf_load(columns + (at + i) * COLUMN);
            sums[i] = vf_add(sums[i], vf_mul(value, value));
        }
    return vf_add(vf_add(sums[0], sums[1]), vf_add(sums[2], sums[3]));
}

LOOPCD_INLINE vf quantise_int4(uint8_t *out, const float *columns, size_t size, next_panel *next) {
    const vf energy = column_energy(columns, size);
    float inverses[LOOPCD_LANES], levels[LOOPCD_LANES];
    vf_store(inverses, energy);
    for (size_t i = 0; i < LOOPCD_LANES; i++) {
        inverses[i] = CURVE_SIGMA * inverse_or_zero(sqrtf(inverses[i] / (float)size));
        levels[i] = (float)loopcd_int4_levels[i] - 128;
    }
    vf overlap = vf_set(0);
    for (size_t at = 0; at < size; at += 8) {
        vi numbers[8];
        fetch_pieces(next, 1);
        EACH_IF_FITTING (i, 8) {
            const vf value = vf_load(columns + (at + i) * COLUMN);
            numbers[i] = level_number(vf_mul(value, vf_load(inverses)));
            overlap = vf_add(overlap, vf_mul(value, vf_look_up(levels, numbers[i])));
        }
        vi_store(out + at / 2 * LOOPCD_LANES,
                 vi_join(join_bytes(numbers), join_bytes(numbers + 4), 4));
    }
    /* The scale that leaves the error orthogonal to the weights, so that products do not shrink. */
    return vf_mul(energy, vf_inverse_or_zero(overlap));
}

LOOPCD_KERNEL bool quantise_panel(uint8_t *out, const loopcd_matrix *stored, size_t panel,
                                  loopcd_encoding encoding) {
    const size_t width = loopcd_padded(stored->n_in), row = panel * LOOPCD_LANES;
    const bool int4 = encoding == LOOPCD_INT4;
    const size_t column_bytes = LOOPCD_LANES * loopcd_dtype_size(stored->type);
    const uintptr_t end = (uintptr_t)stored->data + (row + LOOPCD_LANES) * stored->stride;
    for (size_t at = 0, size; at < width; at += size) {
        _Alignas(64) float columns[LOOPCD_BLOCK * COLUMN], peaks[LOOPCD_LANES] = {0};
        next_panel next = {end + at * column_bytes, 2 * column_bytes};
        size = loopcd_block_at(at, width);
        read_block(columns, stored, row, at, size);
        rotate_columns(columns, int4 ? NULL : peaks, stored->type, size, &next);
        const vf scales = int4 ? quantise_int4(out, columns, size, &next)
                               : quantise_int8(out, columns, size, vf_load(peaks), &next);
        if (!isfinite(vf_largest_peak(scales)))
            return false;
        out += size * LOOPCD_LANES / (int4 ? 2 : 1);
        vf_store((float *)out, vf_mul(scales, vf_set(1 / sqrtf((float)size))));
        out += VECTOR_BYTES;
    }
    return true;
}
