/* Products by quantised matrices, a strip of outputs at a time. */

#define EACH_ROW(r) EACH_OF (r, n_rows)
#define EACH_PANEL(p) EACH_OF (p, TILE_PANELS)

/* Calls function(n, ...) with the row count `n`, at most 2 to 6, as a constant, so that its
 * loops unroll. */
#define WITH_CONSTANT_ROWS(n, most, function, ...)                                                 \
    do {                                                                                           \
        if ((n) == 1)                                                                              \
            function(1, __VA_ARGS__);                                                              \
        else if ((n) == 2 || (most) == 2)                                                          \
            function(2, __VA_ARGS__);                                                              \
        else if ((n) == 3 || (most) == 3)                                                          \
            function((most) < 3 ? (most) : 3, __VA_ARGS__);                                        \
        else if ((n) == 4 || (most) == 4)                                                          \
            function((most) < 4 ? (most) : 4, __VA_ARGS__);                                        \
        else if ((n) == 5)                                                                         \
            function((most) < 5 ? (most) : 5, __VA_ARGS__);                                        \
        else                                                                                       \
            function(most, __VA_ARGS__);                                                           \
    } while (0)

typedef struct {
    vi at[TILE_ROWS][TILE_PANELS];
} tile_sums;

/* The step that every integer product is made of: four inputs of each row times each panel. */
LOOPCD_INLINE void tile_step(size_t n_rows, tile_sums *sums, const vw weights[TILE_PANELS],
                             const int8_t *inputs, size_t stride, bool split) {
    EACH_ROW (r) {
        const apart four = part_load_inputs(inputs + r * stride);
        const apart flips = split ? part_load_inputs(inputs + r * stride + 4) : four;
        EACH_PANEL (p)
            sums->at[r][p] = split ? vi_dot_split(sums->at[r][p], weights[p], four, flips)
                                   : vi_dot(sums->at[r][p], weights[p], four);
    }
}

LOOPCD_INLINE vi vi_bias(int32_t bias) {
    return vi_set(OFFSET_WEIGHTS ? bias : 0);
}

/* Memory must stay busy while the later groups of rows go over weights that have arrived, so they
 * fetch the start of the next tile. A prefetch that finds the queue full is dropped, so they go no
 * faster than memory can. The first group fetches the rest, at least LEAST_LEAD ahead of itself.
 * The address is an integer because it runs past the matrix. */
typedef struct {
    uintptr_t address; /* in the first panel; from `end` on it stands for the next tile's */
    uintptr_t end;
    size_t pace; /* bytes for each vector of a panel */
} lookahead;

#define TILE_OUTPUTS ((size_t)TILE_PANELS * LOOPCD_LANES)
#define LEAST_LEAD (8192 / TILE_PANELS)

LOOPCD_INLINE uintptr_t address_ahead(const lookahead *ahead, size_t panel_stride) {
    return ahead->address + (ahead->address >= ahead->end ? (TILE_PANELS - 1) * panel_stride : 0);
}

LOOPCD_INLINE void fetch_ahead(lookahead *ahead, const uint8_t *panels, size_t panel_stride) {
    const uintptr_t least = (uintptr_t)panels + LEAST_LEAD;
    ahead->address = ahead->address + ahead->pace > least ? ahead->address + ahead->pace : least;
    const uintptr_t address = address_ahead(ahead, panel_stride);
    EACH_PANEL (p)
        LOOPCD_PREFETCH(address + p * panel_stride);
}

/* Adds a block's sums for one panel to a row's totals, which the first block sets. */
LOOPCD_INLINE void add_block(float *totals, size_t panel, bool first, vi sums, float scale,
                             vf weight_scales) {
    static const float zeros[TILE_OUTPUTS];
    const vf scaled = vf_mul(vf_from_int(sums), vf_set(scale));
    const vf before = vf_load((first ? zeros : totals) + panel * LOOPCD_LANES);
    vf_store(totals + panel * LOOPCD_LANES, vf_fma(scaled, weight_scales, before));
}

LOOPCD_INLINE void multiply_tile(size_t n_rows, bool int4, const loopcd_product *product,
                                 size_t first_row, size_t first_output, lookahead ahead) {
    const loopcd_matrix *matrix = product->matrix;
    const size_t width = loopcd_padded(matrix->n_in), panel_stride = matrix->stride;
    const size_t stride = product->input_stride;
    const uint8_t *panels = matrix->data + first_output / LOOPCD_LANES * panel_stride;
    const bool split = SPLIT_INPUTS && !int4;
    const size_t size = INPUT_BYTES(split);
    const int8_t *inputs = (const int8_t *)product->inputs + first_row * stride +
                           (split ? loopcd_split_inputs_at(matrix->n_in) : 0);
    const int8_t *const end = inputs + width * size, *scales = end;

    /* Prompts are bound by instructions, so the largest tile fetches at every other step if that
     * keeps the pace. */
    const size_t n_steps = int4 || n_rows * TILE_PANELS == 24 ? 2 : 1;
    const bool hurried = first_row == 0 || 2 * ahead.pace > VECTOR_BYTES;
    ahead.pace *= int4 || hurried ? 1 : n_steps;

    /* Each block adds to the outputs, or to `ragged` where the matrix ends inside the tile. */
    float ragged[TILE_ROWS][TILE_OUTPUTS], *totals[TILE_ROWS];
    const size_t n_outputs = matrix->n_out - first_output;
    EACH_ROW (r) {
        float *output = product->outputs[first_row + r] + product->column + first_output;
        totals[r] = n_outputs < TILE_OUTPUTS ? ragged[r] : output;
        EACH_PANEL (p)
            LOOPCD_PREFETCH_TO_WRITE((uintptr_t)output + p * VECTOR_BYTES);
    }
    for (; inputs < end; scales += sizeof(loopcd_block_scale)) {
        const int8_t *const block_end =
            inputs + loopcd_block_at(width - (size_t)(end - inputs) / size, width) * size;
        tile_sums sums;
        EACH_ROW (r)
            EACH_PANEL (p)
                sums.at[r][p] = vi_bias(((const loopcd_block_scale *)(scales + r * stride))->bias);
        do {
            EACH_OF (step, n_steps) {
                vw weights[TILE_PANELS];
                if (step == 0 || (!int4 && hurried))
                    fetch_ahead(&ahead, panels, panel_stride);
                EACH_PANEL (p)
                    weights[p] = int4 ? vw_load_int4(panels + p * panel_stride, step)
                                      : vw_load(panels + p * panel_stride);
                tile_step(n_rows, &sums, weights, inputs + 4 * size * step, stride, split);
                panels += int4 && step == 0 ? 0 : VECTOR_BYTES;
            }
            inputs += 4 * size * n_steps;
        } while (inputs < block_end);
        fetch_ahead(&ahead, panels, panel_stride);
        EACH_PANEL (p) {
            const vf weight_scales = vf_load(panels + p * panel_stride);
            EACH_ROW (r)
                add_block(totals[r], p, scales == end, sums.at[r][p],
                          ((const loopcd_block_scale *)(scales + r * stride))->scale,
                          weight_scales);
        }
        panels += VECTOR_BYTES;
    }
    for (size_t r = 0; n_outputs < TILE_OUTPUTS && r < n_rows; r++)
        memcpy(product->outputs[first_row + r] + product->column + first_output, ragged[r],
               n_outputs * sizeof(float));
}

LOOPCD_KERNEL void multiply_quantised(const loopcd_product *product, size_t first, size_t end) {
    const loopcd_matrix *matrix = product->matrix;
    const size_t n_groups = loopcd_ceil_div(product->n_rows, TILE_ROWS);
    /* The bytes of a panel that arrive while one group is multiplied. */
    const float rows = (float)product->n_rows * (matrix->encoding == LOOPCD_INT4 ? 2 : 1);
    const size_t share =
        (size_t)((rows * ROW_COST < 1 ? rows * ROW_COST : 1) * (float)matrix->stride) / n_groups;
    const size_t pace = loopcd_ceil_div(share * VECTOR_BYTES, matrix->stride);
    for (size_t output = first; output < end; output += TILE_OUTPUTS) {
        const uintptr_t tile = (uintptr_t)matrix->data + output / LOOPCD_LANES * matrix->stride;
        for (size_t group = 0, row = 0, n; group < n_groups; group++, row += n) {
            const size_t lead =
                group == 0 ? (n_groups - 1) * share : matrix->stride + (group - 1) * share;
            const lookahead ahead = {tile + LEAST_LEAD + lead, tile + matrix->stride, pace};
            n = loopcd_ceil_div(product->n_rows - row, n_groups - group);
            if (matrix->encoding == LOOPCD_INT4)
                WITH_CONSTANT_ROWS(n, TILE_ROWS, multiply_tile, true, product, row, output, ahead);
            else
                WITH_CONSTANT_ROWS(n, TILE_ROWS, multiply_tile, false, product, row, output, ahead);
        }
    }
}
