/* Rounding of inputs; layout.h has the format. */

/* 0 where the inverse would overflow, or `x` is NaN; the scale then carries the NaN. */
LOOPCD_INLINE float inverse_or_zero(float x) {
    return x > 1e-30f ? 1 / x : 0;
}

/* Beside each input x's product comes an excess, which its callers take out again. It is 128 x with
 * offset weights, and min(x, 0) with split inputs. This sums the x or the minima. */
LOOPCD_INLINE vf add_to_excess(vf sum, vi inputs, bool split) {
    const vf x = vf_from_int(inputs);
    return vf_add(sum, split ? vf_min(x, vf_set(0)) : x);
}

/* Rounds whole vectors to bytes, the `largest` to 127. */
LOOPCD_INLINE loopcd_block_scale round_to_int8(int8_t *out, const float *x, size_t size,
                                               float largest, bool split) {
    const float scale = largest / 127;
    if (!isfinite(scale)) {
        memset(out, 0, size * INPUT_BYTES(split));
        return (loopcd_block_scale){NAN, 0};
    }
    const vf inverse = vf_set(inverse_or_zero(scale));
    vf sum = vf_set(0);
    EACH_VECTOR (at, size) {
        const vi rounded = vi_round(vf_mul(vf_load(x + at), inverse));
        vi_store_bytes(out, at, rounded, split);
        sum = add_to_excess(sum, rounded, split);
    }
    return (loopcd_block_scale){scale, (split ? -1 : -128) * (int32_t)vf_sum(sum)};
}

LOOPCD_KERNEL void prepare(uint8_t *out, const float *x, size_t n, bool exact) {
    const size_t width = loopcd_padded(n);
    if (exact) {
        loopcd_copy_padded(out, width * sizeof(float), x, n * sizeof(float));
        return;
    }
    /* A block waits long for its peak and the divisions by it, so the next one goes first. */
    _Alignas(64) float rotated[2][LOOPCD_BLOCK];
    size_t end = loopcd_block_at(0, width);
    float largest = rotate(rotated[0], x, n, 0, end);
    for (size_t first = 0, i = 0; first < width; i++) {
        const size_t next_end = end < width ? end + loopcd_block_at(end, width) : end;
        const float next = end < width ? rotate(rotated[~i & 1], x + end, n, end, next_end) : 0;
        EACH_OF (split, 1 + SPLIT_INPUTS) {
            int8_t *row = (int8_t *)out + (split ? loopcd_split_inputs_at(n) : 0);
            ((loopcd_block_scale *)(row + width * INPUT_BYTES(split)))[i] = round_to_int8(
                row + first * INPUT_BYTES(split), rotated[i & 1], end - first, largest, split);
        }
        first = end;
        end = next_end;
        largest = next;
    }
}
