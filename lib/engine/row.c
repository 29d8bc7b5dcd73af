#include "engine/row.h"

#include <math.h>

size_t loopcd_plan_stream(const loopcd_plan *plan, loopcd_tap_point point) {
    if (point.loop == plan->loops && point.layer == 0 && plan->mix.loop == 0)
        return 0;
    for (size_t i = 0; i < plan->n_taps; i++)
        if (plan->taps[i].loop == point.loop && plan->taps[i].layer == point.layer)
            return i + 1;
    return SIZE_MAX;
}

size_t loopcd_plan_slots(const loopcd_plan *plan, const loopcd_shape *shape) {
    return shape->n_layers[LOOPCD_PRELUDE] + plan->loops * shape->n_layers[LOOPCD_CORE] +
           (1 + plan->n_taps) * shape->n_layers[LOOPCD_CODA];
}

size_t loopcd_plan_page_bytes(const loopcd_plan *plan, const loopcd_shape *shape) {
    return loopcd_plan_slots(plan, shape) * shape->n_kv_heads *
           loopcd_head_page_bytes(shape->head_width, plan->exact_cache);
}

/* Lays a row's vectors out after it, and returns the bytes of it all. With `memory` NULL it only
 * counts. */
static size_t lay_out_row(uint8_t *memory, const loopcd_plan *plan, const loopcd_shape *shape) {
    loopcd_row counted, *row = memory ? (loopcd_row *)memory : &counted;
    const size_t width = shape->width;
    const struct {
        float **vector;
        size_t size;
    } vectors[] = {
        {&row->cosines, shape->head_width},
        {&row->sines, shape->head_width},
        {&row->h, width},
        {&row->injected, shape->family->tensors[LOOPCD_INJECT_INPUT].name ? width : 0},
        {&row->forecast, shape->family->windowed ? width : 0},
        {&row->mixed, plan->mix.loop ? width : 0},
        {&row->tapped, plan->n_taps * width},
    };
    size_t bytes =
        loopcd_round_up(sizeof *row + (1 + plan->n_taps) * sizeof(float *), LOOPCD_ALIGNMENT);
    for (size_t i = 0; i < LOOPCD_COUNT(vectors); i++) {
        *vectors[i].vector = memory && vectors[i].size ? (float *)(memory + bytes) : NULL;
        bytes += loopcd_round_up(vectors[i].size * sizeof(float), LOOPCD_ALIGNMENT);
    }
    return bytes;
}

size_t loopcd_row_bytes(const loopcd_plan *plan, const loopcd_shape *shape) {
    return lay_out_row(NULL, plan, shape);
}

loopcd_row *loopcd_row_init(void *memory, const loopcd_plan *plan, const loopcd_shape *shape,
                            int32_t token, size_t position) {
    loopcd_row *row = memory;
    *row = (loopcd_row){
        .plan = plan, .token = token, .position = position, .logits = (float **)(row + 1)};
    for (size_t stream = 0; stream <= plan->n_taps; stream++)
        row->logits[stream] = NULL;
    lay_out_row(memory, plan, shape);
    return row;
}

bool loopcd_row_is_finite(const loopcd_row *row, const loopcd_network *network) {
    for (size_t stream = 0; stream <= row->plan->n_taps; stream++)
        if (row->logits[stream] &&
            !isfinite(network->floats->peak(row->logits[stream], network->shape.n_vocab)))
            return false;
    return true;
}
