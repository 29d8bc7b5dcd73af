/* Every table of kernels that this CPU runs, against double-precision arithmetic, at sizes below,
 * at and above the edges of vectors, blocks and tiles. */
#include "base/system.h"
#include "check.h"
#include "kernels/template.h"
#include "random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define EACH_TABLE(kernels)                                                                        \
    for (size_t table = 0; ((kernels) = loopcd_kernels_at(table)) != NULL; table++)

enum { MOST_ROWS = 35, MOST_OUT = 130, MOST_IN = 1100, WEIGHTS_SEED = 1 };

static float weights[MOST_OUT * MOST_IN], inputs[MOST_ROWS][MOST_IN];

/* Uniform in [-1, 1). */
static void fill(float *x, size_t n, uint64_t seed) {
    for (size_t i = 0; i < n; i++)
        x[i] = (float)(random_bits(&seed) >> 8) / (1 << 23) - 1;
}

/* The caller frees a quantised matrix's data. */
static loopcd_matrix make_matrix(const loopcd_kernels *kernels, size_t n_out, size_t n_in,
                                 loopcd_encoding encoding) {
    const loopcd_matrix stored = {(const uint8_t *)weights, n_out,         n_in,
                                  n_in * sizeof(float),     LOOPCD_STORED, LOOPCD_F32};
    if (encoding == LOOPCD_STORED)
        return stored;
    const size_t stride = loopcd_panel_bytes(n_in, encoding);
    uint8_t *data = malloc(loopcd_count_panels(n_out) * stride);
    for (size_t panel = 0; panel < loopcd_count_panels(n_out); panel++)
        CHECK(kernels->floats->quantise_panel(data + panel * stride, &stored, panel, encoding));
    return (loopcd_matrix){data, n_out, n_in, stride, encoding, LOOPCD_F32};
}

/* Each row of `out` has room for one more float, which must stay as it was. */
static void multiply_rows(const loopcd_kernels *kernels, const loopcd_matrix *matrix, size_t first,
                          size_t n_rows, float out[][MOST_OUT + 1]) {
    const bool exact = matrix->encoding == LOOPCD_STORED;
    const size_t stride = loopcd_input_bytes(matrix->n_in, exact);
    uint8_t *prepared = malloc(n_rows * stride);
    float *outputs[MOST_ROWS];
    for (size_t r = 0; r < n_rows; r++) {
        kernels->prepare(prepared + r * stride, inputs[first + r], matrix->n_in, exact);
        outputs[r] = out[r];
        out[r][matrix->n_out] = 7;
    }
    const loopcd_product product = {matrix, prepared, stride, n_rows, outputs, 0};
    for (size_t strip = 0; strip * LOOPCD_STRIP < matrix->n_out; strip++)
        kernels->multiply(&product, strip);
    for (size_t r = 0; r < n_rows; r++)
        CHECK(out[r][matrix->n_out] == 7);
    free(prepared);
}

static void check_product(const loopcd_kernels *kernels, size_t n_out, size_t n_in,
                          loopcd_encoding encoding) {
    /* Relative error of one product: float32's; two roundings to 1/127 of three deviations, each
     * uniform; and the 0.1 of the best 16 levels. Six deviations are allowed. */
    const double noise[] = {[LOOPCD_STORED] = 2e-7, [LOOPCD_INT8] = 0.011, [LOOPCD_INT4] = 0.1};
    const double tolerance = 6 * noise[encoding] * sqrt((double)n_in) / 3;
    const loopcd_matrix matrix = make_matrix(kernels, n_out, n_in, encoding);
    float alone[MOST_ROWS][MOST_OUT + 1], together[MOST_ROWS][MOST_OUT + 1];
    for (size_t r = 0; r < MOST_ROWS; r++) {
        multiply_rows(kernels, &matrix, r, 1, alone + r);
        for (size_t o = 0; o < n_out; o++) {
            double sum = 0;
            for (size_t i = 0; i < n_in; i++)
                sum += (double)weights[o * n_in + i] * inputs[r][i];
            CHECKF(fabs(alone[r][o] - sum) <= tolerance, "%s, encoding %d, %zu x %zu: %g for %g",
                   kernels->name, encoding, n_out, n_in, alone[r][o], sum);
        }
    }
    for (size_t n_rows = 2; n_rows <= MOST_ROWS; n_rows++) {
        multiply_rows(kernels, &matrix, 0, n_rows, together);
        for (size_t r = 0; r < n_rows; r++)
            CHECK(memcmp((void *)alone[r], (void *)together[r], n_out * sizeof(float)) == 0);
    }
    if (encoding != LOOPCD_STORED)
        free((void *)matrix.data);
}

static void products_are_right_whatever_rows_share_them(void) {
    static const size_t shapes[][2] = {{1, 15},   {15, 16},  {17, 17},   {63, 100}, {64, 256},
                                       {65, 529}, {130, 40}, {19, 1100}, {70, 1100}};
    const loopcd_kernels *kernels;
    EACH_TABLE (kernels)
        for (size_t i = 0; i < LOOPCD_COUNT(shapes); i++)
            for (loopcd_encoding encoding = 0; encoding <= LOOPCD_INT4; encoding++)
                check_product(kernels, shapes[i][0], shapes[i][1], encoding);
}

/* Integer sums are exact, so ISAs differ by far less than quantising's own error. */
static void every_isa_multiplies_as_the_portable_one(void) {
    const loopcd_kernels *kernels;
    for (loopcd_encoding encoding = LOOPCD_INT8; encoding <= LOOPCD_INT4; encoding++) {
        const loopcd_matrix matrix = make_matrix(&loopcd_kernels_portable, 70, MOST_IN, encoding);
        float plain[MOST_ROWS][MOST_OUT + 1], other[MOST_ROWS][MOST_OUT + 1];
        multiply_rows(&loopcd_kernels_portable, &matrix, 0, MOST_ROWS, plain);
        EACH_TABLE (kernels) {
            multiply_rows(kernels, &matrix, 0, MOST_ROWS, other);
            for (size_t r = 0; r < MOST_ROWS; r++)
                for (size_t o = 0; o < matrix.n_out; o++)
                    CHECKF(fabsf(other[r][o] - plain[r][o]) < 2e-5f, "%s: %g for %g", kernels->name,
                           other[r][o], plain[r][o]);
        }
        free((void *)matrix.data);
    }
}

static void every_isa_quantises_to_the_same_bytes(void) {
    for (loopcd_encoding encoding = LOOPCD_INT8; encoding <= LOOPCD_INT4; encoding++) {
        const loopcd_matrix plain = make_matrix(&loopcd_kernels_portable, 70, MOST_IN, encoding);
        const loopcd_kernels *kernels;
        EACH_TABLE (kernels) {
            const loopcd_matrix other = make_matrix(kernels, 70, MOST_IN, encoding);
            CHECK(memcmp(plain.data, other.data, loopcd_count_panels(70) * plain.stride) == 0);
            free((void *)other.data);
        }
        free((void *)plain.data);
    }
}

/* Multiples of 1/128 are the same numbers in all three types. */
static void store_as(loopcd_dtype type, uint8_t *out, size_t n) {
    for (size_t i = 0; i < n; i++) {
        const float value = roundf(weights[i] * 128) / 128;
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        if (type == LOOPCD_F16)
            bits = (bits >> 16 & 0x8000) | (value == 0 ? 0 : ((bits >> 13) - (112 << 10)) & 0x7fff);
        else if (type == LOOPCD_BF16)
            bits >>= 16;
        memcpy(out + i * loopcd_dtype_size(type), &bits, loopcd_dtype_size(type));
    }
}

/* Two panels of 19 rows, from a buffer that has no byte to spare and no alignment. */
static uint8_t *quantise_from(const loopcd_kernels *kernels, loopcd_dtype type, size_t n_in,
                              loopcd_encoding encoding) {
    enum { N_OUT = 19 };
    const size_t stride = n_in * loopcd_dtype_size(type),
                 bytes = loopcd_panel_bytes(n_in, encoding);
    uint8_t *source = malloc(1 + N_OUT * stride), *out = malloc(2 * bytes);
    store_as(type, source + 1, N_OUT * n_in);
    const loopcd_matrix stored = {source + 1, N_OUT, n_in, stride, LOOPCD_STORED, type};
    for (size_t panel = 0; panel < 2; panel++)
        CHECK(kernels->floats->quantise_panel(out + panel * bytes, &stored, panel, encoding));
    free(source);
    return out;
}

static void every_isa_and_stored_type_quantises_to_the_same_bytes(void) {
    static const size_t widths[] = {7, 16, 48, 496, 1024, MOST_IN};
    static const loopcd_dtype types[] = {LOOPCD_F32, LOOPCD_BF16, LOOPCD_F16};
    const loopcd_kernels *kernels;
    for (loopcd_encoding encoding = LOOPCD_INT8; encoding <= LOOPCD_INT4; encoding++)
        for (size_t w = 0; w < LOOPCD_COUNT(widths); w++) {
            uint8_t *plain =
                quantise_from(&loopcd_kernels_portable, LOOPCD_F32, widths[w], encoding);
            EACH_TABLE (kernels)
                for (size_t t = 0; t < LOOPCD_COUNT(types); t++) {
                    uint8_t *other = quantise_from(kernels, types[t], widths[w], encoding);
                    CHECKF(memcmp(plain, other, 2 * loopcd_panel_bytes(widths[w], encoding)) == 0,
                           "%s, type %d, width %zu", kernels->name, types[t], widths[w]);
                    free(other);
                }
            free(plain);
        }
}

/* The mean over `n_out` rows of their squared error, as a share of their sum of squares. One-hot
 * inputs read the weights back, and lose nothing in rounding. */
static double rounding_error(size_t n_out, size_t width, loopcd_encoding encoding) {
    const loopcd_kernels *kernels = loopcd_kernels_at(0);
    const loopcd_matrix matrix = make_matrix(kernels, n_out, width, encoding);
    float kept[MOST_IN], read[1][MOST_OUT + 1];
    double errors[MOST_OUT] = {0}, energies[MOST_OUT] = {0}, mean = 0;
    memcpy(kept, inputs[0], sizeof kept);
    memset(inputs[0], 0, sizeof kept);
    for (size_t i = 0; i < width; i++) {
        inputs[0][i] = 1;
        multiply_rows(kernels, &matrix, 0, 1, read);
        inputs[0][i] = 0;
        for (size_t o = 0; o < n_out; o++) {
            errors[o] += pow(read[0][o] - weights[o * width + i], 2);
            energies[o] += pow(weights[o * width + i], 2);
        }
    }
    memcpy(inputs[0], kept, sizeof kept);
    free((void *)matrix.data);
    for (size_t o = 0; o < n_out; o++)
        mean += errors[o] / energies[o] / (double)n_out;
    return mean;
}

/* The best 16 levels leave a normal distribution 0.0095 of its variance as error, and keeping
 * products from shrinking adds a hundredth to that. */
static void int4_is_within_2_percent_of_the_least_error(void) {
    const double error = rounding_error(MOST_OUT, 1024, LOOPCD_INT4);
    CHECKF(error < 1.02 * 0.0096, "%g", error);
}

/* The largest of 512 normal numbers has a mean square of 10.6, and rounding to steps of a 127th of
 * it leaves a twelfth of a step's square. */
static void int8_is_within_5_percent_of_the_least_error_at_any_scale(void) {
    for (size_t i = 0; i < (size_t)MOST_OUT * 1024; i++)
        weights[i] *= powf(1.6f, (float)(int)(i / 1024) - 65);
    const double error = rounding_error(MOST_OUT, 1024, LOOPCD_INT8);
    CHECKF(error < 1.05 * 10.6 / (127 * 127 * 12), "%g", error);
    fill(weights, LOOPCD_COUNT(weights), WEIGHTS_SEED);
}

/* Rows that follow the rotation's signs for a while put all their norm into a few sums. */
static void the_largest_sums_of_a_rotation_do_not_overflow(void) {
    for (size_t size = LOOPCD_LANES; size <= LOOPCD_BLOCK; size *= 2)
        for (size_t run = 1; run <= size; run *= 2) {
            const size_t width = size == LOOPCD_BLOCK ? 2 * size : size;
            for (size_t o = 0; o < 32; o++)
                for (size_t i = 0; i < width; i++)
                    weights[o * width + i] =
                        i % size < run ? loopcd_rotation_signs[i % size] * powf(-1.0219f, (float)o)
                                       : 0;
            const double error = rounding_error(32, width, LOOPCD_INT8);
            CHECKF(error < 2e-5, "%zu of %zu: %g", run, size, error);
        }
    fill(weights, LOOPCD_COUNT(weights), WEIGHTS_SEED);
}

static void zeros_stay_zero_and_weights_too_large_are_refused(void) {
    const loopcd_kernels *kernels;
    EACH_TABLE (kernels)
        for (loopcd_encoding encoding = LOOPCD_INT8; encoding <= LOOPCD_INT4; encoding++) {
            float row[LOOPCD_LANES] = {0}, out[1][MOST_OUT + 1];
            _Alignas(64) uint8_t panels[LOOPCD_STRIP * (LOOPCD_LANES + sizeof(float))] = {0};
            const loopcd_matrix stored = {(const uint8_t *)row, 1,         LOOPCD_LANES, sizeof row,
                                          LOOPCD_STORED,        LOOPCD_F32};
            const loopcd_matrix matrix = {panels,       1,
                                          LOOPCD_LANES, loopcd_panel_bytes(LOOPCD_LANES, encoding),
                                          encoding,     LOOPCD_F32};
            CHECK(kernels->floats->quantise_panel(panels, &stored, 0, encoding));
            multiply_rows(kernels, &matrix, 0, 1, out);
            CHECK(out[0][0] == 0);
            row[3] = 1e20f;
            CHECK(!kernels->floats->quantise_panel(panels, &stored, 0, encoding));
        }
}

enum { POSITIONS = 300, PAGES = (POSITIONS + LOOPCD_LANES - 1) / LOOPCD_LANES };

/* Keys are the first rows of `weights`, and values the next. */
static double attended(const float *query, size_t length, size_t width, size_t channel) {
    double total = 0, sum = 0;
    for (size_t at = 0; at < length; at++) {
        double score = 0;
        for (size_t i = 0; i < width; i++)
            score += (double)query[i] * weights[at * width + i];
        total += exp(score / sqrt((double)width));
        sum += exp(score / sqrt((double)width)) * weights[(POSITIONS + at) * width + channel];
    }
    return sum / total;
}

static void check_attention(const loopcd_kernels *kernels, size_t width, bool exact) {
    static const size_t lengths[LOOPCD_MAX_QUERIES] = {300, 1,  2,   15,  16,  17,
                                                       64,  65, 255, 256, 257, 299};
    uint8_t *pages[PAGES];
    const loopcd_head head = {pages, 1, 3, loopcd_head_page_bytes(width, exact), width, exact};
    /* What no position has written is NaN, and must reach no result. */
    for (size_t i = 0; i < PAGES; i++)
        pages[i] = memset(malloc(head.count * head.bytes), 0xff, head.count * head.bytes);
    for (size_t at = 0; at < POSITIONS; at++)
        kernels->remember(&head, at, weights + at * width, weights + (POSITIONS + at) * width);

    float alone[LOOPCD_MAX_QUERIES][LOOPCD_MAX_HEAD], together[LOOPCD_MAX_QUERIES][LOOPCD_MAX_HEAD];
    loopcd_query queries[LOOPCD_MAX_QUERIES];
    for (size_t q = 0; q < LOOPCD_MAX_QUERIES; q++) {
        kernels->attend(&head, &(loopcd_query){inputs[q], alone[q], lengths[q]}, 1);
        queries[q] = (loopcd_query){inputs[q], together[q], lengths[q]};
        for (size_t i = 0; i < width; i += 7)
            CHECKF(fabs(alone[q][i] - attended(inputs[q], lengths[q], width, i)) <=
                       (exact ? 1e-6 : 0.02),
                   "%s, width %zu, length %zu", kernels->name, width, lengths[q]);
    }
    for (size_t n = 2; n <= LOOPCD_MAX_QUERIES; n++) {
        kernels->attend(&head, queries, n);
        for (size_t q = 0; q < n; q++)
            CHECK(memcmp((void *)alone[q], (void *)together[q], width * sizeof(float)) == 0);
    }
    for (size_t i = 0; i < PAGES; i++)
        free(pages[i]);
}

static void attention_is_right_whatever_queries_share_it(void) {
    static const size_t widths[] = {2, 24, 64, 96, 130};
    const loopcd_kernels *kernels;
    EACH_TABLE (kernels)
        for (size_t i = 0; i < LOOPCD_COUNT(widths); i++) {
            check_attention(kernels, widths[i], true);
            check_attention(kernels, widths[i], false);
        }
}

/* The query is long, so that its weights span every size of digit. */
static void attend_sharply(const loopcd_kernels *kernels, size_t width, float *output) {
    uint8_t *pages[PAGES];
    const loopcd_head head = {pages, 0, 1, loopcd_head_page_bytes(width, false), width, false};
    float query[LOOPCD_MAX_HEAD];
    for (size_t i = 0; i < PAGES; i++)
        pages[i] = malloc(head.bytes);
    for (size_t at = 0; at < POSITIONS; at++)
        kernels->remember(&head, at, weights + at * width, weights + (POSITIONS + at) * width);
    for (size_t i = 0; i < width; i++)
        query[i] = 6 * inputs[0][i];
    kernels->attend(&head, &(loopcd_query){query, output, POSITIONS}, 1);
    for (size_t i = 0; i < PAGES; i++)
        free(pages[i]);
}

static void every_isa_attends_as_the_portable_one(void) {
    enum { WIDTH = 96 };
    float plain[WIDTH], other[WIDTH];
    const loopcd_kernels *kernels;
    attend_sharply(&loopcd_kernels_portable, WIDTH, plain);
    EACH_TABLE (kernels) {
        attend_sharply(kernels, WIDTH, other);
        for (size_t i = 0; i < WIDTH; i++)
            CHECKF(fabsf(other[i] - plain[i]) < 1e-4f, "%s: %g for %g", kernels->name, other[i],
                   plain[i]);
    }
}

/* Position 20 has the value `odd` in every channel, and the others 1. All keys are equal. */
static void attend_past_an_odd_value(const loopcd_kernels *kernels, float odd, float *before,
                                     float *after) {
    enum { WIDTH = 64, ODD = 20, LENGTH = 32 };
    uint8_t *pages[LENGTH / LOOPCD_LANES];
    const loopcd_head head = {pages, 0, 1, loopcd_head_page_bytes(WIDTH, false), WIDTH, false};
    float value[WIDTH], outputs[2][WIDTH];
    for (size_t i = 0; i < LOOPCD_COUNT(pages); i++)
        pages[i] = malloc(head.bytes);
    for (size_t at = 0; at < LENGTH; at++) {
        for (size_t i = 0; i < WIDTH; i++)
            value[i] = at == ODD ? odd : 1;
        kernels->remember(&head, at, weights, value);
    }
    const loopcd_query queries[] = {{inputs[0], outputs[0], ODD}, {inputs[0], outputs[1], LENGTH}};
    kernels->attend(&head, queries, 2);
    *before = outputs[0][5];
    *after = outputs[1][5];
    for (size_t i = 0; i < LOOPCD_COUNT(pages); i++)
        free(pages[i]);
}

static void a_value_of_any_size_reaches_only_those_who_see_it(void) {
    const float odd[] = {0, 1e-30f, 1e-12f, 1000, 1e15f, INFINITY, NAN};
    const loopcd_kernels *kernels;
    EACH_TABLE (kernels)
        for (size_t i = 0; i < LOOPCD_COUNT(odd); i++) {
            float before, after;
            attend_past_an_odd_value(kernels, odd[i], &before, &after);
            const double mean = (31.0 + odd[i]) / 32;
            CHECKF(fabsf(before - 1) < 0.02f &&
                       (isfinite(odd[i]) ? fabs(after / mean - 1) < 0.02 : isnan(after)),
                   "%s, %g: %g and %g", kernels->name, odd[i], before, after);
        }
}

/* The first span has weights 1. The second has one of `top` among many of `small`, and only the
 * many have a value. So the result is their share of the weight, which coarse rounding would lose.
 */
static double share_of_the_small(const loopcd_kernels *kernels, double top, double small) {
    enum { WIDTH = 16, SPAN = 256, LENGTH = 2 * SPAN, TOP = 300 };
    uint8_t *pages[LENGTH / LOOPCD_LANES];
    const loopcd_head head = {pages, 0, 1, loopcd_head_page_bytes(WIDTH, false), WIDTH, false};
    float query[WIDTH] = {4}, output[WIDTH];
    for (size_t i = 0; i < LOOPCD_COUNT(pages); i++)
        pages[i] = malloc(head.bytes);
    for (size_t at = 0; at < LENGTH; at++) {
        const bool is_small = at >= SPAN && at != TOP;
        float key[WIDTH] = {(float)log(is_small ? small : at == TOP ? top : 1)}, value[WIDTH] = {0};
        value[is_small] = 1;
        kernels->remember(&head, at, key, value);
    }
    kernels->attend(&head, &(loopcd_query){query, output, LENGTH}, 1);
    for (size_t i = 0; i < LOOPCD_COUNT(pages); i++)
        free(pages[i]);
    return output[1];
}

static void small_weights_beside_a_large_one_still_count(void) {
    const loopcd_kernels *kernels;
    EACH_TABLE (kernels)
        for (int i = 0; i < 22; i++)
            for (int j = 0; j < 18; j++) {
                const double top = 2 * pow(1.4, i), small = top / 100 / pow(1.3, j);
                const double wanted = 255 * small / (256 + top + 255 * small);
                const double found = share_of_the_small(kernels, top, small);
                CHECKF(fabs(found - wanted) < 0.015, "%s, %g beside %g: %g for %g", kernels->name,
                       small, top, found, wanted);
            }
}

static void silu_holds_to_the_ends_of_its_range(void) {
    const float gates[] = {-1e30f, -100, -87, -20, -1, -1e-20f, 0, 0.3f, 5, 87, 100, 1e30f};
    const loopcd_kernels *kernels;
    EACH_TABLE (kernels)
        for (size_t i = 0; i < LOOPCD_COUNT(gates); i++) {
            float x = 1;
            kernels->floats->activate(&x, &gates[i], 1);
            const double expected = gates[i] / (1 + exp(-(double)gates[i]));
            CHECKF(fabs(x - expected) <= 4e-7 * fabs(expected) + 1e-37 * fabs((double)gates[i]),
                   "%s: silu(%g) is %g", kernels->name, gates[i], x);
        }
}

static void half_floats_widen_exactly(void) {
    const uint16_t halves[] = {0x0000, 0x8001, 0x03ff, 0x0400, 0x3c00, 0xfbff, 0x7c00, 0x7e00};
    const float expected[] = {0, -0x1p-24f, 0x3ffp-24f, 0x1p-14f, 1, -65504, INFINITY};
    const loopcd_kernels *kernels;
    EACH_TABLE (kernels) {
        float out[LOOPCD_COUNT(halves)];
        kernels->floats->widen(out, (const uint8_t *)halves, LOOPCD_F16, LOOPCD_COUNT(halves));
        for (size_t i = 0; i < LOOPCD_COUNT(expected); i++)
            CHECK(out[i] == expected[i]);
        CHECK(isnan(out[LOOPCD_COUNT(expected)]));
    }
}

int main(void) {
    loopcd_ask_for_amx();
    fill(weights, LOOPCD_COUNT(weights), WEIGHTS_SEED);
    for (size_t r = 0; r < MOST_ROWS; r++)
        fill(inputs[r], MOST_IN, r + 2);
    RUN(products_are_right_whatever_rows_share_them);
    RUN(every_isa_multiplies_as_the_portable_one);
    RUN(every_isa_quantises_to_the_same_bytes);
    RUN(every_isa_and_stored_type_quantises_to_the_same_bytes);
    RUN(int4_is_within_2_percent_of_the_least_error);
    RUN(int8_is_within_5_percent_of_the_least_error_at_any_scale);
    RUN(the_largest_sums_of_a_rotation_do_not_overflow);
    RUN(zeros_stay_zero_and_weights_too_large_are_refused);
    RUN(attention_is_right_whatever_queries_share_it);
    RUN(every_isa_attends_as_the_portable_one);
    RUN(a_value_of_any_size_reaches_only_those_who_see_it);
    RUN(small_weights_beside_a_large_one_still_count);
    RUN(silu_holds_to_the_ends_of_its_range);
    RUN(half_floats_widen_exactly);
    return check_finish();
}
