/* Products by stored matrices in float32, a strip of outputs at a time. */

#define EACH_OUTPUT(o)                                                                             \
    LOOPCD_UNROLL                                                                                  \
    for (size_t o = 0; o < EXACT_OUTPUTS; o++)

/* What a tile prefetches: a stream for each of its outputs, `gap` apart, `pace` bytes a step. */
typedef struct {
    uintptr_t address;
    size_t gap, pace;
} streams;

LOOPCD_INLINE void exact_step(size_t n_rows, vf sums[][EXACT_OUTPUTS],
                              const vf weights[EXACT_OUTPUTS], const uint8_t *inputs,
                              size_t stride) {
    EACH_ROW (r) {
        const vf x = vf_load(inputs + r * stride);
        EACH_OUTPUT (o)
            sums[r][o] = vf_fma(weights[o], x, sums[r][o]);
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
    /* The ragged end comes first, while no sum would have to leave its register for it. */
    if (whole < matrix->n_in) {
        EACH_OUTPUT (o)
            weights[o] = vf_load_stored_some(rows[o] + whole * size, type, matrix->n_in - whole);
        exact_step(n_rows, sums, weights, inputs + whole * sizeof(float), stride);
    }
    EACH_VECTOR (at, whole) {
        EACH_OUTPUT (o) {
            LOOPCD_PREFETCH(ahead.address + o * ahead.gap);
            weights[o] = vf_load_stored(rows[o] + at * size, type);
        }
        exact_step(n_rows, sums, weights, inputs + at * sizeof(float), stride);
        ahead.address += ahead.pace;
    }
    EACH_ROW (r) {
        float *out = product->outputs[first_row + r] + product->column + first_output;
        EACH_OUTPUT (o)
            if (first_output + o < matrix->n_out)
                out[o] = vf_sum(sums[r][o]);
    }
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
