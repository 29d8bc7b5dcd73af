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

/* BF16 stays two numbers to a lane, which halves the shuffling. */
LOOPCD_INLINE size_t columns_in_lane(loopcd_dtype type) {
    return type == LOOPCD_BF16 ? 2 : 1;
}

/* Half of the turn, for `count` vectors from each of four rows. All 16 rows at once would often
 * fall into one set of the cache, and push each other out. */
LOOPCD_INLINE void begin_turn(float *out, const uint8_t *rows, size_t gap, size_t count,
                              loopcd_dtype type) {
    for (; count > 0; count--, out += 16 * COLUMN) {
        vf x[4];
        EACH_OF (i, 4)
            x[i] = type == LOOPCD_F16 ? vf_load_f16(rows + i * gap) : vf_load(rows + i * gap);
        trade_lanes(x, 4);
        EACH_OF (i, 4)
            vf_store(out + 4 * i * COLUMN, x[i]);
        rows += type == LOOPCD_F16 ? VECTOR_BYTES / 2 : VECTOR_BYTES;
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

/* Copies what the matrix has of `n` inputs of every fourth row, a vector apart, and zeroes the
 * rest. */
LOOPCD_KERNEL void pad_rows(uint8_t *out, const loopcd_matrix *stored, size_t row, size_t input,
                            size_t n) {
    const size_t value_bytes = loopcd_dtype_size(stored->type);
    memset(out, 0, 4 * VECTOR_BYTES);
    for (size_t i = 0; i < 4 && row + 4 * i < stored->n_out; i++)
        memcpy(out + i * VECTOR_BYTES,
               stored->data + (row + 4 * i) * stored->stride + input * value_bytes,
               loopcd_min(n, stored->n_in - input) * value_bytes);
}

/* Turns the `size` inputs from `first`, of the 16 rows from `row`. Returns their sums of squares.
 */
LOOPCD_INLINE vf read_block(float *out, const loopcd_matrix *stored, size_t row, size_t first,
                            size_t size, next_panel *next) {
    const size_t step = columns_in_lane(stored->type) * LOOPCD_LANES;
    const size_t n_whole =
        row + LOOPCD_LANES <= stored->n_out ? loopcd_min(size, stored->n_in - first) / step : 0;
    const size_t offset = row * stored->stride + first * loopcd_dtype_size(stored->type);
    for (size_t i = 0; i < 4; i++)
        for (size_t at = 0, count; at * step < size; at += count) {
            uint8_t padded[4 * VECTOR_BYTES];
            const bool whole = at < n_whole;
            count = whole ? n_whole : 1;
            if (!whole)
                pad_rows(padded, stored, row + i, first + at * step, step);
            begin_turn(out + (16 * at + i) * COLUMN,
                       whole ? stored->data + offset + i * stored->stride : padded,
                       whole ? 4 * stored->stride : VECTOR_BYTES, count, stored->type);
        }
    return stored->type == LOOPCD_BF16 ? finish_turn(out, size, true, next)
                                       : finish_turn(out, size, false, next);
}
