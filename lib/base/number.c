#include "base/number.h"

#include <float.h>
#include <math.h>

enum {
    /* A midpoint between two doubles has at most 768 significant digits, so those after it matter
     * only by being zero or not. */
    DECIMAL_DIGITS = 770,
    DECIMAL_LARGEST = 310, /* powers of ten beyond which a double is infinite, or zero */
    DECIMAL_SMALLEST = -325,
    BIGNUM_WORDS = 88 /* 10^771 and 5^(771 + 325), with room to shift */
};

typedef struct {
    uint32_t words[BIGNUM_WORDS]; /* least first; the last in use is not zero */
    size_t size;
} bignum;

static void bignum_multiply_add(bignum *n, uint32_t factor, uint32_t addend) {
    uint64_t carry = addend;
    for (size_t i = 0; i < n->size; i++) {
        carry += (uint64_t)n->words[i] * factor;
        n->words[i] = (uint32_t)carry;
        carry >>= 32;
    }
    if (carry)
        n->words[n->size++] = (uint32_t)carry;
}

static void bignum_multiply_power(bignum *n, uint32_t base, int exponent) {
    while (exponent > 0) {
        uint32_t factor = 1;
        for (; exponent > 0 && factor <= UINT32_MAX / base; exponent--)
            factor *= base;
        bignum_multiply_add(n, factor, 0);
    }
}

static int bignum_bits(const bignum *n) {
    int bits = 32 * ((int)n->size - 1);
    for (uint32_t top = n->words[n->size - 1]; top; top >>= 1)
        bits++;
    return bits;
}

static bool bignum_less(const bignum *a, const bignum *b) {
    if (a->size != b->size)
        return a->size < b->size;
    size_t i = a->size;
    while (i > 0 && a->words[i - 1] == b->words[i - 1])
        i--;
    return i > 0 && a->words[i - 1] < b->words[i - 1];
}

static void bignum_subtract(bignum *a, const bignum *b) {
    uint64_t borrow = 0;
    for (size_t i = 0; i < a->size; i++) {
        const uint64_t difference =
            (uint64_t)a->words[i] - (i < b->size ? b->words[i] : 0) - borrow;
        a->words[i] = (uint32_t)difference;
        borrow = difference >> 63;
    }
    while (a->size > 0 && a->words[a->size - 1] == 0)
        a->size--;
}

/* The double nearest to top x 10^exponent, by long division. `top` is not zero. */
static double decimal_divide(bignum *top, int exponent) {
    bignum bottom = {{1}, 1};
    bignum_multiply_power(top, 5, exponent);
    bignum_multiply_power(&bottom, 5, -exponent);

    /* Bring the quotient into [1, 2); `exponent` is now a power of two. */
    const int excess = bignum_bits(top) - bignum_bits(&bottom);
    bignum_multiply_power(top, 2, -excess);
    bignum_multiply_power(&bottom, 2, excess);
    exponent += excess;
    if (bignum_less(top, &bottom)) {
        bignum_multiply_add(top, 2, 0);
        exponent--;
    }

    const int denormal_bits = exponent - (DBL_MIN_EXP - 1) + DBL_MANT_DIG;
    const int bits = denormal_bits < DBL_MANT_DIG ? denormal_bits : DBL_MANT_DIG;
    uint64_t quotient = 0; /* with one more bit, to round by */
    for (int i = 0; i <= bits; i++) {
        const bool fits = !bignum_less(top, &bottom);
        if (fits)
            bignum_subtract(top, &bottom);
        quotient = 2 * quotient + fits;
        bignum_multiply_add(top, 2, 0);
    }
    const bool up = (quotient & 1) && (top->size > 0 || (quotient & 2));
    return ldexp((double)((quotient >> 1) + up), exponent - bits + 1);
}

/* The double nearest to digits x 10^exponent, where `digits` has `n_digits`. */
static double decimal_round(bignum *digits, int n_digits, int64_t exponent) {
    if (n_digits == 0 || exponent + n_digits < DECIMAL_SMALLEST)
        return 0;
    if (exponent + n_digits > DECIMAL_LARGEST)
        return INFINITY;
    if (digits->size > 1 || exponent < -22 || exponent > 22)
        return decimal_divide(digits, (int)exponent);
    double power = 1; /* exact, like the digits, so there is one rounding */
    for (int64_t i = exponent < 0 ? -exponent : exponent; i > 0; i--)
        power *= 10;
    return exponent < 0 ? digits->words[0] / power : digits->words[0] * power;
}

static bool decimal_is_digit(const char *at, const char *end) {
    return at < end && *at >= '0' && *at <= '9';
}

/* Passes over a sign, and says whether it was a minus. */
static bool decimal_sign(const char **at, const char *end) {
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-';
}

bool loopcd_read_real(const char *text, size_t size, double *out) {
    uint64_t whole; /* a vocabulary's ids are most of the numbers ever read */
    if (size <= DBL_DIG && loopcd_read_integer(text, size, &whole)) {
        *out = (double)whole;
        return true;
    }
    const char *at = text, *const end = text + size;
    const bool negative = decimal_sign(&at, end);

    bignum digits;
    digits.size = 0;
    int n_digits = 0;
    int64_t exponent = 0;
    bool any = false, fraction = false;
    for (; decimal_is_digit(at, end) || (at < end && *at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        any = true;
        if (n_digits < DECIMAL_DIGITS) {
            bignum_multiply_add(&digits, 10, (uint32_t)(*at - '0'));
            n_digits += digits.size > 0;
            exponent -= fraction;
        } else {
            digits.words[0] |= *at != '0';
            exponent += !fraction;
        }
    }

    if (at < end && (*at == 'e' || *at == 'E')) {
        at++;
        const bool down = decimal_sign(&at, end);
        any = any && decimal_is_digit(at, end);
        int64_t power = 0;
        for (; decimal_is_digit(at, end); at++)
            if (power < INT64_MAX / 100)
                power = 10 * power + (*at - '0');
        exponent += down ? -power : power;
    }
    if (!any || at != end)
        return false;

    const double value = decimal_round(&digits, n_digits, exponent);
    if (value > DBL_MAX)
        return false;
    *out = negative ? -value : value;
    return true;
}

bool loopcd_read_integer(const char *text, size_t size, uint64_t *out) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) {
        const unsigned digit = (unsigned)(text[i] - '0');
        if (digit > 9 || value > (UINT64_MAX - digit) / 10)
            return false;
        value = 10 * value + digit;
    }
    if (size > 0)
        *out = value;
    return size > 0;
}
