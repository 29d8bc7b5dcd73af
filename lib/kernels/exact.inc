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

LOOPCD_INLINE void exact_strip(loopcd_dtype type, const loopcd_product *product, size_t first,
                               size_t end) {
    const size_t n_groups = loopcd_ceil_div(product->n_rows, EXACT_ROWS);
    const size_t stride = product->matrix->stride, step = LOOPCD_LANES * loopcd_dtype_size(type);
    const uintptr_t data = (uintptr_t)product->matrix->data;
    for (size_t group = 0, row = 0, n; group < n_groups; group++, row += n) {
        n = loopcd_ceil_div(product->n_rows - row, n_groups - group);
        for (size_t output = first; output < end; output += EXACT_OUTPUTS) {
            /* The first group fetches two tiles ahead, and the others share the next strip. */
            streams ahead = {data + (output + 2 * EXACT_OUTPUTS) * stride, stride, step};
            if (group > 0) {
                const size_t done = ((group - 1) * LOOPCD_STRIP + output - first) / EXACT_OUTPUTS;
                ahead = (streams){data + end * stride + done * stride / (n_groups - 1),
                                  LOOPCD_STRIP / EXACT_OUTPUTS * stride,
                                  loopcd_ceil_div(step, n_groups - 1)};
            }
            WITH_CONSTANT_ROWS(n, EXACT_ROWS, exact_tile, type, product, row, output, ahead);
        }
    }
}

LOOPCD_KERNEL void multiply_exact(const loopcd_product *product, size_t first, size_t end) {
    if (product->matrix->type == LOOPCD_BF16)
        exact_strip(LOOPCD_BF16, product, first, end);
    else if (product->matrix->type == LOOPCD_F16)
        exact_strip(LOOPCD_F16, product, first, end);
    else
        exact_strip(LOOPCD_F32, product, first, end);
}
