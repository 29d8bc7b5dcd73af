/* Rounding of inputs and weights; layout.h has the formats. No step here rounds differently on
 * another ISA. */

/* 0 where the inverse would overflow, or `x` is NaN; the scale then carries the NaN. */
LOOPCD_INLINE float inverse_or_zero(float x) {
    return x > 1e-30f ? 1 / x : 0;
}

/* Rounds whole vectors to bytes, the `largest` to 127. */
LOOPCD_INLINE loopcd_block_scale round_to_int8(int8_t *out, const float *x, size_t size,
                                               float largest) {
    const float scale = largest / 127;
    if (!isfinite(scale)) {
        memset(out, 0, size);
        return (loopcd_block_scale){NAN, 0};
    }
    const vf inverse = vf_set(inverse_or_zero(scale));
    vf sum = vf_set(0);
    EACH_VECTOR (at, size) {
        const vi rounded = vi_round(vf_mul(vf_load(x + at), inverse));
        vi_store_bytes(out + at, rounded);
        sum = vf_add(sum, vf_from_int(rounded));
    }
    return (loopcd_block_scale){scale, -128 * (int32_t)vf_sum(sum)};
}

LOOPCD_KERNEL void prepare(uint8_t *out, const float *x, size_t n, bool exact) {
    const size_t width = loopcd_padded(n);
    if (exact) {
        loopcd_copy_padded(out, width * sizeof(float), x, n * sizeof(float));
        return;
    }
    /* A block waits long for its peak and the divisions by it, so the next one goes first. */
    _Alignas(64) float rotated[2][LOOPCD_BLOCK];
    loopcd_block_scale *scales = (loopcd_block_scale *)(out + width);
    size_t end = loopcd_block_at(0, width);
    float largest = rotate(rotated[0], x, n, 0, end);
    for (size_t first = 0, i = 0; first < width; i++) {
        const size_t next_end = end < width ? end + loopcd_block_at(end, width) : end;
        const float next = end < width ? rotate(rotated[~i & 1], x + end, n, end, next_end) : 0;
        scales[i] = round_to_int8((int8_t *)out + first, rotated[i & 1], end - first, largest);
        first = end;
        end = next_end;
        largest = next;
    }
}

/* Spreads bytes down one lane of a panel, four at a time, and flips the bits of `flip` in each. */
LOOPCD_INLINE void fill_lane(uint8_t *panel, size_t lane, const void *bytes, size_t size,
                             uint32_t flip) {
    for (size_t at = 0; at < size; at += 4) {
        uint32_t four;
        memcpy(&four, (const uint8_t *)bytes + at, 4);
        four ^= flip;
        memcpy(panel + at * LOOPCD_LANES + 4 * lane, &four, 4);
    }
}

/* Writes one output's weights for a block, and returns their scale. */
LOOPCD_KERNEL float quantise_int8(uint8_t *panel, size_t lane, const float *x, size_t size,
                                  float largest) {
    int8_t bytes[LOOPCD_BLOCK];
    const float scale = round_to_int8(bytes, x, size, largest).scale;
    fill_lane(panel, lane, bytes, size, 0x80808080);
    return scale;
}

LOOPCD_KERNEL float quantise_int4(uint8_t *panel, size_t lane, const float *x, size_t size) {
    const float energy = sum_of_squares(x, size);
    if (!isfinite(energy))
        return NAN;
    const vf inverse = vf_set(LOOPCD_INT4_SIGMA * inverse_or_zero(sqrtf(energy / (float)size)));
    int8_t numbers[LOOPCD_BLOCK];
    vf overlap = vf_set(0);
    EACH_VECTOR (at, size) {
        /* The levels are symmetric. So far scaled up, a difference is 0 or else more than 1, and
         * clamping it compares. The shift gives zeros a side. */
        const vf value = vf_load(x + at), shifted = vf_sub(vf_mul(value, inverse), vf_set(0.001f));
        const vf scaled = vf_mul(shifted, vf_set(0x1p40f)), magnitude = vf_peak(vf_set(0), scaled);
        /* The distance from the middle level number is counted in the fraction. */
        vf both = vf_set((float)loopcd_int4_levels[8] - 128 + 0.5f / 32);
        EACH_OF (i, 7) {
            const float below = loopcd_int4_levels[8 + i], above = loopcd_int4_levels[9 + i];
            const vf past = vf_sub(magnitude, vf_set(((below + above) / 2 - 128) * 0x1p40f));
            const vf step = vf_min(vf_set(1), vf_max(vf_set(0), past));
            both = vf_fma(step, vf_set(above - below + 1.0f / 32), both);
        }
        both = vf_mul(both, vf_min(vf_set(1), vf_max(vf_set(-1), scaled)));
        const vf level = vf_from_int(vi_round(both));
        vi_store_bytes(numbers + at,
                       vi_round(vf_fma(vf_sub(both, level), vf_set(32), vf_set(7.5f))));
        overlap = vf_add(overlap, vf_mul(value, level));
    }
    uint32_t pairs[LOOPCD_BLOCK / 8];
    for (size_t at = 0; at < size; at += 8) {
        uint32_t halves[2];
        memcpy(halves, numbers + at, 8);
        pairs[at / 8] = halves[0] | halves[1] << 4;
    }
    fill_lane(panel, lane, pairs, size / 2, 0);
    /* The scale that leaves the error orthogonal to the weights, so that products do not shrink. */
    return energy * inverse_or_zero(vf_sum(overlap));
}

LOOPCD_KERNEL bool quantise_panel(uint8_t *out, const loopcd_matrix *stored, size_t panel,
                                  loopcd_encoding encoding) {
    const size_t width = loopcd_padded(stored->n_in);
    const size_t value_bytes = loopcd_dtype_size(stored->type), ahead = 2048;
    bool finite = true;
    for (size_t lane = 0; lane < LOOPCD_LANES; lane++) {
        const size_t row = panel * LOOPCD_LANES + lane;
        uint8_t *block = out;
        for (size_t at = 0, size; at < width; at += size) {
            _Alignas(64) float x[LOOPCD_BLOCK];
            size = loopcd_block_at(at, width);
            const size_t n = loopcd_min(size, stored->n_in - at);
            const size_t offset = row * stored->stride + at * value_bytes;
            for (size_t line = 0; line < n * value_bytes; line += 64)
                LOOPCD_PREFETCH((uintptr_t)stored->data + offset + ahead + line);
            if (row < stored->n_out)
                widen(x, stored->data + offset, stored->type, n);
            else
                memset(x, 0, sizeof x);
            const float largest = rotate(x, x, stored->n_in, at, at + size);
            const float scale = encoding == LOOPCD_INT4
                                    ? quantise_int4(block, lane, x, size)
                                    : quantise_int8(block, lane, x, size, largest);
            block += size * LOOPCD_LANES / (encoding == LOOPCD_INT4 ? 2 : 1);
            memcpy(block + lane * sizeof scale, &scale, sizeof scale);
            block += LOOPCD_LANES * sizeof scale;
            finite &= isfinite(scale) != 0;
        }
    }
    return finite;
}
