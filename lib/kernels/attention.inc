/* Attention over a paged cache. The softmax runs over spans fixed by absolute position, and the
 * integer sums inside a span have no order, so a query's bits do not depend on the others.
 *
 * Scores are powers of two. Those of an int8 cache include the value's scale, so that the largest
 * of a span gives the scale for rounding its weights. */

#define SPAN 256
#define SPAN_PAGES (SPAN / LOOPCD_LANES)
#define PAGES_AHEAD 4 /* how far prefetches lead */

/* Attention weights meet int8 values as two signed bytes, high * DIGIT + low. One byte would lose
 * the many small weights that lie beside a large one. But it does for a span whose largest weight
 * is under FAINT of the sum of those before it. */
#define DIGIT 252
#define FAINT 0.125f

/* One digit of one query's weights: sums = kept sums + share (digits . values) */
typedef struct {
    float *sums;
    float kept, share;
    float excess; /* with split inputs */
} digit_row;

typedef struct {
    const loopcd_head *head;
    size_t width; /* padded */
    size_t n_queries;
    const loopcd_query *queries;

    /* The span: its pages, and how many of its positions each query sees. */
    size_t n_pages, seen[LOOPCD_MAX_QUERIES];
    const uint8_t *pages[SPAN_PAGES + PAGES_AHEAD];
    _Alignas(64) float scores[LOOPCD_MAX_QUERIES][SPAN + LOOPCD_LANES];
    _Alignas(64) float unscales[SPAN]; /* what takes a value's scale out of its weight */

    /* The running softmax, with a lane for each query. When a span is added to a query's sums,
     * `kept` multiplies them and `share` the span. */
    _Alignas(64) float largest[LOOPCD_LANES], span_largest[LOOPCD_LANES];
    _Alignas(64) float kept[LOOPCD_LANES], share[LOOPCD_LANES];
    vf totals[LOOPCD_MAX_QUERIES];
    _Alignas(64) float sums[LOOPCD_MAX_QUERIES][LOOPCD_MAX_HEAD];

    /* With an int8 cache. `masses` are the sums of the rounded weights. */
    float masses[LOOPCD_MAX_QUERIES];
    _Alignas(64) int8_t
        query_bytes[LOOPCD_MAX_QUERIES][LOOPCD_MAX_HEAD * INPUT_BYTES(SPLIT_INPUTS)];
    _Alignas(64) int8_t digits[2 * LOOPCD_MAX_QUERIES][SPAN * INPUT_BYTES(SPLIT_INPUTS)];
    digit_row rows[2 * LOOPCD_MAX_QUERIES];
    size_t n_rows;
    loopcd_block_scale query_scales[LOOPCD_MAX_QUERIES];
} attention;

LOOPCD_INLINE void score_tile(size_t n_rows, attention *a, size_t query) {
    const size_t width = a->width;
    for (size_t page = 0; page < a->n_pages; page += TILE_PANELS) {
        tile_sums sums;
        EACH_ROW (r)
            EACH_PANEL (p)
                sums.at[r][p] = vi_bias(a->query_scales[query + r].bias);
        const uint8_t *const *pages = a->pages + page;
        size_t at = 0;
        do {
            vw keys[TILE_PANELS];
            EACH_PANEL (p) {
                LOOPCD_PREFETCH(pages[p + PAGES_AHEAD] + at * LOOPCD_LANES);
                keys[p] = vw_load(pages[p] + at * LOOPCD_LANES);
            }
            tile_step(n_rows, &sums, keys, a->query_bytes[query] + at * INPUT_BYTES(SPLIT_INPUTS),
                      sizeof *a->query_bytes, SPLIT_INPUTS);
            at += 4;
        } while (at < width);
        EACH_PANEL (p) {
            LOOPCD_PREFETCH(pages[p + PAGES_AHEAD] + key_scales_at(width));
            LOOPCD_PREFETCH(pages[p + PAGES_AHEAD] + value_scales_at(width));
            const vf value_scales = vf_load(pages[p] + value_scales_at(width));
            const vf key_scales = vf_load(pages[p] + key_scales_at(width));
            EACH_ROW (r) {
                const vf scales = vf_mul(key_scales, vf_set(a->query_scales[query + r].scale));
                vf_store(a->scores[query + r] + (page + p) * LOOPCD_LANES,
                         vf_fma(vf_from_int(sums.at[r][p]), scales, value_scales));
            }
        }
    }
}

LOOPCD_KERNEL void score_int8(attention *a) {
    for (size_t query = 0; query < a->n_queries; query += TILE_ROWS)
        WITH_CONSTANT_ROWS(loopcd_min(TILE_ROWS, a->n_queries - query), TILE_ROWS, score_tile, a,
                           query);
}

LOOPCD_KERNEL void score_exact(attention *a) {
    const vf scale = vf_set(LOOPCD_LOG2_E / sqrtf((float)a->head->width));
    for (size_t page = 0; page < a->n_pages; page += TILE_PANELS)
        for (size_t query = 0; query < a->n_queries; query++) {
            const float *q = a->queries[query].query;
            vf sums[TILE_PANELS];
            EACH_PANEL (p)
                sums[p] = vf_set(0);
            for (size_t i = 0; i < a->head->width; i++)
                EACH_PANEL (p) {
                    const vf keys = vf_load((const float *)a->pages[page + p] + i * LOOPCD_LANES);
                    sums[p] = vf_fma(vf_set(q[i]), keys, sums[p]);
                }
            EACH_PANEL (p)
                vf_store(a->scores[query] + (page + p) * LOOPCD_LANES, vf_mul(sums[p], scale));
        }
}

/* Hides what each query does not see, and finds how its span and its sums weigh against each other.
 * The queries go through each step together, so that their waits overlap. */
LOOPCD_KERNEL void weigh_span(attention *a) {
    const size_t size = a->n_pages * LOOPCD_LANES;
    for (size_t query = 0; query < a->n_queries; query++)
        for (size_t at = a->seen[query]; at < size; at += LOOPCD_LANES)
            vf_store(a->scores[query] + at, vf_set(-INFINITY));
    for (size_t query = 0; query < a->n_queries; query++) {
        vf largest = vf_set(-FLT_MAX);
        EACH_VECTOR (at, size)
            largest = vf_max(largest, vf_load(a->scores[query] + at));
        a->span_largest[query] = vf_largest(largest);
    }
    const vf before = vf_load(a->largest), span = vf_load(a->span_largest);
    const vf largest = vf_max(before, span);
    vf_store(a->largest, largest);
    vf_store(a->kept, vf_exp2(vf_sub(before, largest)));
    vf_store(a->share, vf_exp2(vf_sub(span, largest)));
}

LOOPCD_INLINE vf add_span(const attention *a, size_t query, vf sum, vf span) {
    return vf_fma(sum, vf_set(a->kept[query]), vf_mul(span, vf_set(a->share[query])));
}

/* Turns scores into weights, the span's largest into `top`. */
LOOPCD_INLINE void soften(attention *a, size_t query, float top) {
    const vf largest = vf_set(a->span_largest[query]);
    float *scores = a->scores[query];
    const size_t size = a->n_pages * LOOPCD_LANES;
    EACH_VECTOR (at, size)
        vf_store(scores + at, vf_mul(vf_exp2(vf_sub(vf_load(scores + at), largest)), vf_set(top)));
}

/* Returns where the row's digits go. */
LOOPCD_INLINE int8_t *add_digit_row(attention *a, size_t query, float kept, float share) {
    a->rows[a->n_rows] = (digit_row){a->sums[query], kept, share, 0};
    return a->digits[a->n_rows++];
}

/* These two round a query's weights, the largest to 127. They add the true weights to `total`, and
 * return the sum of the rounded ones. */
LOOPCD_INLINE float round_to_two_digits(attention *a, size_t query, size_t size, vf *total) {
    int8_t *highs = add_digit_row(a, query, a->kept[query], a->share[query]);
    int8_t *lows = add_digit_row(a, query, 1, a->share[query] * (1.0f / DIGIT));
    vi mass = vi_set(0), low_mass = vi_set(0);
    vf excess = vf_set(0);
    soften(a, query, 127);
    EACH_VECTOR (at, size) {
        const vf weights = vf_load(a->scores[query] + at);
        const vi high = vi_round(weights);
        const vi low = vi_round(vf_mul(vf_sub(weights, vf_from_int(high)), vf_set(DIGIT)));
        vi_store_bytes(highs, at, high, SPLIT_INPUTS);
        vi_store_bytes(lows, at, low, SPLIT_INPUTS);
        *total = vf_fma(weights, vf_load(a->unscales + at), *total);
        mass = vi_add(mass, high);
        low_mass = vi_add(low_mass, low);
        excess = add_to_excess(excess, low, SPLIT_INPUTS);
    }
    if (SPLIT_INPUTS) /* only low digits are ever negative */
        a->rows[a->n_rows - 1].excess = vf_sum(excess);
    return vf_sum(vf_fma(vf_from_int(low_mass), vf_set(1.0f / DIGIT), vf_from_int(mass)));
}

/* Each position rounds at a threshold of its own, so that many weights below a half are not all
 * lost. The widest leaves the largest weight at 127. */
static const float dither[LOOPCD_LANES] = {-7.5f, 0.5f, -3.5f, 4.5f, -5.5f, 2.5f, -1.5f, 6.5f,
                                           -6.5f, 1.5f, -2.5f, 5.5f, -4.5f, 3.5f, -0.5f, 7.5f};
#define DITHER_STEP (1.0f / 17)

LOOPCD_INLINE float round_to_one_digit(attention *a, size_t query, size_t size, vf *total) {
    int8_t *digits = add_digit_row(a, query, a->kept[query], a->share[query]);
    const vf largest = vf_set(a->span_largest[query]);
    vi mass = vi_set(0);
    EACH_VECTOR (at, size) {
        const vf weights = vf_rough_exp2(vf_sub(vf_load(a->scores[query] + at), largest), 127);
        const vi digit = vi_round(vf_fma(vf_load(dither), vf_set(DITHER_STEP), weights));
        vi_store_bytes(digits, at, digit, SPLIT_INPUTS);
        *total = vf_fma(weights, vf_load(a->unscales + at), *total);
        mass = vi_add(mass, digit);
    }
    return vf_sum(vf_from_int(mass));
}

/* Only the span's first `n_written` positions hold a value. */
LOOPCD_KERNEL void round_weights(attention *a, size_t n_written) {
    EACH_VECTOR (at, n_written) {
        const vf scales = vf_load(a->pages[at / LOOPCD_LANES] + value_scales_at(a->width));
        vf_store(a->unscales + at, vf_exp2(vf_sub(vf_set(0), scales)));
    }
    for (size_t at = n_written; at % LOOPCD_LANES; at++)
        a->unscales[at] = 0;
    a->n_rows = 0;
    for (size_t query = 0; query < a->n_queries; query++) {
        if (a->seen[query] == 0)
            continue;
        const float before = a->masses[query] * a->kept[query], share = a->share[query];
        vf total = vf_set(0);
        const float mass = 127 * share < FAINT * before
                               ? round_to_one_digit(a, query, n_written, &total)
                               : round_to_two_digits(a, query, n_written, &total);
        a->masses[query] = before + share * mass;
        a->totals[query] = add_span(a, query, a->totals[query], total);
    }
}

/* Tiles come in few heights, so the last row may be a spare. */
LOOPCD_INLINE void mix_tile(size_t n_rows, attention *a, size_t row, size_t channel) {
    tile_sums sums;
    size_t offsets[TILE_PANELS]; /* panels past the head repeat its last, and go unread */
    EACH_PANEL (p) {
        const size_t first = loopcd_min(channel + p * LOOPCD_LANES, a->width - LOOPCD_LANES);
        offsets[p] = values_at(a->width) + first * LOOPCD_LANES;
        EACH_ROW (r)
            sums.at[r][p] = vi_set(0);
    }
    size_t at = 0;
    do {
        const uint8_t *const *pages = a->pages + at / LOOPCD_LANES;
        const size_t four = at % LOOPCD_LANES * LOOPCD_LANES;
        vw values[TILE_PANELS];
        EACH_PANEL (p) {
            LOOPCD_PREFETCH(pages[PAGES_AHEAD] + four + offsets[p]);
            values[p] = vw_load(pages[0] + four + offsets[p]);
        }
        tile_step(n_rows, &sums, values, a->digits[row] + at * INPUT_BYTES(SPLIT_INPUTS),
                  sizeof *a->digits, SPLIT_INPUTS);
        at += 4;
    } while (at < a->n_pages * LOOPCD_LANES);
    EACH_ROW (r) {
        if (r + 1 == n_rows && row + r == a->n_rows)
            break;
        const digit_row to = a->rows[row + r];
        EACH_PANEL (p) {
            float *sum = to.sums + channel + p * LOOPCD_LANES;
            const vf dot = vf_sub(vf_from_int(sums.at[r][p]), vf_set(SPLIT_INPUTS ? to.excess : 0));
            const vf span = vf_mul(dot, vf_set(to.share));
            vf_store(sum, vf_fma(vf_load(sum), vf_set(to.kept), span));
        }
    }
}

LOOPCD_KERNEL void mix_int8(attention *a) {
    for (size_t channel = 0; channel < a->width; channel += TILE_PANELS * LOOPCD_LANES)
        for (size_t row = 0; row < a->n_rows; row += TILE_ROWS) {
            const size_t left = a->n_rows - row;
            if (left <= 2 || TILE_ROWS == 2)
                mix_tile(2, a, row, channel);
            else if (left <= 4 || TILE_ROWS <= 4)
                mix_tile(TILE_ROWS < 4 ? TILE_ROWS : 4, a, row, channel);
            else
                mix_tile(TILE_ROWS, a, row, channel);
        }
}

LOOPCD_KERNEL void weigh_exact(attention *a) {
    for (size_t query = 0; query < a->n_queries; query++) {
        vf total = vf_set(0);
        soften(a, query, 1);
        EACH_VECTOR (at, a->seen[query])
            total = vf_add(total, vf_load(a->scores[query] + at));
        a->totals[query] = add_span(a, query, a->totals[query], total);
    }
}

LOOPCD_KERNEL void mix_exact(attention *a) {
    const size_t width = a->width;
    for (size_t channel = 0; channel < width; channel += TILE_PANELS * LOOPCD_LANES)
        for (size_t query = 0; query < a->n_queries; query++) {
            vf sums[TILE_PANELS];
            size_t firsts[TILE_PANELS]; /* vectors past the head repeat its last, and go unread */
            EACH_PANEL (p) {
                firsts[p] = loopcd_min(channel + p * LOOPCD_LANES, width - LOOPCD_LANES);
                sums[p] = vf_set(0);
            }
            for (size_t at = 0; at < a->seen[query]; at++) {
                const float *values = (const float *)a->pages[at / LOOPCD_LANES] +
                                      (LOOPCD_LANES + at % LOOPCD_LANES) * width;
                EACH_PANEL (p)
                    sums[p] =
                        vf_fma(vf_set(a->scores[query][at]), vf_load(values + firsts[p]), sums[p]);
            }
            EACH_PANEL (p) {
                float *sum = a->sums[query] + channel + p * LOOPCD_LANES;
                vf_store(sum, add_span(a, query, vf_load(sum), sums[p]));
            }
        }
}

/* A head's rotation and rounding are one long chain of waits. So here too the queries go through
 * each step together. */
LOOPCD_KERNEL void round_queries(attention *a) {
    const float unit = LOOPCD_LOG2_E / sqrtf((float)a->head->width);
    float peaks[LOOPCD_MAX_QUERIES];
    for (size_t i = 0; i < a->n_queries; i++)
        peaks[i] = rotate(a->sums[i], a->queries[i].query, a->head->width, 0, a->width);
    for (size_t i = 0; i < a->n_queries; i++) {
        a->query_scales[i] =
            round_to_int8(a->query_bytes[i], a->sums[i], a->width, peaks[i], SPLIT_INPUTS);
        a->query_scales[i].scale *= unit;
    }
}

/* Returns the most positions that a query sees. */
LOOPCD_KERNEL size_t start_queries(attention *a) {
    size_t length = 0;
    if (!a->head->exact)
        round_queries(a);
    vf_store(a->largest, vf_set(-FLT_MAX));
    vf_store(a->span_largest, vf_set(-FLT_MAX));
    for (size_t i = 0; i < a->n_queries; i++) {
        length = loopcd_max(length, a->queries[i].length);
        a->totals[i] = vf_set(0);
        a->masses[i] = 0;
        EACH_VECTOR (at, loopcd_round_up(a->width, LOOPCD_STRIP))
            vf_store(a->sums[i] + at, vf_set(0));
    }
    return length;
}

LOOPCD_KERNEL void finish_queries(attention *a) {
    float inverses[LOOPCD_MAX_QUERIES];
    for (size_t i = 0; i < a->n_queries; i++)
        inverses[i] = 1 / vf_sum(a->totals[i]);
    for (size_t i = 0; i < a->n_queries; i++) {
        const vf offset = vf_set(OFFSET_WEIGHTS && !SPLIT_INPUTS ? 128 * a->masses[i] : 0);
        EACH_VECTOR (at, a->width)
            vf_store(a->sums[i] + at,
                     vf_mul(vf_sub(vf_load(a->sums[i] + at), offset), vf_set(inverses[i])));
    }
    if (!a->head->exact)
        rotate_back(a->sums, a->n_queries, a->width);
    for (size_t i = 0; i < a->n_queries; i++)
        memcpy(a->queries[i].output, a->sums[i], a->head->width * sizeof(float));
}

LOOPCD_KERNEL void attend(const loopcd_head *head, const loopcd_query *queries, size_t n_queries) {
    attention a;
    a.head = head;
    a.width = loopcd_padded(head->width);
    a.queries = queries;
    a.n_queries = n_queries;
    const size_t length = start_queries(&a);
    for (size_t first = 0; first < length; first += SPAN) {
        const size_t last_page = (length - 1) / LOOPCD_LANES, first_page = first / LOOPCD_LANES;
        a.n_pages = loopcd_min(SPAN_PAGES, last_page + 1 - first_page);
        for (size_t i = 0; i < loopcd_round_up(a.n_pages, TILE_PANELS) + PAGES_AHEAD; i++)
            a.pages[i] = loopcd_head_page(head, loopcd_min(first_page + i, last_page));
        for (size_t i = 0; i < n_queries; i++)
            a.seen[i] = loopcd_min(SPAN, loopcd_max(queries[i].length, first) - first);
        if (head->exact) {
            score_exact(&a);
            weigh_span(&a);
            weigh_exact(&a);
            mix_exact(&a);
        } else {
            score_int8(&a);
            weigh_span(&a);
            round_weights(&a, loopcd_min(SPAN, length - first));
            mix_int8(&a);
        }
    }
    finish_queries(&a);
}
