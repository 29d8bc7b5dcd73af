/* What each stage does before and after its layers:
 *
 *               prelude                  loop                          read-out
 *     Ouro      h = E                    h = core(norm h)              head norm h
 *     Huginn    e = A_e prelude(E)       h = core(A_h h + e)           head norm coda(norm h)
 *     Parcae    e = dt B norm prelude(E) h = core(decay h + e)         head norm coda(C h)
 *     window    h = prelude(E)           h = h + (core(h) - h) / K     head norm coda(h)
 *
 * Huginn and Parcae start h from noise. Ouro's first loop has no norm. */
#include "engine/forward.h"

#include "contrast/noise.h"

#include <math.h>

/* ---- The prelude ---- */

static float embedding_scale(const loopcd_shape *shape) {
    return shape->family->scaled_embedding ? sqrtf((float)shape->width) : 1;
}

static void embed_token(const loopcd_pass *pass, const loopcd_item *item) {
    const loopcd_network *network = pass->network;
    const loopcd_shape *shape = &network->shape;
    const loopcd_row *row = item->row;
    loopcd_pass_look_up(pass, LOOPCD_EMBEDDING, row->token, 0, shape->width, item->x);
    network->floats->blend(item->x, embedding_scale(shape), item->x, 0, item->x, shape->width);

    /* The first of a pair takes away its partner's share, and the second adds it. */
    const bool adjacent = shape->family->adjacent_rope;
    for (size_t i = 0, half = shape->head_width / 2; i < half; i++) {
        const double angle = (double)row->position * network->rope_frequencies[i];
        const size_t first = adjacent ? 2 * i : i, second = adjacent ? first + 1 : first + half;
        row->cosines[first] = row->cosines[second] = (float)cos(angle);
        row->sines[second] = (float)sin(angle);
        row->sines[first] = -row->sines[second];
    }
}

static void after_prelude(const loopcd_pass *pass, const loopcd_item *item) {
    loopcd_pass_feed(pass, item, LOOPCD_INJECT_INPUT,
                     loopcd_pass_norm(pass, LOOPCD_INJECT_NORM, item->x, item->x));
}

static void start_state(const loopcd_pass *pass, const loopcd_item *item) {
    const loopcd_network *network = pass->network;
    const size_t width = network->shape.width;
    const loopcd_row *row = item->row;
    if (!row->injected) {
        loopcd_pass_copy(pass, row->h, item->x);
        return;
    }
    if (network->step)
        network->floats->multiply_add(row->injected, item->narrow, network->step, NULL, width);
    else
        loopcd_pass_copy(pass, row->injected, item->narrow);
    const float scale = sqrtf(0.4f / (float)width) * embedding_scale(&network->shape);
    if (row->plan->start_noise)
        loopcd_start_noise(row->h, width, scale, row->plan->start_seed, row->position);
    else
        memset(row->h, 0, width * sizeof(float));
}

static const loopcd_operation prelude_opening[] = {
    {.kind = LOOPCD_EACH_ITEM, .on_item = embed_token},
    {.kind = LOOPCD_END},
};

static const loopcd_operation prelude_closing[] = {
    {.kind = LOOPCD_EACH_ITEM, .on_item = after_prelude},
    {.kind = LOOPCD_PRODUCT, .n_roles = 1, .roles = {LOOPCD_INJECT_INPUT}},
    {.kind = LOOPCD_EACH_ITEM, .on_item = start_state},
    {.kind = LOOPCD_END},
};

/* ---- One loop ---- */

static void before_loop(const loopcd_pass *pass, const loopcd_item *item) {
    loopcd_pass_feed(pass, item, LOOPCD_INJECT_STATE, item->row->h);
}

static void inject_input(const loopcd_pass *pass, const loopcd_item *item) {
    const loopcd_network *network = pass->network;
    const size_t width = network->shape.width;
    const loopcd_row *row = item->row;
    if (loopcd_pass_has(pass, LOOPCD_INJECT_STATE))
        network->floats->blend(item->x, 1, item->narrow, 1, row->injected, width);
    else if (network->decay)
        network->floats->multiply_add(item->x, network->decay, row->h, row->injected, width);
    else if (network->shape.family->norm_between_loops && row->loop > 0)
        loopcd_pass_norm(pass, LOOPCD_FINAL_NORM, item->x, row->h);
    else
        loopcd_pass_copy(pass, item->x, row->h);
}

static void after_loop(const loopcd_pass *pass, const loopcd_item *item) {
    const loopcd_network *network = pass->network;
    const size_t width = network->shape.width;
    const loopcd_row *row = item->row;
    if (network->shape.family->windowed) {
        const float step = 1 / (float)network->shape.loops;
        const float rest = step * (float)(row->plan->loops - row->loop);
        network->floats->blend(row->forecast, 1 - rest, row->h, rest, item->x, width);
        network->floats->blend(row->h, 1 - step, row->h, step, item->x, width);
    } else {
        loopcd_pass_copy(pass, row->h, item->x);
    }
    loopcd_pass_tap(pass, row, 0, row->h);
}

static const loopcd_operation core_opening[] = {
    {.kind = LOOPCD_EACH_ITEM, .on_item = before_loop},
    {.kind = LOOPCD_PRODUCT, .n_roles = 1, .roles = {LOOPCD_INJECT_STATE}},
    {.kind = LOOPCD_EACH_ITEM, .on_item = inject_input},
    {.kind = LOOPCD_END},
};

static const loopcd_operation core_closing[] = {
    {.kind = LOOPCD_EACH_ITEM, .on_item = after_loop, .atomic = true},
    {.kind = LOOPCD_END},
};

/* ---- A read-out ---- */

static void choose_state(const loopcd_pass *pass, const loopcd_item *item) {
    const loopcd_network *network = pass->network;
    const loopcd_row *row = item->row;
    const loopcd_plan *plan = row->plan;
    const float *state = loopcd_row_state(row, item->stream, network->shape.width);
    if (item->stream == 0 && row->forecast && row->loop < plan->loops)
        state = row->forecast;
    if (item->stream == 0 && row->mixed && row->loop >= plan->mix.loop)
        network->floats->blend(item->x, 1 + plan->mix_omega, state, -plan->mix_omega, row->mixed,
                               network->shape.width);
    else
        loopcd_pass_copy(pass, item->x, state);
    if (network->shape.family->norm_before_coda)
        loopcd_pass_norm(pass, LOOPCD_FINAL_NORM, item->x, item->x);
    loopcd_pass_feed(pass, item, LOOPCD_CODA_INPUT, item->x);
}

static void before_coda(const loopcd_pass *pass, const loopcd_item *item) {
    if (loopcd_pass_has(pass, LOOPCD_CODA_INPUT))
        loopcd_pass_copy(pass, item->x, item->narrow);
}

static void after_coda(const loopcd_pass *pass, const loopcd_item *item) {
    loopcd_pass_feed(pass, item, LOOPCD_HEAD,
                     loopcd_pass_norm(pass, LOOPCD_FINAL_NORM, item->x, item->x));
}

static const loopcd_operation coda_opening[] = {
    {.kind = LOOPCD_EACH_ITEM, .on_item = choose_state},
    {.kind = LOOPCD_PRODUCT, .n_roles = 1, .roles = {LOOPCD_CODA_INPUT}},
    {.kind = LOOPCD_EACH_ITEM, .on_item = before_coda},
    {.kind = LOOPCD_END},
};

static const loopcd_operation coda_closing[] = {
    {.kind = LOOPCD_EACH_ITEM, .on_item = after_coda},
    {.kind = LOOPCD_PRODUCT, .n_roles = 1, .roles = {LOOPCD_HEAD}, .destination = LOOPCD_TO_LOGITS},
    {.kind = LOOPCD_END},
};

const loopcd_operation *const loopcd_openings[] = {prelude_opening, core_opening, coda_opening};
const loopcd_operation *const loopcd_closings[] = {prelude_closing, core_closing, coda_closing};
