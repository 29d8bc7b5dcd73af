/* Rotating a block's columns. Every weight of a model passes through this, so it works on pairs of
 * 16-bit integers: vector 2i holds columns 4i and 4i + 2, and vector 2i + 1 the two after those.
 * Lanes never meet, so it takes one part of each vector at a time.
 *
 * A sum of n values is at most the root of n times their norm. So the numbers shrink after the
 * sums of 16 and of GROUP, and none can overflow.
 *
 * An ISA gives, for each half: pairs_add, _sub, _max and _min; pairs_mul, which is a b / 2^15 with
 * ties rounded up; and pairs_levels, the signed int4 level with that number. pairs_of takes the low
 * 16 bits of two floats, and pairs_dot adds both halves' products to a lane. part_join is
 * a + b 2^bits, over whole lanes. */

#define GROUP 128
#define FIRST_NORM 8000.0f       /* the most for sums of 16 */
#define WIDEST_DEVIATION 2828.0f /* of the sums of GROUP */

/* How each output's weights become integers. A gain is a fraction of 2^15, and odd, since ties in
 * rounding all go one way. */
typedef struct {
    fpart factor; /* a power of two, so that products by it are exact */
    ipart first_gain, second_gain;
    fpart unit; /* what a rotated 1 stands for */
} fixed_point;

LOOPCD_INLINE ipart pairs_set(int16_t x) {
    return part_set_int((int32_t)((uint32_t)(uint16_t)x * 0x10001));
}

LOOPCD_INLINE ipart pairs_of_both(ipart positive) {
    return part_join(positive, positive, 16);
}

/* The power of two at or below `x`, or a hair above. */
LOOPCD_INLINE fpart power_below(fpart x) {
    float bits[PART_LANES];
    part_store(bits, x);
    const fpart exponent = part_mul(part_from_int(part_load_int(bits)), part_set(0x1p-23f));
    return part_pow2(part_round(part_sub(exponent, part_set(127.5f))));
}

/* `energy` is the sum of squares. The rotated numbers get `deviation`, which may be up to 1,414, or
 * if that is 0, the widest that is safe. */
LOOPCD_INLINE fixed_point choose_fixed_point(fpart energy, size_t size, float deviation) {
    const int16_t second = size == 4 * GROUP ? 16383 : size == 2 * GROUP ? 23169 : INT16_MAX;
    const float shrink = size > GROUP ? (float)second / 32768 : 1;
    const float norm = deviation > 0 ? deviation / shrink : WIDEST_DEVIATION;
    const fpart most =
        part_div(part_set(FIRST_NORM), part_sqrt(part_max(part_set(1e-30f), energy)));
    const fpart factor = power_below(most);
    const fpart half = part_mul(part_div(most, factor), part_set(norm * (16384 / FIRST_NORM)));
    const ipart first = part_join(part_set_int(1), part_round(half), 1);
    const fpart unit = part_div(part_set(32768 / (shrink * sqrtf((float)size))),
                                part_mul(factor, part_from_int(first)));
    return (fixed_point){factor, pairs_of_both(first), pairs_set(second), unit};
}

/* The stages between 2, 4 or 8 registers of pairs. */
LOOPCD_INLINE void hadamard_pairs(size_t count, ipart *x) {
    EACH_BUTTERFLY (i, partner, count) {
        const ipart first = x[i];
        x[i] = pairs_add(first, x[partner]);
        x[partner] = pairs_sub(first, x[partner]);
    }
}

LOOPCD_INLINE fpart signed_column(const float *columns, bool bf16, const float *signs, size_t i) {
    const fpart column = bf16 ? part_unpair(part_load(columns + i / 2 * COLUMN), i % 2)
                              : part_load(columns + i * COLUMN);
    return part_mul(column, part_set(signs[i]));
}

/* Makes pairs of 16 columns, with their signs and the first four stages. Adding to 1.5 * 2^23
 * leaves the nearest integer in the low bits; an exact product does so fused or not. */
LOOPCD_INLINE void begin_rotation(float *out, const float *columns, bool bf16, const float *signs,
                                  fixed_point point) {
    const fpart magic = part_set(0x1.8p23f);
    ipart x[8];
    EACH_OF (i, 8) {
        const size_t at = i / 2 * 4 + i % 2;
        const fpart first = signed_column(columns, bf16, signs, at);
        const fpart second = signed_column(columns, bf16, signs, at + 2);
        x[i] = pairs_of(part_fma(part_add(first, second), point.factor, magic),
                        part_fma(part_sub(first, second), point.factor, magic));
    }
    hadamard_pairs(8, x);
    EACH_OF (i, 8)
        part_store_int((uint8_t *)(out + i * COLUMN), pairs_mul(x[i], point.first_gain));
}

/* The stages between `count` runs of `gap` vectors, after `gain` unless that is NULL. */
LOOPCD_INLINE void mix_pairs(size_t count, float *pairs, size_t gap, const ipart *gain,
                             next_panel *next) {
    for (size_t at = 0; at < gap; at++, pairs += COLUMN) {
        ipart x[8];
        fetch_pieces(next, 1, (gain ? 8 / count : 1) * PARTS);
        EACH_OF (i, count) {
            x[i] = part_load_int(pairs + i * gap * COLUMN);
            x[i] = gain ? pairs_mul(x[i], *gain) : x[i];
        }
        hadamard_pairs(count, x);
        EACH_OF (i, count)
            part_store_int((uint8_t *)(pairs + i * gap * COLUMN), x[i]);
    }
}

/* Replaces one part of what read_block gave by its rotation. */
LOOPCD_INLINE void rotate_columns(float *columns, loopcd_dtype type, size_t size, fixed_point point,
                                  next_panel *next) {
    for (size_t at = 0; at < size; at += 16) {
        float *out = columns + at / 2 * COLUMN;
        fetch_pieces(next, 2, PARTS);
        if (type == LOOPCD_BF16)
            begin_rotation(out, out, true, loopcd_rotation_signs + at, point);
        else
            begin_rotation(out, columns + at * COLUMN, false, loopcd_rotation_signs + at, point);
    }
    for (size_t at = 0; at + GROUP <= size; at += GROUP)
        mix_pairs(8, columns + at / 2 * COLUMN, 8, NULL, next);
    const size_t gap = size > GROUP ? GROUP / 2 : 8;
    if (size == 4 * GROUP || size == 64)
        mix_pairs(4, columns, gap, &point.second_gain, next);
    else if (size == 2 * GROUP || size == 32)
        mix_pairs(2, columns, gap, &point.second_gain, next);
}
