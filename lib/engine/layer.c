/* The one transformer layer, in the order in which it runs:
 *
 *     x = sum_norm(x + output_norm(attention(input_norm(x))))
 *     x = sum_norm(x + output_norm(mlp(input_norm(x)))) */
#include "engine/forward.h"

#include <math.h>

static void before_attention(const loopcd_pass *pass, const loopcd_item *item) {
    loopcd_pass_feed(pass, item, LOOPCD_KEY,
                     loopcd_pass_norm(pass, LOOPCD_ATTENTION_INPUT_NORM, item->narrow, item->x));
}

/* Gives a head of queries or keys its bias, norm and position. Heads are counted across both. */
static float *shape_head(const loopcd_pass *pass, const loopcd_item *item, size_t head,
                         loopcd_role norm) {
    const loopcd_float_kernels *floats = pass->network->floats;
    const loopcd_shape *shape = &pass->network->shape;
    const size_t n = shape->head_width;
    const float *bias = loopcd_pass_weight(pass, LOOPCD_QUERY_KEY_BIAS)->floats;
    const float *gain = loopcd_pass_weight(pass, norm)->floats;
    float *x = item->wide + head * n;
    if (bias)
        floats->blend(x, 1, x, 1, bias + head * n, n);
    if (gain || shape->family->head_norm_epsilon > 0)
        floats->norm(x, x, gain, gain ? shape->norm_epsilon : shape->family->head_norm_epsilon, n);
    floats->rope(x, item->row->cosines, item->row->sines, shape->family->adjacent_rope, n);
    return x;
}

/* The gate reads the first channels of the layer's normalised input, which is still in `narrow`. */
static void add_token_value(const loopcd_pass *pass, const loopcd_item *item, size_t head,
                            float *value) {
    const size_t n = pass->network->shape.head_width;
    const float *weights =
        loopcd_pass_weight(pass, LOOPCD_VALUE_GATE)->floats + head * LOOPCD_VALUE_GATE_INPUTS;
    float gate = 0, stored[LOOPCD_MAX_HEAD];
    for (size_t i = 0; i < LOOPCD_VALUE_GATE_INPUTS; i++)
        gate += weights[i] * item->narrow[i];
    loopcd_pass_look_up(pass, LOOPCD_VALUE_TABLE, item->row->token, head * n, n, stored);
    pass->network->floats->blend(value, 1, value, 2 / (1 + expf(-gate)), stored, n);
}

static loopcd_head locate_head(const loopcd_pass *pass, const loopcd_item *item, size_t head) {
    const loopcd_shape *shape = &pass->network->shape;
    const loopcd_row *row = item->row;
    return (loopcd_head){
        .pages = row->caches[loopcd_first_branch(row->branches)].pages,
        .index = (item->first_slot + pass->section - 1) * shape->n_kv_heads + head,
        .count = loopcd_plan_slots(row->plan, shape) * shape->n_kv_heads,
        .bytes = loopcd_head_page_bytes(shape->head_width, row->plan->exact_cache),
        .width = shape->head_width,
        .exact = row->plan->exact_cache,
    };
}

static void store_keys_and_values(const loopcd_pass *pass, const loopcd_item *items, size_t n_items,
                                  size_t head) {
    const loopcd_shape *shape = &pass->network->shape;
    loopcd_head place = locate_head(pass, items, head);
    for (const loopcd_item *item = items; item < items + n_items; item++) {
        const loopcd_row *row = item->row;
        float *key = shape_head(pass, item, shape->n_heads + head, LOOPCD_KEY_NORM);
        float *value = key + shape->n_kv_heads * shape->head_width;
        if (loopcd_pass_has(pass, LOOPCD_VALUE_TABLE))
            add_token_value(pass, item, head, value);
        const size_t page = row->position / LOOPCD_PAGE;
        const uint8_t *written = NULL; /* neighbouring branches often share the page */
        for (uint64_t left = row->branches; left; left &= left - 1) {
            place.pages = row->caches[loopcd_first_branch(left)].pages;
            if (place.pages[page] != written)
                pass->network->kernels->remember(&place, row->position, key, value);
            written = place.pages[page];
        }
    }
}

static void attend_to_history(const loopcd_pass *pass, const loopcd_item *items, size_t n_items,
                              size_t head) {
    const loopcd_shape *shape = &pass->network->shape;
    const size_t group = shape->n_heads / shape->n_kv_heads, n_queries = n_items * group;
    const loopcd_head place = locate_head(pass, items, head);
    loopcd_query queries[LOOPCD_MAX_QUERIES];
    for (size_t i = 0, n = 0; i < n_queries; i++) {
        const loopcd_item *item = &items[i / group];
        const size_t query_head = head * group + i % group;
        queries[n++] = (loopcd_query){
            .query = shape_head(pass, item, query_head, LOOPCD_QUERY_NORM),
            .output = item->narrow + query_head * shape->head_width,
            .length = item->row->position + 1,
        };
        if (n == LOOPCD_MAX_QUERIES || i + 1 == n_queries) {
            pass->network->kernels->attend(&place, queries, n);
            n = 0;
        }
    }
}

static void after_attention(const loopcd_pass *pass, const loopcd_item *item) {
    loopcd_pass_feed(pass, item, LOOPCD_OUTPUT, item->narrow);
}

static void add_branch(const loopcd_pass *pass, const loopcd_item *item, loopcd_role output_norm,
                       loopcd_role sum_norm) {
    const float *branch = loopcd_pass_norm(pass, output_norm, item->narrow, item->narrow);
    pass->network->floats->blend(item->x, 1, item->x, 1, branch, pass->network->shape.width);
    loopcd_pass_norm(pass, sum_norm, item->x, item->x);
}

static void before_mlp(const loopcd_pass *pass, const loopcd_item *item) {
    add_branch(pass, item, LOOPCD_ATTENTION_OUTPUT_NORM, LOOPCD_ATTENTION_SUM_NORM);
    loopcd_pass_feed(pass, item, LOOPCD_UP,
                     loopcd_pass_norm(pass, LOOPCD_MLP_INPUT_NORM, item->narrow, item->x));
}

static void inside_mlp(const loopcd_pass *pass, const loopcd_item *item) {
    const size_t n = pass->network->shape.mlp_width;
    float *gate = item->wide, *up = gate + n;
    pass->network->floats->activate(up, loopcd_pass_has(pass, LOOPCD_GATE) ? gate : NULL, n);
    loopcd_pass_feed(pass, item, LOOPCD_DOWN, up);
}

static void after_mlp(const loopcd_pass *pass, const loopcd_item *item) {
    add_branch(pass, item, LOOPCD_MLP_OUTPUT_NORM, LOOPCD_MLP_SUM_NORM);
    if (pass->stage == LOOPCD_CORE)
        loopcd_pass_tap(pass, item->row, pass->section, item->x);
}

const loopcd_operation loopcd_layer[] = {
    {.kind = LOOPCD_EACH_ITEM, .on_item = before_attention, .feeds_cache = true},
    {.kind = LOOPCD_PRODUCT,
     .n_roles = 3,
     .roles = {LOOPCD_QUERY, LOOPCD_KEY, LOOPCD_VALUE},
     .destination = LOOPCD_TO_WIDE,
     .feeds_cache = true},
    {.kind = LOOPCD_EACH_HEAD, .on_head = store_keys_and_values, .feeds_cache = true},
    {.kind = LOOPCD_EACH_HEAD, .on_head = attend_to_history},
    {.kind = LOOPCD_EACH_ITEM, .on_item = after_attention},
    {.kind = LOOPCD_PRODUCT, .n_roles = 1, .roles = {LOOPCD_OUTPUT}},
    {.kind = LOOPCD_EACH_ITEM, .on_item = before_mlp},
    {.kind = LOOPCD_PRODUCT,
     .n_roles = 2,
     .roles = {LOOPCD_GATE, LOOPCD_UP},
     .destination = LOOPCD_TO_WIDE},
    {.kind = LOOPCD_EACH_ITEM, .on_item = inside_mlp},
    {.kind = LOOPCD_PRODUCT, .n_roles = 1, .roles = {LOOPCD_DOWN}},
    {.kind = LOOPCD_EACH_ITEM, .on_item = after_mlp},
    {.kind = LOOPCD_END},
};
