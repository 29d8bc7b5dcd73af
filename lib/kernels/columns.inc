/* Rotating a block of a panel of weights. It is turned on its side, so that each lane holds one
 * output, as in the panel, and the rotation runs between whole vectors: its columns. */

/* Where 16 vectors do not fit in the registers, unrolling would only add code. */
#if PARTS == 1
#define EACH_IF_FITTING EACH_OF
#else
#define EACH_IF_FITTING(i, count) for (size_t i = 0; i < (count); i++)
#endif

#define COLUMN ((size_t)LOOPCD_LANES) /* floats */

/* Reading a panel takes as long as the arithmetic on it, so every step fetches a part of the next
 * one: 32 pieces in all for each 64 columns. */
typedef struct {
    uintptr_t address;
    size_t piece;
} next_panel;

LOOPCD_INLINE void fetch_pieces(next_panel *next, size_t count) {
    EACH_IF_FITTING (i, count) {
        LOOPCD_PREFETCH(next->address);
        next->address += next->piece;
    }
}

/* Among four vectors `gap` apart, trades two bits of the lane's number for the vector's. */
LOOPCD_INLINE void trade_lanes(vf *x, size_t gap, size_t first_distance) {
    EACH_OF (stage, 2)
        EACH_OF (i, 4) {
            const size_t distance = first_distance << stage, partner = i | (size_t)1 << stage;
            if (partner != i) {
                const vf a = x[i * gap], b = x[partner * gap];
                x[i * gap] = vf_merge(a, vf_swap(b, distance), distance);
                x[partner * gap] = vf_merge(vf_swap(a, distance), b, distance);
            }
        }
}

/* Turns 16 rows into columns, with their signs and the first three stages. BF16 is turned two
 * numbers to a lane, which halves the shuffling, and so gives 32 columns where the others give 16.
 */
LOOPCD_INLINE void turn_rows(float *out, const uint8_t *rows, size_t stride, loopcd_dtype type,
                             const float *signs) {
    vf x[LOOPCD_LANES], columns[8];
    if (type == LOOPCD_F16) {
        EACH_IF_FITTING (row, LOOPCD_LANES)
            x[row] = vf_load_f16(rows + row * stride);
    } else {
        EACH_IF_FITTING (row, LOOPCD_LANES)
            x[row] = vf_load(rows + row * stride);
    }
    EACH_IF_FITTING (i, 4)
        trade_lanes(x + i, 4, 4);
    EACH_IF_FITTING (i, 4)
        trade_lanes(x + 4 * i, 1, 1);
    EACH_IF_FITTING (i, 4) {
        if (type == LOOPCD_BF16) {
            EACH_OF (j, 8)
                columns[j] = vf_unpair(x[4 * i + j / 2], j % 2);
        } else if (i < 2) {
            EACH_OF (j, 8)
                columns[j] = x[8 * i + j];
        } else {
            return;
        }
        EACH_OF (j, 8)
            columns[j] = vf_mul(columns[j], vf_set(signs[8 * i + j]));
        hadamard_vectors(8, out + 8 * i * COLUMN, COLUMN, columns);
    }
}

/* Copies what the matrix has of `n` inputs of a panel's rows, a vector apart, and zeroes the rest.
 */
LOOPCD_KERNEL void pad_rows(uint8_t *out, const loopcd_matrix *stored, size_t row, size_t input,
                            size_t n) {
    const size_t value_bytes = loopcd_dtype_size(stored->type);
    memset(out, 0, LOOPCD_LANES * VECTOR_BYTES);
    for (size_t i = 0; i < LOOPCD_LANES && row + i < stored->n_out; i++)
        memcpy(out + i * VECTOR_BYTES,
               stored->data + (row + i) * stored->stride + input * value_bytes,
               loopcd_min(n, stored->n_in - input) * value_bytes);
}

/* Rotates the block of `size` inputs from `first`, and raises `peaks`, unless it is NULL, to each
 * output's. Both are left too large by the root of `size`. */
LOOPCD_INLINE void rotate_columns(float *out, float *peaks, const loopcd_matrix *stored, size_t row,
                                  size_t first, size_t size, next_panel *next) {
    const size_t value_bytes = loopcd_dtype_size(stored->type), group = loopcd_min(size, 64);
    const size_t step = stored->type == LOOPCD_BF16 ? 2 * LOOPCD_LANES : LOOPCD_LANES;
    for (size_t start = 0; start < size; start += group) {
        for (size_t at = start; at < start + group; at += step) {
            uint8_t padded[LOOPCD_LANES * VECTOR_BYTES];
            const size_t input = first + at;
            const bool whole = input + step <= stored->n_in && row + LOOPCD_LANES <= stored->n_out;
            if (!whole)
                pad_rows(padded, stored, row, input, step);
            fetch_pieces(next, 3);
            turn_rows(out + at * COLUMN,
                      whole ? stored->data + row * stored->stride + input * value_bytes : padded,
                      whole ? stored->stride : VECTOR_BYTES, stored->type,
                      loopcd_rotation_signs + at);
            if (stored->type == LOOPCD_BF16)
                fetch_pieces(next, 3);
        }
        mix_groups(group / 8, out + start * COLUMN, 8 * COLUMN, 8 * COLUMN,
                   size == group ? peaks : NULL);
        fetch_pieces(next, 6);
    }
    const size_t n_groups = size / group, length = group / n_groups * COLUMN;
    for (size_t at = 0; n_groups > 1 && at < group * COLUMN; at += length) {
        mix_groups(n_groups, out + at, group * COLUMN, length, peaks);
        fetch_pieces(next, 6);
    }
}
