/* The AVX-512 kernels with AMX for products of many rows. 64 inputs of a panel are one of its
 * tiles as they lie, and the sums are exact, so the bits are the same.
 *
 * Tiles 0 to 3 hold the sums of a group of rows for a strip's panels, 4 the inputs, and the rest
 * weights. A block's weights stay in the first cache while every group goes over them. */

#undef TARGET
#define TARGET LOOPCD_TARGET(FEATURES ",amx-tile,amx-int8")

#define AMX_ROWS 16
#define AMX_INPUTS 64
#define BLOCK_BYTES ((size_t)LOOPCD_BLOCK * LOOPCD_LANES)

/* GCC's intrinsics do not say which memory they read. */
#define EXPOSE(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")

typedef struct {
    _Alignas(64) uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_shapes;

typedef struct {
    const uint8_t *weights; /* the first panel's, as bytes */
    size_t stride;          /* to the next panel's */
    size_t at, size;
} amx_block;

typedef struct {
    size_t top, first, end; /* the tiles' first row, and the rows that count */
    size_t block;
    const uint8_t *weight_scales; /* the first panel's */
} amx_place;

/* Sums that have left the tiles. They are added to the outputs while the next are being made. */
typedef struct {
    _Alignas(64) int32_t at[AMX_ROWS][LOOPCD_STRIP];
    amx_place place;
} amx_sums;

/* This zeroes them too. */
LOOPCD_INLINE void shape_tiles(size_t height) {
    tile_shapes shapes = {.palette = 1};
    for (size_t i = 0; i < 8; i++) {
        shapes.row_bytes[i] = VECTOR_BYTES;
        shapes.rows[i] = (uint8_t)(i <= TILE_PANELS ? height : AMX_INPUTS / 4);
    }
    EXPOSE(&shapes);
    _tile_loadconfig(&shapes);
}

/* Makes whole tiles of int4 weights, or of a block too short for one. Zeros cancel whatever lies
 * after its inputs. */
LOOPCD_KERNEL void unpack_block(uint8_t *out, amx_block *block, bool int4) {
    const size_t bytes = block->size * LOOPCD_LANES, tile = AMX_INPUTS * (size_t)LOOPCD_LANES;
    for (size_t p = 0; p < TILE_PANELS; p++) {
        const uint8_t *from = block->weights + p * block->stride;
        uint8_t *to = out + p * BLOCK_BYTES;
        for (size_t at = 0; int4 && at < bytes; at += 2 * VECTOR_BYTES)
            EACH_OF (high, 2)
                _mm512_storeu_si512(to + at + high * VECTOR_BYTES,
                                    part_load_int4(from + at / 2, high));
        if (bytes < tile)
            loopcd_copy_padded(to, tile, int4 ? to : from, bytes);
    }
    block->weights = out;
    block->stride = BLOCK_BYTES;
}

LOOPCD_INLINE void multiply_tiles(const uint8_t *inputs, size_t stride, const uint8_t *weights,
                                  size_t panel_stride) {
    _tile_stream_loadd(4, inputs, stride);
    _tile_loadd(5, weights, VECTOR_BYTES);
    _tile_dpbsud(0, 4, 5);
    _tile_loadd(6, weights + panel_stride, VECTOR_BYTES);
    _tile_dpbsud(1, 4, 6);
    _tile_loadd(7, weights + 2 * panel_stride, VECTOR_BYTES);
    _tile_dpbsud(2, 4, 7);
    _tile_loadd(6, weights + 3 * panel_stride, VECTOR_BYTES);
    _tile_dpbsud(3, 4, 6);
}

#define MOVE_OUT(tile, sums)                                                                       \
    _tile_stored(tile, (sums)->at[0] + (tile) * (size_t)LOOPCD_LANES, sizeof *(sums)->at);         \
    _tile_zero(tile)

LOOPCD_INLINE void take_sums(amx_sums *sums, amx_place place) {
    EXPOSE(sums);
    MOVE_OUT(0, sums);
    MOVE_OUT(1, sums);
    MOVE_OUT(2, sums);
    MOVE_OUT(3, sums);
    EXPOSE(sums);
    sums->place = place;
}

LOOPCD_KERNEL void add_sums(const loopcd_product *product, size_t column, const amx_sums *sums) {
    const amx_place place = sums->place;
    const uint8_t *scales = product->inputs + loopcd_padded(product->matrix->n_in);
    vf weight_scales[TILE_PANELS];
    EACH_PANEL (p)
        weight_scales[p] = vf_load(place.weight_scales + p * product->matrix->stride);
    for (size_t row = place.first; row < place.end; row++) {
        const loopcd_block_scale scale =
            ((const loopcd_block_scale *)(scales + row * product->input_stride))[place.block];
        float *totals = product->outputs[row] + column;
        EACH_PANEL (p) {
            const vi sum = {{part_load_int(sums->at[row - place.top] + p * LOOPCD_LANES)}};
            add_block(totals, p, place.block == 0, vi_add(sum, vi_bias(scale.bias)), scale.scale,
                      weight_scales[p]);
        }
    }
}

/* Between its steps, this fetches a share of the weights up to `limit`. */
LOOPCD_INLINE void sum_block(const loopcd_product *product, size_t top, const amx_block *block,
                             lookahead *ahead, uintptr_t limit) {
    const size_t stride = product->input_stride, panel_stride = product->matrix->stride;
    const uint8_t *inputs = product->inputs + top * stride + block->at;
    for (size_t i = 0; i < block->size; i += AMX_INPUTS) {
        multiply_tiles(inputs + i, stride, block->weights + i * LOOPCD_LANES, block->stride);
        const uintptr_t stop = loopcd_min(ahead->address + ahead->pace, limit);
        for (; ahead->address < stop; ahead->address += VECTOR_BYTES)
            EACH_PANEL (p)
                LOOPCD_PREFETCH_FAR(address_ahead(ahead, panel_stride) + p * panel_stride);
    }
}

LOOPCD_INLINE void multiply_strip(const loopcd_product *product, size_t strip) {
    const loopcd_matrix *matrix = product->matrix;
    const bool int4 = matrix->encoding == LOOPCD_INT4;
    const size_t width = loopcd_padded(matrix->n_in), n_rows = product->n_rows;
    const size_t column = product->column + strip * LOOPCD_STRIP;
    const size_t n_groups = loopcd_ceil_div(n_rows, AMX_ROWS);
    const size_t height = loopcd_ceil_div(n_rows, n_groups);
    const uint8_t *panels = matrix->data + strip * TILE_PANELS * matrix->stride;
    const size_t lead = loopcd_min(BLOCK_BYTES, matrix->stride);
    lookahead ahead = {(uintptr_t)panels + lead, (uintptr_t)panels + matrix->stride, 0};
    _Alignas(64) uint8_t unpacked[TILE_PANELS * BLOCK_BYTES];
    amx_sums sums;
    sums.place.end = 0;

    shape_tiles(height);
    for (size_t at = 0, index = 0, size; at < width; at += size, index++) {
        size = loopcd_block_at(at, width);
        const size_t bytes = size * LOOPCD_LANES / (int4 ? 2 : 1);
        amx_block block = {panels, matrix->stride, at, size};
        if (int4 || size < AMX_INPUTS)
            unpack_block(unpacked, &block, int4);
        EXPOSE(unpacked);
        const uint8_t *weight_scales = panels + bytes;
        panels = weight_scales + VECTOR_BYTES;
        ahead.pace = bytes / (n_groups * loopcd_ceil_div(size, AMX_INPUTS)) + 1;
        for (size_t first = 0; first < n_rows; first += height) {
            /* The last group overlaps the one before, so that one shape serves all. */
            const size_t top = loopcd_min(first, n_rows - height);
            for (size_t row = first; at == 0 && row < top + height; row++)
                EACH_PANEL (p)
                    LOOPCD_PREFETCH_TO_WRITE(product->outputs[row] + column + p * LOOPCD_LANES);
            sum_block(product, top, &block, &ahead, (uintptr_t)panels + lead);
            if (sums.place.end > 0)
                add_sums(product, column, &sums);
            take_sums(&sums, (amx_place){top, first, top + height, index, weight_scales});
        }
    }
    add_sums(product, column, &sums);
}

LOOPCD_KERNEL void multiply_with_amx(const loopcd_product *product, size_t strip) {
    if (product->matrix->encoding == LOOPCD_STORED || product->n_rows <= TILE_ROWS ||
        (strip + 1) * LOOPCD_STRIP > product->matrix->n_out) {
        multiply(product, strip);
        return;
    }
    /* Some libraries shape a thread's tiles only once. */
    tile_shapes hosts;
    _tile_storeconfig(&hosts);
    EXPOSE(&hosts);
    multiply_strip(product, strip);
    _tile_loadconfig(&hosts);
}

const loopcd_kernels loopcd_kernels_amx = {
    .name = NAME,
    .row_cost = 0.02f,
    .register_bits = 8 * sizeof(fpart),
    .amx = true,
    .floats = &FLOATS,
    .prepare = prepare,
    .multiply = multiply_with_amx,
    .remember = remember,
    .attend = attend,
};
