/* Reading a block of a panel of weights. It is turned on its side, so that each lane holds one
 * output, as in the panel, and all that follows runs between whole vectors: its columns. */

#define COLUMN ((size_t)LOOPCD_LANES) /* floats */

/* Reading a panel takes as long as the arithmetic on it, so the steps between reads fetch a part of
 * the next one: about 8 pieces for each 16 columns. */
typedef struct {
    uintptr_t address;
    size_t piece;
} next_panel;

/* A step that runs once for each part of a vector fetches its share. */
LOOPCD_INLINE void fetch_pieces(next_panel *next, size_t count, size_t n_sharing) {
    EACH_OF (i, (count + n_sharing - 1) / n_sharing)
        LOOPCD_PREFETCH(next->address + i * next->piece);
    next->address += count * next->piece / n_sharing;
}

/* Among four vectors, trades two bits of the lane's number for the vector's. */
LOOPCD_INLINE void trade_lanes(vf x[4], size_t first_distance) {
    EACH_BUTTERFLY (i, partner, 4) {
        const size_t distance = first_distance * (partner - i);
        const vf a = x[i], b = x[partner];
        x[i] = vf_merge(a, vf_swap(b, distance), distance);
        x[partner] = vf_merge(vf_swap(a, distance), b, distance);
    }
}

/* Half of the turn, for `count` vectors from each of four rows. All 16 rows at once would often
 * fall into one set of the cache, and push each other out. */
LOOPCD_INLINE void begin_turn(float *out, const uint8_t *rows, size_t gap, size_t count) {
    for (; count > 0; count--, out += 16 * COLUMN, rows += VECTOR_BYTES) {
        vf x[4];
        EACH_OF (i, 4)
            x[i] = vf_load(rows + i * gap);
        trade_lanes(x, 4);
        EACH_OF (i, 4)
            vf_store(out + 4 * i * COLUMN, x[i]);
    }
}

/* The other half, which returns each output's sum of squares. BF16's squares are exact, so fusing
 * them changes no bit. */
LOOPCD_INLINE vf finish_turn(float *columns, size_t size, bool bf16, next_panel *next) {
    const size_t step = bf16 ? 8 : 4;
    vf sums[4] = {vf_set(0), vf_set(0), vf_set(0), vf_set(0)};
    for (size_t at = 0; at < size; at += step, columns += 4 * COLUMN) {
        vf x[4];
        fetch_pieces(next, 1, bf16 ? 1 : 2);
        EACH_OF (i, 4)
            x[i] = vf_load(columns + i * COLUMN);
        trade_lanes(x, 1);
        EACH_OF (i, 4)
            vf_store(columns + i * COLUMN, x[i]);
        EACH_OF (i, step) {
            const vf value = bf16 ? vf_unpair(x[i / 2], i % 2) : x[i];
            sums[i % 4] = bf16 ? vf_fma(value, value, sums[i % 4])
                               : vf_add(sums[i % 4], vf_mul(value, value));
        }
    }
    return vf_add(vf_add(sums[0], sums[1]), vf_add(sums[2], sums[3]));
}

/* Copies what the matrix has of `size` inputs of every fourth row, and zeroes the rest. F16 becomes
 * float32. */
LOOPCD_KERNEL void copy_rows(float out[4][LOOPCD_BLOCK], const loopcd_matrix *stored, size_t row,
                             size_t first, size_t size) {
    const size_t value_bytes = loopcd_dtype_size(stored->type);
    const size_t n = loopcd_min(size, stored->n_in - first);
    for (size_t i = 0; i < 4; i++, row += 4) {
        memset(out[i], 0, size * sizeof(float));
        if (row >= stored->n_out)
            continue;
        const uint8_t *from = stored->data + row * stored->stride + first * value_bytes;
        if (stored->type == LOOPCD_F16)
            widen(out[i], from, LOOPCD_F16, n);
        else
            memcpy(out[i], from, n * value_bytes);
    }
}

/* Turns the `size` inputs from `first`, of the 16 rows from `row`. Returns their sums of squares.
 * BF16 stays two numbers to a lane, which halves the shuffling. */
LOOPCD_INLINE vf read_block(float *out, const loopcd_matrix *stored, size_t row, size_t first,
                            size_t size, next_panel *next) {
    const bool bf16 = stored->type == LOOPCD_BF16;
    const size_t step = bf16 ? 2 * LOOPCD_LANES : LOOPCD_LANES, count = loopcd_ceil_div(size, step);
    const bool in_place = stored->type != LOOPCD_F16 && row + LOOPCD_LANES <= stored->n_out &&
                          first + count * step <= stored->n_in;
    const size_t offset = row * stored->stride + first * loopcd_dtype_size(stored->type);
    for (size_t i = 0; i < 4; i++) {
        float copy[4][LOOPCD_BLOCK];
        if (!in_place)
            copy_rows(copy, stored, row + i, first, size);
        begin_turn(out + i * COLUMN,
                   in_place ? stored->data + offset + i * stored->stride : (const uint8_t *)copy,
                   in_place ? 4 * stored->stride : sizeof copy[0], count);
    }
    return bf16 ? finish_turn(out, size, true, next) : finish_turn(out, size, false, next);
}
