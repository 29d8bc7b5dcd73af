/* Quantising a panel of weights; layout.h has the formats. A block is turned on its side, so that
 * each lane holds one output, as in the panel. No step here rounds differently on another ISA. */

/* Two stages within each of four vectors, which lie `gap` apart. A stage also trades a bit of
 * the lane's number for one of the vector's. */
LOOPCD_INLINE void trade_lanes(vf *x, size_t gap, size_t first_distance) {
    EACH_OF (stage, 2)
        EACH_OF (i, 4) {
            const size_t distance = first_distance << stage, partner = i | (size_t)1 << stage;
            if (partner != i) {
                const vf a = x[i * gap], b = x[partner * gap];
                const vf low = vf_merge(a, vf_swap(b, distance), distance);
                const vf high = vf_merge(vf_swap(a, distance), b, distance);
                x[i * gap] = vf_add(low, high);
                x[partner * gap] = vf_sub(low, high);
            }
        }
}

/* Where 16 vectors do not fit in the registers, unrolling would only add code. */
#if PARTS == 1
#define EACH_IF_FITTING EACH_OF
#else
#define EACH_IF_FITTING(i, count) for (size_t i = 0; i < (count); i++)
#endif

/* Rotates 16 inputs of 16 outputs. Rows go in, and columns come out. */
LOOPCD_INLINE void rotate_square(float *out, const uint8_t *stored, size_t stride,
                                 loopcd_dtype type, vf factor) {
    vf x[LOOPCD_LANES];
    EACH_IF_FITTING (row, LOOPCD_LANES)
        x[row] = vf_mul(vf_load_stored(stored + row * stride, type), factor);
    EACH_IF_FITTING (i, 4)
        trade_lanes(x + 4 * i, 1, 1);
    EACH_IF_FITTING (i, 4) {
        trade_lanes(x + i, 4, 4);
        EACH_OF (j, 4)
            vf_store(out + (i + 4 * j) * LOOPCD_LANES, x[i + 4 * j]);
    }
}

/* Rotates the block of `size` inputs from `first`, and returns each output's peak. */
LOOPCD_INLINE vf rotate_columns(float *out, const loopcd_matrix *stored, size_t panel, size_t first,
                                size_t size) {
    const size_t value_bytes = loopcd_dtype_size(stored->type), row = panel * LOOPCD_LANES;
    const size_t n_rows = loopcd_min(LOOPCD_LANES, loopcd_max(stored->n_out, row) - row);
    const uintptr_t next_panel = (uintptr_t)stored->data + (row + LOOPCD_LANES) * stored->stride;
    const vf scale = vf_set(1 / sqrtf((float)size));
    EACH_VECTOR (at, size) {
        const size_t input = first + at, n = loopcd_min(LOOPCD_LANES, stored->n_in - input);
        const size_t offset = row * stored->stride + input * value_bytes;
        for (size_t line = 0; line < LOOPCD_LANES * LOOPCD_LANES * value_bytes; line += 64)
            LOOPCD_PREFETCH(next_panel + input * LOOPCD_LANES * value_bytes + line);
        const bool whole = n == LOOPCD_LANES && n_rows == LOOPCD_LANES;
        uint8_t padded[LOOPCD_LANES * VECTOR_BYTES];
        if (!whole) {
            memset(padded, 0, sizeof padded);
            for (size_t i = 0; i < n_rows; i++)
                memcpy(padded + i * VECTOR_BYTES, stored->data + offset + i * stored->stride,
                       n * value_bytes);
        }
        const uint8_t *square = whole ? stored->data + offset : padded;
        const size_t stride = whole ? stored->stride : VECTOR_BYTES;
        const vf factor = vf_mul(vf_load(loopcd_rotation_signs + at), scale);
        rotate_square(out + at * LOOPCD_LANES, square, stride, stored->type, factor);
    }
    const size_t square = (size_t)LOOPCD_LANES * LOOPCD_LANES, n_squares = size / LOOPCD_LANES;
    if (n_squares <= 8)
        return mix_groups(n_squares, out, square);
    for (size_t i = 0; i < n_squares; i += 8)
        mix_groups(8, out + i * square, square);
    return mix_groups(n_squares / 8, out, 8 * square);
}

/* Stores four numbers from 0 to 255, less `offset`, as the bytes of each lane. */
LOOPCD_INLINE void store_four(uint8_t *to, const vf bytes[4], float offset) {
    const vf both = vf_set(257 * offset);
    vi_store_halves(to, vi_round(vf_fma(bytes[1], vf_set(256), vf_add(bytes[0], both))),
                    vi_round(vf_fma(bytes[3], vf_set(256), vf_add(bytes[2], both))));
}

LOOPCD_INLINE vf vf_inverse_or_zero(vf x) {
    float lanes[LOOPCD_LANES];
    vf_store(lanes, x);
    for (size_t i = 0; i < LOOPCD_LANES; i++)
        lanes[i] = inverse_or_zero(lanes[i]);
    return vf_load(lanes);
}

/* These two write a block's weights, and return their scales. */
LOOPCD_INLINE vf quantise_int8(uint8_t *out, const float *columns, size_t size, vf peaks) {
    const vf scales = vf_div(peaks, vf_set(127)), inverse = vf_inverse_or_zero(scales);
    for (size_t at = 0; at < size; at += 4) {
        vf bytes[4];
        EACH_OF (i, 4) {
            const vf value = vf_load(columns + (at + i) * LOOPCD_LANES);
            bytes[i] = vf_from_int(vi_round(vf_mul(value, inverse)));
        }
        store_four(out + at * LOOPCD_LANES, bytes, 128);
    }
    return scales;
}

/* The nearest int4 level to `x`, plus 1/32 of its number's distance from the middle, 7.5. */
LOOPCD_INLINE vf nearest_level(vf x) {
    /* The levels are symmetric. So far scaled up, a difference is 0 or else more than 1, and
     * clamping it compares. The shift gives zeros a side. */
    const vf scaled = vf_mul(vf_sub(x, vf_set(0.001f)), vf_set(0x1p40f));
    const vf magnitude = vf_peak(vf_set(0), scaled);
    vf both = vf_set((float)loopcd_int4_levels[8] - 128 + 0.5f / 32);
    EACH_OF (i, 7) {
        const float below = loopcd_int4_levels[8 + i], above = loopcd_int4_levels[9 + i];
        const vf past = vf_sub(magnitude, vf_set(((below + above) / 2 - 128) * 0x1p40f));
        const vf step = vf_min(vf_set(1), vf_max(vf_set(0), past));
        both = vf_fma(step, vf_set(above - below + 1.0f / 32), both);
    }
    return vf_mul(both, vf_min(vf_set(1), vf_max(vf_set(-1), scaled)));
}

LOOPCD_INLINE vf quantise_int4(uint8_t *out, const float *columns, size_t size) {
    vf energy = vf_set(0), overlap = vf_set(0);
    EACH_VECTOR (at, size * LOOPCD_LANES)
        energy = vf_add(energy, vf_mul(vf_load(columns + at), vf_load(columns + at)));
    float inverses[LOOPCD_LANES];
    vf_store(inverses, energy);
    for (size_t i = 0; i < LOOPCD_LANES; i++)
        inverses[i] = LOOPCD_INT4_SIGMA * inverse_or_zero(sqrtf(inverses[i] / (float)size));
    for (size_t at = 0; at < size; at += 8) {
        vf numbers[8];
        EACH_IF_FITTING (i, 8) {
            const vf value = vf_load(columns + (at + i) * LOOPCD_LANES);
            const vf both = nearest_level(vf_mul(value, vf_load(inverses)));
            const vf level = vf_from_int(vi_round(both));
            numbers[i] =
                vf_from_int(vi_round(vf_fma(vf_sub(both, level), vf_set(32), vf_set(7.5f))));
            overlap = vf_add(overlap, vf_mul(value, level));
        }
        EACH_OF (i, 4)
            numbers[i] = vf_fma(numbers[4 + i], vf_set(16), numbers[i]);
        store_four(out + at / 2 * LOOPCD_LANES, numbers, 0);
    }
    /* The scale that leaves the error orthogonal to the weights, so that products do not shrink. */
    return vf_mul(energy, vf_inverse_or_zero(overlap));
}

LOOPCD_KERNEL bool quantise_panel(uint8_t *out, const loopcd_matrix *stored, size_t panel,
                                  loopcd_encoding encoding) {
    const size_t width = loopcd_padded(stored->n_in);
    for (size_t at = 0, size; at < width; at += size) {
        _Alignas(64) float columns[LOOPCD_BLOCK * LOOPCD_LANES];
        size = loopcd_block_at(at, width);
        const vf peaks = rotate_columns(columns, stored, panel, at, size);
        const vf scales = encoding == LOOPCD_INT4 ? quantise_int4(out, columns, size)
                                                  : quantise_int8(out, columns, size, peaks);
        if (!isfinite(vf_largest_peak(scales)))
            return false;
        out += size * LOOPCD_LANES / (encoding == LOOPCD_INT4 ? 2 : 1);
        vf_store((float *)out, scales);
        out += VECTOR_BYTES;
    }
    return true;
}
