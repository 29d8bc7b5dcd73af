/* One head's part of a cache page, and how a position enters it; layout.h has the format. */

LOOPCD_INLINE size_t key_scales_at(size_t width) {
    return width * LOOPCD_LANES;
}

LOOPCD_INLINE size_t value_scales_at(size_t width) {
    return key_scales_at(width) + LOOPCD_LANES * sizeof(float);
}

LOOPCD_INLINE size_t values_at(size_t width) {
    return value_scales_at(width) + LOOPCD_LANES * sizeof(float);
}

LOOPCD_KERNEL loopcd_block_scale round_head(int8_t *out, const float *x, size_t n) {
    _Alignas(64) float rotated[LOOPCD_MAX_HEAD];
    const size_t width = loopcd_padded(n);
    return round_to_int8(out, rotated, width, rotate(rotated, x, n, 0, width), false);
}

LOOPCD_KERNEL void remember(const loopcd_head *head, size_t position, const float *key,
                            const float *value) {
    const size_t width = loopcd_padded(head->width), lane = position % LOOPCD_LANES;
    uint8_t *page = loopcd_head_page(head, position / LOOPCD_LANES);
    if (head->exact) {
        float *keys = (float *)page;
        for (size_t i = 0; i < head->width; i++)
            keys[i * LOOPCD_LANES + lane] = key[i];
        prepare((uint8_t *)(keys + (LOOPCD_LANES + lane) * width), value, head->width, true);
        return;
    }
    int8_t bytes[LOOPCD_MAX_HEAD];
    const float key_scale = round_head(bytes, key, head->width).scale;
    for (size_t at = 0; at < width; at += 4) {
        uint32_t four;
        memcpy(&four, bytes + at, 4);
        four ^= 0x80808080;
        memcpy(page + at * LOOPCD_LANES + 4 * lane, &four, 4);
    }
    const float value_scale = round_head(bytes, value, head->width).scale;
    /* Queries that do not see this position read its value's scale too, so that stays finite, and
     * the key's carries a NaN. */
    ((float *)(page + key_scales_at(width)))[lane] = isnan(value_scale) ? NAN : key_scale;
    ((float *)(page + value_scales_at(width)))[lane] =
        value_scale > 0x1p-60f ? log2f(value_scale) : -60;
    uint8_t *values = page + values_at(width) + lane / 4 * 4 * LOOPCD_LANES + lane % 4;
    EACH_VECTOR (at, width)
        for (size_t i = 0; i < LOOPCD_LANES; i++)
            values[at * LOOPCD_LANES + 4 * i] = (uint8_t)bytes[at + i] ^ 0x80;
}
