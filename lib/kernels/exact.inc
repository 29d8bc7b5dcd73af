/* Products by stored matrices in float32, a strip of outputs at a time. */

#define EACH_OUTPUT(o) EACH_OF (o, EXACT_OUTPUTS)

/* What a tile prefetches: a stream for each of its outputs, `gap` apart, `pace` bytes a step. */
typedef struct {
    uintptr_t address;
    size_t gap, pace;
} streams;

/* Adds the inputs past the last whole vector, and sums the lanes. */
LOOPCD_KERNEL void finish_exact_tile(const loopcd_product *product, size_t first_row, size_t n_rows,
                                     size_t first_output, vf lanes[][EXACT_OUTPUTS]) {
    const loopcd_matrix *matrix = product->matrix;
    const size_t left = matrix->n_in % LOOPCD_LANES, whole = matrix->n_in - left;
    const size_t n_outputs = loopcd_min(EXACT_OUTPUTS, matrix->n_out - first_output);
    for (size_t o = 0; left > 0 && o < n_outputs; o++) {
        const uint8_t *row = matrix->data + (first_output + o) * matrix->stride;
        const vf weights =
            vf_load_stored_some(row + whole * loopcd_dtype_size(matrix->type), matrix->type, left);
        for (size_t r = 0; r < n_rows; r++) {
            const uint8_t *inputs = product->inputs + (first_row + r) * product->input_stride;
            lanes[r][o] = vf_fma(weights, vf_load(inputs + whole * sizeof(float)), lanes[r][o]);
        }
    }
    for (size_t r = 0; r < n_rows; r++) {
        float *out = product->outputs[first_row + r] + product->column + first_output;
        EACH_OUTPUT (o)
            if (o < n_outputs)
                out[o] = vf_sum(lanes[r][o]);
    }
}

LOOPCD_INLINE void exact_tile(size_t n_rows, loopcd_dtype type, const loopcd_product *product,
                              size_t first_row, size_t first_output, streams ahead) {
    const loopcd_matrix *matrix = product->matrix;
    const size_t size = loopcd_dtype_size(type), stride = product->input_stride;
    const size_t whole = matrix->n_in / LOOPCD_LANES * LOOPCD_LANES;
    const uint8_t *inputs = product->inputs + first_row * stride, *rows[EXACT_OUTPUTS];
    vf sums[EXACT_ROWS][EXACT_OUTPUTS], weights[EXACT_OUTPUTS];
    EACH_OUTPUT (o) {
        rows[o] = matrix->data + loopcd_min(first_output + o, matrix->n_out - 1) * matrix->stride;
        EACH_ROW (r)
            sums[r][o] = vf_set(0);
    }
    EACH_VECTOR (at, whole) {
        EACH_OUTPUT (o) {
            LOOPCD_PREFETCH(ahead.address + o * ahead.gap);
            weights[o] = vf_load_stored(rows[o] + at * size, type);
        }
        EACH_ROW (r) {
            const vf x = vf_load(inputs + r * stride + at * sizeof(float));
            EACH_OUTPUT (o)
                sums[r][o] = vf_fma(weights[o], x, sums[r][o]);
        }
        ahead.address += ahead.pace;
    }
    vf lanes[EXACT_ROWS][EXACT_OUTPUTS];
    EACH_ROW (r)
        EACH_OUTPUT (o)
            lanes[r][o] = sums[r][o];
    finish_exact_tile(product, first_row, n_rows, first_output, lanes);
}

LOOPCD_KERNEL void any_exact_tile(size_t n, const loopcd_product *product, size_t row,
                                  size_t output, const streams *ahead) {
    if (product->matrix->type == LOOPCD_BF16)
        WITH_CONSTANT_ROWS(n, EXACT_ROWS, exact_tile, LOOPCD_BF16, product, row, output, *ahead);
    else if (product->matrix->type == LOOPCD_F16)
        WITH_CONSTANT_ROWS(n, EXACT_ROWS, exact_tile, LOOPCD_F16, product, row, output, *ahead);
    else
        WITH_CONSTANT_ROWS(n, EXACT_ROWS, exact_tile, LOOPCD_F32, product, row, output, *ahead);
}

/* Up to this many groups of rows go over each tile's weights together, which spreads the reading of
 * memory over all their time. More would lose their inputs from the cache, so they take turns. */
#define MOST_TOGETHER 3

LOOPCD_KERNEL void multiply_exact(const loopcd_product *product, size_t first, size_t end) {
    const size_t n_rows = product->n_rows, n_groups = loopcd_ceil_div(n_rows, EXACT_ROWS);
    const size_t stride = product->matrix->stride,
                 step = LOOPCD_LANES * loopcd_dtype_size(product->matrix->type);
    const size_t together = n_groups <= MOST_TOGETHER ? n_groups : 1;
    const uintptr_t data = (uintptr_t)product->matrix->data;
    for (size_t turn = 0; turn < n_groups; turn += together) {
        /* The first turn fetches two tiles ahead, and the others share the next strip. */
        const size_t n_sharing = turn == 0 ? together : n_groups - 1;
        const size_t pace = loopcd_ceil_div(step, n_sharing), share = stride / n_sharing;
        for (size_t output = first; output < end; output += EXACT_OUTPUTS)
            for (size_t group = turn; group < turn + together; group++) {
                streams ahead = {data + (output + 2 * EXACT_OUTPUTS) * stride + group * share,
                                 stride, pace};
                if (turn > 0) {
                    const size_t done =
                        ((turn - 1) * LOOPCD_STRIP + output - first) / EXACT_OUTPUTS;
                    ahead = (streams){data + end * stride + done * share,
                                      LOOPCD_STRIP / EXACT_OUTPUTS * stride, pace};
                }
                const size_t row = n_rows * group / n_groups;
                any_exact_tile(n_rows * (group + 1) / n_groups - row, product, row, output, &ahead);
            }
    }
}
