/* What the operations of the layer and of the stages have in common. */
#ifndef LOOPCD_ENGINE_FORWARD_H
#define LOOPCD_ENGINE_FORWARD_H

#include "engine/pass.h"

#include <string.h>

static inline const loopcd_weight *loopcd_pass_weight(const loopcd_pass *pass, loopcd_role role) {
    return loopcd_weight_of(pass->network, pass->layer, role);
}

static inline bool loopcd_pass_has(const loopcd_pass *pass, loopcd_role role) {
    return loopcd_pass_weight(pass, role)->kind != LOOPCD_ABSENT;
}

static inline void loopcd_pass_copy(const loopcd_pass *pass, float *out, const float *x) {
    memcpy(out, x, pass->network->shape.width * sizeof *x);
}

/* Returns `x` after the norm with this role, written to `out`; or `x` itself if there is none. */
static inline const float *loopcd_pass_norm(const loopcd_pass *pass, loopcd_role role, float *out,
                                            const float *x) {
    const loopcd_network *network = pass->network;
    const float *gain = loopcd_pass_weight(pass, role)->floats;
    if (!gain)
        return x;
    network->floats->norm(out, x, gain, network->shape.norm_epsilon, network->shape.width);
    return out;
}

/* Makes `x` the item's input to the matrix with this role, if the model has it. */
static inline void loopcd_pass_feed(const loopcd_pass *pass, const loopcd_item *item,
                                    loopcd_role role, const float *x) {
    const loopcd_matrix *matrix = &loopcd_pass_weight(pass, role)->matrix;
    if (loopcd_pass_has(pass, role))
        pass->network->kernels->prepare(item->input, x, matrix->n_in,
                                        matrix->encoding == LOOPCD_STORED);
}

/* Widens `n` values from the row of a table. */
static inline void loopcd_pass_look_up(const loopcd_pass *pass, loopcd_role role, int32_t token,
                                       size_t first, size_t n, float *out) {
    const loopcd_matrix *table = &loopcd_pass_weight(pass, role)->matrix;
    const uint8_t *row = table->data + (size_t)token * table->stride;
    pass->network->floats->widen(out, row + first * loopcd_dtype_size(table->type), table->type, n);
}

/* Keeps `x` wherever the row's plan taps this point of the loop under way. */
static inline void loopcd_pass_tap(const loopcd_pass *pass, const loopcd_row *row, size_t layer,
                                   const float *x) {
    const loopcd_plan *plan = row->plan;
    if (plan->mix.loop == row->loop + 1 && plan->mix.layer == layer)
        loopcd_pass_copy(pass, row->mixed, x);
    for (size_t i = 0; i < plan->n_taps; i++)
        if (plan->taps[i].loop == row->loop + 1 && plan->taps[i].layer == layer)
            loopcd_pass_copy(pass, loopcd_row_state(row, i + 1, pass->network->shape.width), x);
}

#endif
