/* The rotation of a block; layout.h says why. Its stages run in one order on every ISA. */

static const float butterfly_signs[4][LOOPCD_LANES] = {
    {1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1},
    {1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1},
    {1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1},
    {1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1},
};

/* The steps of the transform among `count` things, at most 8. */
#define EACH_BUTTERFLY(i, partner, count)                                                          \
    EACH_OF (stage, 3)                                                                             \
        EACH_OF (i, count)                                                                         \
            for (size_t partner = i | (size_t)1 << stage; partner != i && partner < (count);       \
                 partner = i)

LOOPCD_INLINE vf hadamard_lanes(vf x) {
    EACH_OF (stage, 4)
        x = vf_fma(x, vf_load(butterfly_signs[stage]), vf_swap(x, (size_t)1 << stage));
    return x;
}

/* The stages between 1, 2, 4 or 8 registers, which it stores `gap` apart. Returns their peaks.
 * Subtracting by a multiply-add gives the same bits, and shares the work among more of the CPU. */
LOOPCD_INLINE fpart hadamard_parts(size_t count, float *out, size_t gap, fpart *x) {
    EACH_BUTTERFLY (i, partner, count) {
        const fpart first = x[i];
        x[i] = part_add(first, x[partner]);
        x[partner] = part_fma(x[partner], part_set(-1), first);
    }
    fpart largest = part_set(0);
    EACH_OF (i, count) {
        part_store(out + i * gap, x[i]);
        largest = part_peak(largest, x[i]);
    }
    return largest;
}

LOOPCD_INLINE fpart mix_some_groups(size_t count, float *x, size_t length) {
    fpart parts[8], largest = part_set(0);
    for (size_t at = 0; at < length; at += PART_LANES) {
        EACH_OF (i, count)
            parts[i] = part_load(x + at + i * length);
        largest = part_peak(largest, hadamard_parts(count, x + at, length, parts));
    }
    return largest;
}

/* The stages between 2, 4 or 8 groups of `length` floats. It writes a register of their peaks. */
LOOPCD_KERNEL void mix_groups(size_t count, float *x, size_t length, float *peaks) {
    part_store(peaks, count == 8   ? mix_some_groups(8, x, length)
                      : count == 4 ? mix_some_groups(4, x, length)
                                   : mix_some_groups(2, x, length));
}

/* Rotates groups of `count` neighbouring vectors, and then mixes the groups. Returns the peaks. */
LOOPCD_INLINE fpart rotate_in_groups(size_t count, float *out, const float *x, size_t size) {
    const size_t group = count * LOOPCD_LANES;
    const vf scale = vf_set(1 / sqrtf((float)size));
    for (size_t first = 0; first < size; first += group) {
        fpart parts[PARTS][4], peaks = part_set(0);
        EACH_OF (k, count) {
            const size_t at = first + k * LOOPCD_LANES;
            const vf factor = vf_mul(vf_load(loopcd_rotation_signs + at), scale);
            const vf vector = hadamard_lanes(vf_mul(vf_load(x + at), factor));
            EACH_PART parts[i][k] = vector.part[i];
        }
        EACH_PART peaks = part_peak(
            peaks, hadamard_parts(count, out + first + i * PART_LANES, LOOPCD_LANES, parts[i]));
        if (size == group)
            return peaks;
    }
    float peaks[PART_LANES];
    mix_groups(size / group, out, group, peaks);
    return part_load(peaks);
}

/* Rotates the blocks from `first` to `end` of a row of `n` values, and returns their peak. `x` and
 * `out` both begin at `first`. */
LOOPCD_KERNEL float rotate(float *out, const float *x, size_t n, size_t first, size_t end) {
    if (n < end) {
        loopcd_copy_padded(out, (end - first) * sizeof *x, x, (n - first) * sizeof *x);
        x = out;
    }
    fpart largest = part_set(0);
    for (size_t size; first < end; first += size, x += size, out += size) {
        size = loopcd_block_at(first, loopcd_padded(n));
        largest =
            part_peak(largest, size == 64  ? rotate_in_groups(4, out, x, 64) /* a common head */
                               : size > 64 ? rotate_in_groups(4, out, x, size)
                                           : rotate_in_groups(1, out, x, size));
    }
    vf peaks = vf_set(0);
    peaks.part[0] = largest;
    return vf_largest_peak(peaks);
}

LOOPCD_INLINE void flip_signs(float (*heads)[LOOPCD_MAX_HEAD], size_t count, size_t first,
                              size_t size) {
    EACH_VECTOR (at, size)
        for (size_t i = 0; i < count; i++)
            vf_store(heads[i] + first + at,
                     vf_mul(vf_load(heads[i] + first + at), vf_load(loopcd_rotation_signs + at)));
}

/* The signs come before a transform that undoes itself, so the way back has them on both sides. */
LOOPCD_KERNEL void rotate_back(float (*heads)[LOOPCD_MAX_HEAD], size_t count, size_t width) {
    for (size_t first = 0, size; first < width; first += size) {
        size = loopcd_block_at(first, width);
        flip_signs(heads, count, first, size);
        for (size_t i = 0; i < count; i++)
            rotate(heads[i] + first, heads[i] + first, width, first, first + size);
        flip_signs(heads, count, first, size);
    }
}
