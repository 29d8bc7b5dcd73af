/* The contrast, against plain arithmetic in double precision. */
#include "check.h"
#include "contrast/guide.h"
#include "contrast/softmax.h"
#include "kernels/kernels.h"
#include "random.h"

#include <math.h>
#include <string.h>

enum { MOST = 151936 };
static const size_t sizes[] = {1, 2, 63, 64, 65, 1000, 4099, MOST};
static float z_1[MOST], z_R[MOST], out[MOST + 1], other[MOST];
static const loopcd_scans *scans; /* the widest that this CPU runs */

/* Related logits, off centre, with a few of each masked. */
static void make_logits(size_t n) {
    uint64_t state = n;
    for (size_t i = 0; i < n; i++) {
        z_R[i] = 3 * random_bell(&state) + 10;
        z_1[i] = 0.7F * z_R[i] + random_bell(&state) - 2;
        if (i > 0 && random_below(&state, 8) == 0)
            (random_below(&state, 2) ? z_1 : z_R)[i] = -INFINITY;
    }
}

static bool same_floats(const void *a, const void *b, size_t n) {
    return memcmp(a, b, n * sizeof(float)) == 0;
}

static bool near(float found, double expected, double tolerance) {
    return found == expected || fabs(found - expected) <= tolerance;
}

static size_t best_of(const float *logits, size_t n, size_t except) {
    size_t best = except == 0 ? 1 : 0;
    for (size_t i = 0; i < n; i++)
        best = i != except && logits[i] > logits[best] ? i : best;
    return best;
}

static double log_sum_exp(const float *logits, size_t n) {
    const double peak = logits[best_of(logits, n, n)];
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += exp(logits[i] - peak);
    return peak + log(sum);
}

static bool masked(size_t i) {
    return isinf(z_1[i]) || isinf(z_R[i]);
}

static void check_combine(size_t n, float omega, float alpha) {
    const double peak = z_R[best_of(z_R, n, n)];
    out[n] = 42;
    REQUIRE(loopcd_combine(out, z_1, z_R, n, omega, alpha) == LOOPCD_OK && out[n] == 42);
    for (size_t i = 0; i < n; i++) {
        const bool dropped = masked(i) || exp(z_R[i] - peak) < alpha;
        const double expected = dropped ? -INFINITY : z_R[i] + omega * ((double)z_R[i] - z_1[i]);
        CHECKF(near(out[i], expected, 1e-5), "%zu of %zu: %g, not %g", i, n, out[i], expected);
    }
    memcpy(other, z_R, n * sizeof(float));
    CHECK(!loopcd_combine(other, z_1, other, n, omega, alpha) && same_floats(other, out, n));
    memcpy(other, z_1, n * sizeof(float));
    CHECK(!loopcd_combine(other, other, z_R, n, omega, alpha) && same_floats(other, out, n));
}

static void combine_follows_its_equation(void) {
    for (size_t s = 0; s < LOOPCD_COUNT(sizes); s++) {
        make_logits(sizes[s]);
        check_combine(sizes[s], 0.5F, 0);
        check_combine(sizes[s], -1, 0.01F);
        check_combine(sizes[s], 2, 1);
    }
}

static void omega_zero_changes_no_bit(void) {
    const size_t n = 1000;
    make_logits(n);
    z_R[3] = -0.0F;
    z_R[4] = 1e-42F;
    z_1[5] = NAN;
    CHECK(!loopcd_combine(out, z_1, z_R, n, 0, 0) && same_floats(out, z_R, n));
    for (int form = 0; form < 4; form++) {
        const loopcd_rule rule = {.adaptive = form & 1, .orthogonal = form & 2};
        CHECK(!loopcd_apply_rule(scans, &rule, other, NULL, z_R, n) && same_floats(other, z_R, n));
    }
}

static void bad_input_is_refused(void) {
    static const float poisons[] = {NAN, INFINITY};
    const size_t n = 130;
    float parallel = 0;
    for (size_t trial = 0; trial < 4 * n; trial++) {
        const bool in_final = trial & 1;
        make_logits(n);
        (in_final ? z_R : z_1)[trial / 4] = poisons[trial >> 1 & 1];
        CHECK(loopcd_combine(out, z_1, z_R, n, 0.5F, 0.5F) == LOOPCD_NOT_FINITE);
        CHECK(loopcd_split(out, &parallel, z_1, z_R, n) == LOOPCD_NOT_FINITE);
        CHECK((loopcd_combine(out, z_1, z_R, n, 0, 0) == LOOPCD_NOT_FINITE) == in_final);
        CHECK(!isnan(loopcd_adaptive_omega(z_R, n, 1)) == !in_final);
        CHECK(!isfinite(loopcd_log_sum_exp(scans, z_R, n)) == in_final);
    }
    const float none[] = {-INFINITY, -INFINITY}, huge[] = {3e38F, 0}, zeros[] = {0, 0};
    CHECK(isnan(loopcd_adaptive_omega(none, 2, 1)) && isnan(loopcd_adaptive_omega(NULL, 2, 1)));
    CHECK(isnan(loopcd_log_sum_exp(scans, none, 2)));
    CHECK(!loopcd_combine(out, none, none, 2, 1, 0.5F) && same_floats(out, none, 2));
    CHECK(loopcd_combine(out, zeros, huge, 2, 1, 0) == LOOPCD_NOT_FINITE);
    CHECK(loopcd_combine(out, zeros, zeros, 2, NAN, 0) == LOOPCD_NOT_FINITE);
    CHECK(loopcd_combine(out, NULL, zeros, 2, 1, 0) == LOOPCD_BAD_ARGUMENT);
    CHECK(loopcd_combine(out, zeros, zeros, 2, 1, 1.5F) == LOOPCD_BAD_ARGUMENT);
    CHECK(loopcd_combine(out, zeros, zeros, 2, 1, NAN) == LOOPCD_BAD_ARGUMENT);
    CHECK(loopcd_split(out, &parallel, NULL, zeros, 2) == LOOPCD_BAD_ARGUMENT);
}

/* The tokens are "12", "15" and "banana". */
static size_t worked_choice(float omega, float alpha) {
    static const float final[] = {2.3F, 1.9F, -0.6F}, early[] = {2.5F, 0.8F, -4.2F};
    CHECK(loopcd_combine(out, early, final, 3, omega, alpha) == LOOPCD_OK);
    return best_of(out, 3, 3);
}

static void worked_example(void) {
    CHECK(worked_choice(0, 0) == 0 && worked_choice(0.30F, 0) == 0);
    CHECK(worked_choice(0.31F, 0) == 1 && worked_choice(0.99F, 0) == 1);
    CHECK(worked_choice(1.01F, 0) == 2 && worked_choice(1.01F, 0.05F) == 2);
    CHECK(worked_choice(1.01F, 0.06F) == 1 && out[2] == -INFINITY);
}

static void adaptive_strength_follows_the_margin(void) {
    for (size_t s = 0; s < LOOPCD_COUNT(sizes); s++) {
        const size_t n = sizes[s];
        make_logits(n);
        z_R[0] += 14;
        const size_t first = best_of(z_R, n, n);
        const double total = log_sum_exp(z_R, n);
        const double second = n > 1 ? exp(z_R[best_of(z_R, n, first)] - total) : 0;
        const float omega = loopcd_adaptive_omega(z_R, n, 1.5F);
        CHECK(near(omega, 1.5 * (1 - (exp(z_R[first] - total) - second)), 1e-6));
        CHECK(near(loopcd_log_sum_exp(scans, z_R, n), total, 2e-6));

        const loopcd_rule rule = {.omega = 1.5F, .alpha = 1e-6F, .adaptive = true};
        CHECK(!loopcd_apply_rule(scans, &rule, out, z_1, z_R, n));
        CHECK(!loopcd_combine(other, z_1, z_R, n, omega, rule.alpha) && same_floats(out, other, n));
    }
    CHECK(loopcd_adaptive_omega((const float[]){1, 5, 5}, 3, 0.5F) == 0.5F);
}

static void a_long_faint_tail_is_counted(void) {
    for (size_t i = 0; i < MOST; i++)
        z_R[i] = i == 0 ? 0 : -17;
    CHECK(near(loopcd_log_sum_exp(scans, z_R, MOST), log1p((MOST - 1) * exp(-17)), 1e-7));
}

static void split_is_a_projection(void) {
    for (size_t s = 2; s < LOOPCD_COUNT(sizes); s++) {
        const size_t n = sizes[s];
        make_logits(n);
        double count = 0, mean_c = 0, mean_d = 0, cc = 0, cd = 0;
        for (size_t i = 0; i < n; i++) {
            if (masked(i))
                continue;
            count++;
            mean_c += (z_R[i] - mean_c) / count;
            mean_d += ((double)z_R[i] - z_1[i] - mean_d) / count;
        }
        for (size_t i = 0; i < n; i++) {
            cc += masked(i) ? 0 : (z_R[i] - mean_c) * (z_R[i] - mean_c);
            cd += masked(i) ? 0 : (z_R[i] - mean_c) * ((double)z_R[i] - z_1[i] - mean_d);
        }
        float parallel = 0;
        const loopcd_rule rule = {.omega = 0.75F, .orthogonal = true};
        REQUIRE(!loopcd_apply_rule(scans, &rule, other, z_1, z_R, n));
        memcpy(out, z_1, n * sizeof(float));
        REQUIRE(!loopcd_split(out, &parallel, out, z_R, n));
        CHECK(near(parallel, cd / cc, 1e-6));
        for (size_t i = 0; i < n; i++) {
            const double rest = (double)z_R[i] - z_1[i] - mean_d - cd / cc * (z_R[i] - mean_c);
            CHECK(near(out[i], masked(i) ? 0 : rest, 1e-5));
            CHECK(near(other[i], masked(i) ? -INFINITY : z_R[i] + 0.75 * rest, 1e-5));
        }
    }
    float parallel = 1;
    CHECK(!loopcd_split(out, &parallel, (const float[]){1, 3}, (const float[]){7.1F, 7.1F}, 2));
    CHECK(parallel == 0 && near(out[0], 1, 1e-6) && near(out[1], -1, 1e-6));
}

static void top_is_ordered_and_stable(void) {
    loopcd_candidate top[20];
    for (size_t s = 0; s < LOOPCD_COUNT(sizes); s++) {
        const size_t n = sizes[s];
        make_logits(n);
        for (size_t i = 0; i < n; i++)
            z_R[i] = floorf(z_R[i]); /* for ties */
        const size_t count = loopcd_top(scans, z_R, n, top, LOOPCD_COUNT(top));
        for (size_t i = 0; i < count; i++) {
            const size_t best = best_of(z_R, n, n);
            CHECK((size_t)top[i].token == best && top[i].score == z_R[best] && !isinf(z_R[best]));
            z_R[best] = -INFINITY;
        }
        CHECK(count == LOOPCD_COUNT(top) || isinf(z_R[best_of(z_R, n, n)]));
    }
}

static void every_register_width_gives_the_same_bits(void) {
    const loopcd_scans *plain = loopcd_scans_for(0);
    const loopcd_rule rule = {.omega = 0.7F, .alpha = 1e-4F, .adaptive = true};
    const loopcd_kernels *kernels;
    for (size_t i = 0; (kernels = loopcd_kernels_at(i)); i++)
        for (size_t s = 0; s < LOOPCD_COUNT(sizes); s++) {
            const loopcd_scans *wide = loopcd_scans_for(kernels->register_bits);
            const size_t n = sizes[s];
            make_logits(n);
            REQUIRE(!loopcd_apply_rule(plain, &rule, out, z_1, z_R, n));
            REQUIRE(!loopcd_apply_rule(wide, &rule, other, z_1, z_R, n));
            CHECK(same_floats(out, other, n));
            CHECK(loopcd_log_sum_exp(plain, z_R, n) == loopcd_log_sum_exp(wide, z_R, n));
        }
}

int main(void) {
    scans = loopcd_scans_for(loopcd_kernels_at(0)->register_bits);
    RUN(combine_follows_its_equation);
    RUN(omega_zero_changes_no_bit);
    RUN(bad_input_is_refused);
    RUN(worked_example);
    RUN(adaptive_strength_follows_the_margin);
    RUN(a_long_faint_tail_is_counted);
    RUN(split_is_a_projection);
    RUN(top_is_ordered_and_stable);
    RUN(every_register_width_gives_the_same_bits);
    return check_finish();
}
