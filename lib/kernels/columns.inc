/* Rotating a block of a panel of weights. It is turned on its side, so that each lane holds one
 * output, as in the panel, and the rotation runs between whole vectors: its columns. */

#define COLUMN ((size_t)LOOPCD_LANES) /* floats */

/* Reading a panel takes as long as the arithmetic on it, so the steps between reads fetch a part of
 * the next one: 32 pieces in all for each 64 columns. */
typedef struct {
    uintptr_t address;
    size_t piece;
} next_panel;

LOOPCD_INLINE void fetch_pieces(next_panel *next, size_t count) {
    EACH_OF (i, count) {
        LOOPCD_PREFETCH(next->address);
        next->address += next->piece;
    }
}

/* Among four vectors, trades two bits of the lane's number for the vector's. */
LOOPCD_INLINE void trade_lanes(vf x[4], size_t first_distance) {
    EACH_OF (stage, 2)
        EACH_OF (i, 4) {
            const size_t distance = first_distance << stage, partner = i | (size_t)1 << stage;
            if (partner != i) {
                const vf a = x[i], b = x[partner];
                x[i] = vf_merge(a, vf_swap(b, distance), distance);
                x[partner] = vf_merge(vf_swap(a, distance), b, distance);
            }
        }
}

/* BF16 is turned two numbers to a lane, which halves the shuffling. */
LOOPCD_INLINE size_t columns_in_lane(loopcd_dtype type) {
    return type == LOOPCD_BF16 ? 2 : 1;
}

/* Half of the turn, for `count` vectors from each of four rows. All 16 rows at once would often
 * fall into one set of the cache, and push each other out. */
LOOPCD_INLINE void begin_turn(float *out, const uint8_t *rows, size_t gap, size_t count,
                              loopcd_dtype type) {
    const size_t quarter = 4 * columns_in_lane(type) * COLUMN;
    for (; count > 0; count--, out += 4 * quarter) {
        vf x[4];
        EACH_OF (i, 4)
            x[i] = type == LOOPCD_F16 ? vf_load_f16(rows + i * gap) : vf_load(rows + i * gap);
        trade_lanes(x, 4);
        EACH_OF (i, 4)
            vf_store(out + i * quarter, x[i]);
        rows += type == LOOPCD_F16 ? VECTOR_BYTES / 2 : VECTOR_BYTES;
    }
}

/* The other half for eight columns, with their signs and the first three stages. */
LOOPCD_INLINE void finish_turn(float *out, loopcd_dtype type, const float *signs) {
    vf x[8];
    EACH_OF (half, 2) {
        if (half == 1 && type == LOOPCD_BF16) {
            EACH_OF (i, 8)
                x[7 - i] = vf_unpair(x[(7 - i) / 2], i % 2 == 0);
        } else {
            EACH_OF (i, 4)
                x[4 * half + i] = vf_load(out + (4 * half + i) * COLUMN);
            trade_lanes(x + 4 * half, 1);
        }
    }
    EACH_OF (i, 8)
        x[i] = vf_mul(x[i], vf_set(signs[i]));
    hadamard_vectors(8, out, COLUMN, x);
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

/* Begins the turn of the `size` inputs from `first`, of the 16 rows from `row`. */
LOOPCD_INLINE void read_block(float *out, const loopcd_matrix *stored, size_t row, size_t first,
                              size_t size) {
    const size_t step = columns_in_lane(stored->type) * LOOPCD_LANES;
    const size_t n_whole =
        row + LOOPCD_LANES <= stored->n_out ? loopcd_min(size, stored->n_in - first) / step : 0;
    const size_t offset = row * stored->stride + first * loopcd_dtype_size(stored->type);
    for (size_t i = 0; i < 4; i++)
        for (size_t at = 0, count; at < size; at += count * step) {
            uint8_t padded[4 * VECTOR_BYTES];
            const bool whole = at < n_whole * step;
            count = whole ? n_whole : 1;
            if (!whole)
                pad_rows(padded, stored, row + i, first + at, step);
            begin_turn(out + (at + i) * COLUMN,
                       whole ? stored->data + offset + i * stored->stride : padded,
                       whole ? 4 * stored->stride : VECTOR_BYTES, count, stored->type);
        }
}

/* Rotates what read_block gave, and raises `peaks`, unless it is NULL, to each output's. Both are
 * left too large by the root of `size`. */
LOOPCD_INLINE void rotate_columns(float *columns, float *peaks, loopcd_dtype type, size_t size,
                                  next_panel *next) {
    const size_t group = loopcd_min(size, 64), n_groups = size / group;
    for (size_t start = 0; start < size; start += group) {
        for (size_t at = start; at < start + group; at += 8) {
            fetch_pieces(next, 1);
            finish_turn(columns + at * COLUMN, type, loopcd_rotation_signs + at);
        }
        mix_groups(group / 8, columns + start * COLUMN, 8 * COLUMN, 8 * COLUMN,
                   n_groups == 1 ? peaks : NULL);
        fetch_pieces(next, 8);
    }
    const size_t length = group / n_groups * COLUMN;
    for (size_t at = 0; n_groups > 1 && at < group * COLUMN; at += length) {
        mix_groups(n_groups, columns + at, group * COLUMN, length, peaks);
        fetch_pieces(next, 8);
    }
}
