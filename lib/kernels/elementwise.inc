/* Kernels that sweep a row of floats. */

/* Runs the statements for each vector of `n` values, which starts `at` and has `left` of them. The
 * whole ones get a loop without the ragged end's calls, which would drive constants to memory. */
#define SWEEP(n, ...)                                                                              \
    do {                                                                                           \
        size_t at = 0;                                                                             \
        for (const size_t left = LOOPCD_LANES; at + left <= (n); at += left)                       \
            __VA_ARGS__                                                                            \
        for (const size_t left = (n)-at; at < (n); at += left)                                     \
            __VA_ARGS__                                                                            \
    } while (0)

LOOPCD_KERNEL void widen(float *out, const uint8_t *stored, loopcd_dtype type, size_t n) {
    const size_t size = loopcd_dtype_size(type);
    SWEEP(n,
          { vf_store_some(out + at, vf_load_stored_some(stored + at * size, type, left), left); });
}

LOOPCD_KERNEL void blend(float *out, float a, const float *x, float b, const float *y, size_t n) {
    SWEEP(n, {
        const vf first = vf_mul(vf_set(a), vf_load_some(x + at, left));
        vf_store_some(out + at, vf_fma(vf_set(b), vf_load_some(y + at, left), first), left);
    });
}

LOOPCD_KERNEL void multiply_add(float *out, const float *x, const float *y, const float *z,
                                size_t n) {
    SWEEP(n, {
        const vf addend = z ? vf_load_some(z + at, left) : vf_set(0);
        const vf sum = vf_fma(vf_load_some(x + at, left), vf_load_some(y + at, left), addend);
        vf_store_some(out + at, sum, left);
    });
}

LOOPCD_KERNEL float sum_of_squares(const float *x, size_t n) {
    vf sum = vf_set(0);
    SWEEP(n, {
        const vf value = vf_load_some(x + at, left);
        sum = vf_add(sum, vf_mul(value, value));
    });
    return vf_sum(sum);
}

LOOPCD_KERNEL void norm(float *out, const float *x, const float *gain, float epsilon, size_t n) {
    const float mean_square = sum_of_squares(x, n) / (float)n;
    /* An overflow must not pass for a row of zeros. */
    const vf scale = vf_set(isinf(mean_square) ? NAN : 1 / sqrtf(mean_square + epsilon));
    SWEEP(n, {
        const vf unit = vf_mul(vf_load_some(x + at, left), scale);
        vf_store_some(out + at, gain ? vf_mul(unit, vf_load_some(gain + at, left)) : unit, left);
    });
}

LOOPCD_KERNEL void activate(float *up, const float *gate, size_t n) {
    SWEEP(n, {
        vf x = vf_load_some(up + at, left);
        if (gate) {
            const vf g = vf_load_some(gate + at, left);
            x = vf_div(vf_mul(g, x), vf_add(vf_set(1), vf_exp(vf_sub(vf_set(0), g))));
        } else {
            x = vf_max(vf_set(0), x);
            x = vf_mul(vf_mul(x, x), vf_set(0.5f));
        }
        vf_store_some(up + at, x, left);
    });
}

LOOPCD_KERNEL void rope(float *x, const float *cosines, const float *sines, bool adjacent,
                        size_t n) {
    const size_t half = n / 2;
    SWEEP(adjacent ? n : half, {
        const vf cosine = vf_load_some(cosines + at, left), sine = vf_load_some(sines + at, left);
        const vf a = vf_load_some(x + at, left);
        const vf b = adjacent ? vf_swap(a, 1) : vf_load_some(x + half + at, left);
        vf_store_some(x + at, vf_fma(a, cosine, vf_mul(b, sine)), left);
        if (!adjacent)
            vf_store_some(x + half + at, vf_sub(vf_mul(b, cosine), vf_mul(a, sine)), left);
    });
}

LOOPCD_KERNEL float peak(const float *x, size_t n) {
    vf largest = vf_set(0);
    SWEEP(n, { largest = vf_peak(largest, vf_load_some(x + at, left)); });
    return vf_largest_peak(largest);
}
