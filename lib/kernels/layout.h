/* The number formats. They are the same on every ISA, so a packed file is used in place.
 *
 * A row of inputs or weights is padded with zeros to a multiple of 16 and cut into blocks: 512
 * values while they last (256 in a row of under 1,024, where a coarse scale hurts most), then the
 * powers of two that make up the rest. Each block is rotated by fixed signs and a Hadamard
 * transform, which keeps every product and spreads outliers, and gets one scale. */
#ifndef LOOPCD_KERNELS_LAYOUT_H
#define LOOPCD_KERNELS_LAYOUT_H

#include "format/tensor.h"

enum {
    LOOPCD_LANES = 16,      /* outputs in a panel; positions in a page; floats in a vector */
    LOOPCD_BLOCK = 512,     /* the most values that share a scale */
    LOOPCD_STRIP = 64,      /* outputs that one call of a product computes */
    LOOPCD_MAX_HEAD = 256,  /* the widest attention head */
    LOOPCD_MAX_QUERIES = 12 /* queries that one call of attention serves */
};

typedef enum {
    LOOPCD_STORED, /* row-major, in the checkpoint's own type */
    LOOPCD_INT8,
    LOOPCD_INT4
} loopcd_encoding;

/* A quantised matrix is a run of panels, padded to whole strips. For each block a panel holds
 * [inputs / 4][16 outputs][4 inputs] bytes of weight + 128, then 16 float scales. With int4 a byte
 * holds two level numbers: the low one for inputs 0-3 of eight, the high one for inputs 4-7. */
typedef struct {
    const uint8_t *data; /* at any alignment */
    size_t n_out, n_in;
    size_t stride; /* bytes in a panel, or from one stored row to the next */
    loopcd_encoding encoding;
    loopcd_dtype type; /* if stored */
} loopcd_matrix;

/* Quantised inputs are a row of signed bytes followed by one of these for each block. An ISA that
 * splits inputs writes a second such row after it, with two bytes for each. */
typedef struct {
    float scale;
    int32_t bias; /* what the block's sums start from */
} loopcd_block_scale;

static inline size_t loopcd_padded(size_t n) {
    return loopcd_round_up(n, LOOPCD_LANES);
}

/* The size of the block that starts at `at` in a padded row. */
static inline size_t loopcd_block_at(size_t at, size_t width) {
    size_t size = width < 2 * (size_t)LOOPCD_BLOCK ? LOOPCD_BLOCK / 2 : LOOPCD_BLOCK;
    while (size > width - at)
        size /= 2;
    return size;
}

static inline size_t loopcd_count_blocks(size_t n) {
    size_t count = 0;
    for (size_t at = 0; at < loopcd_padded(n); at += loopcd_block_at(at, loopcd_padded(n)))
        count++;
    return count;
}

static inline size_t loopcd_panel_bytes(size_t n_in, loopcd_encoding encoding) {
    const size_t values = loopcd_padded(n_in) / (encoding == LOOPCD_INT4 ? 2 : 1);
    return LOOPCD_LANES * (values + loopcd_count_blocks(n_in) * sizeof(float));
}

static inline size_t loopcd_count_panels(size_t n_out) {
    return loopcd_round_up(n_out, LOOPCD_STRIP) / LOOPCD_LANES;
}

static inline size_t loopcd_split_inputs_at(size_t n_in) {
    return loopcd_padded(n_in) + loopcd_count_blocks(n_in) * sizeof(loopcd_block_scale);
}

static inline size_t loopcd_input_bytes(size_t n_in, bool exact) {
    return exact ? loopcd_padded(n_in) * sizeof(float)
                 : 2 * loopcd_split_inputs_at(n_in) + loopcd_padded(n_in);
}

/* The keys and values of one head at the 16 positions of a page, with w the padded head width.
 *   int8    keys as a panel [w / 4][16 positions][4], rotated; 16 key scales; log2 of 16 value
 *           scales; values as panels [w / 16][4][16 channels][4 positions], rotated
 *   exact   floats: keys [w][16 positions], values [16 positions][w] */
static inline size_t loopcd_head_page_bytes(size_t head_width, bool exact) {
    const size_t values = 2 * loopcd_padded(head_width) * LOOPCD_LANES;
    return exact ? values * sizeof(float) : values + 2 * sizeof(float) * LOOPCD_LANES;
}

/* Where one head of one slot lies in each page of a cache. Page i keeps it at place (index + i) mod
 * count: at one offset in every page, a head's history would fall into a few sets of the CPU's
 * caches. */
typedef struct {
    uint8_t *const *pages;
    size_t index, count, bytes;
    size_t width;
    bool exact;
} loopcd_head;

static inline uint8_t *loopcd_head_page(const loopcd_head *head, size_t page) {
    return head->pages[page] + (head->index + page) % head->count * head->bytes;
}

#endif
