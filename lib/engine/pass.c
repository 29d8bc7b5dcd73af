#include "engine/pass.h"

#include "base/system.h"

#include <math.h>

/* Below this many floats, waking another worker costs more than the sweep that it would share. */
#define LEAST_SHARED_FLOATS 8192

/* A worker with a band of rows to itself keeps their vectors in its own cache from one operation to
 * the next. But each then fetches all the weights, so a band needs this many rows for each worker;
 * fewer in a narrow model, where handing vectors over is a larger share of the time. */
static size_t least_band_rows(const loopcd_shape *shape, size_t n_workers) {
    return (shape->width < 1024 ? 8 : 16) * n_workers;
}

typedef struct {
    size_t x, narrow, wide, all; /* bytes */
    size_t input;                /* kept apart, so that a product's rows lie close together */
} item_layout;

static item_layout lay_out_item(const loopcd_network *network) {
    const loopcd_shape *shape = &network->shape;
    const size_t queries = shape->n_heads * shape->head_width;
    const size_t narrow = loopcd_max(shape->width, queries);
    const size_t wide =
        loopcd_max(queries + 2 * shape->n_kv_heads * shape->head_width, 2 * shape->mlp_width);
    const bool exact = network->format == LOOPCD_WEIGHTS_EXACT;
    const size_t input = loopcd_max(
        loopcd_max(loopcd_input_bytes(shape->width, exact), loopcd_input_bytes(queries, exact)),
        loopcd_input_bytes(shape->mlp_width, exact));
    /* Odd numbers of cache lines, so that the rows of a tile fall into different sets. */
    item_layout layout = {.x = loopcd_padded(shape->width) * sizeof(float),
                          .narrow = loopcd_padded(narrow) * sizeof(float),
                          .wide = loopcd_padded(wide) * sizeof(float),
                          .input = loopcd_round_up(input, LOOPCD_ALIGNMENT) | LOOPCD_ALIGNMENT};
    layout.all = (layout.x + layout.narrow + layout.wide) | LOOPCD_ALIGNMENT;
    return layout;
}

size_t loopcd_pass_bytes(const loopcd_network *network, size_t capacity) {
    const size_t lists = sizeof(loopcd_item) + sizeof(float *) + sizeof(size_t);
    const item_layout layout = lay_out_item(network);
    return loopcd_round_up(capacity * (layout.all + layout.input + lists) + sizeof(size_t),
                           LOOPCD_ALIGNMENT);
}

void loopcd_pass_place(loopcd_pass *pass, const loopcd_network *network, void *memory,
                       size_t capacity) {
    const item_layout layout = lay_out_item(network);
    pass->network = network;
    pass->vectors = memory;
    pass->inputs = pass->vectors + capacity * layout.all;
    pass->items = (loopcd_item *)(pass->inputs + capacity * layout.input);
    pass->outputs = (float **)(pass->items + capacity);
    pass->runs = (size_t *)(pass->outputs + capacity);
}

void loopcd_pass_clear(loopcd_pass *pass, loopcd_stage stage) {
    pass->stage = stage;
    pass->n_items = pass->n_live = pass->section = 0;
    pass->operation = loopcd_openings[stage];
    pass->in_operation = false;
}

void loopcd_pass_add(loopcd_pass *pass, loopcd_row *row, size_t stream, bool live) {
    const size_t *n_layers = pass->network->shape.n_layers;
    const size_t first_slots[LOOPCD_N_STAGES] = {
        0,
        n_layers[LOOPCD_PRELUDE] + row->loop * n_layers[LOOPCD_CORE],
        n_layers[LOOPCD_PRELUDE] + row->plan->loops * n_layers[LOOPCD_CORE] +
            stream * n_layers[LOOPCD_CODA],
    };
    const item_layout layout = lay_out_item(pass->network);
    uint8_t *vectors = pass->vectors + pass->n_items * layout.all;
    uint8_t *input = pass->inputs + pass->n_items * layout.input;
    pass->items[pass->n_items++] = (loopcd_item){
        .row = row,
        .stream = stream,
        .first_slot = first_slots[pass->stage],
        .live = live,
        .x = (float *)vectors,
        .narrow = (float *)(vectors + layout.x),
        .wide = (float *)(vectors + layout.x + layout.narrow),
        .input = input,
    };
    pass->n_live += live;
}

static void item_tile(void *argument, size_t tile, size_t worker) {
    const loopcd_pass *pass = argument;
    (void)worker;
    pass->operation->on_item(pass, &pass->items[tile]);
}

static size_t band_start(const loopcd_pass *pass, size_t band, size_t count) {
    return count * band / pass->n_bands;
}

/* Within a band by head first, so that a worker finds a head's keys still in its cache. */
static void head_tile(void *argument, size_t tile, size_t worker) {
    const loopcd_pass *pass = argument;
    const size_t n_heads = pass->network->shape.n_kv_heads;
    const size_t band = ((tile / n_heads + 1) * pass->n_bands - 1) / pass->n_runs;
    const size_t first = band_start(pass, band, pass->n_runs);
    const size_t n_runs = band_start(pass, band + 1, pass->n_runs) - first;
    const size_t in_band = tile - first * n_heads, *run = pass->runs + first + in_band % n_runs;
    (void)worker;
    pass->operation->on_head(pass, pass->items + run[0], run[1] - run[0], in_band / n_runs);
}

static size_t count_strips(const loopcd_product *product) {
    return loopcd_ceil_div(product->matrix->n_out, LOOPCD_STRIP);
}

static void product_tile(void *argument, size_t tile, size_t worker) {
    const loopcd_pass *pass = argument;
    const size_t band = tile / pass->n_strips, first = band_start(pass, band, pass->n_active);
    const loopcd_product *whole = pass->products;
    size_t strip = tile % pass->n_strips;
    (void)worker;
    for (; strip >= count_strips(whole); whole++)
        strip -= count_strips(whole);
    loopcd_product product = *whole;
    product.inputs += first * product.input_stride;
    product.outputs += first;
    product.n_rows = band_start(pass, band + 1, pass->n_active) - first;
    pass->network->kernels->multiply(&product, strip);
}

static bool share_history(const loopcd_item *a, const loopcd_item *b) {
    return a->first_slot == b->first_slot && a->row->caches == b->row->caches &&
           loopcd_first_branch(a->row->branches) == loopcd_first_branch(b->row->branches);
}

static size_t plan_runs(loopcd_pass *pass) {
    const loopcd_shape *shape = &pass->network->shape;
    const size_t longest = loopcd_max(1, LOOPCD_MAX_QUERIES * shape->n_kv_heads / shape->n_heads);
    pass->n_runs = 0;
    for (size_t i = 0, start = 0; i < pass->n_active; i++)
        if (i == 0 || i - start == longest || !share_history(&pass->items[start], &pass->items[i]))
            pass->runs[pass->n_runs++] = start = i;
    pass->runs[pass->n_runs] = pass->n_active;
    return pass->n_runs * shape->n_kv_heads;
}

static size_t plan_products(loopcd_pass *pass) {
    const loopcd_operation *operation = pass->operation;
    for (size_t i = 0; i < pass->n_active; i++) {
        const loopcd_item *item = &pass->items[i];
        pass->outputs[i] = operation->destination == LOOPCD_TO_LOGITS
                               ? item->row->logits[item->stream]
                           : operation->destination == LOOPCD_TO_WIDE ? item->wide
                                                                      : item->narrow;
    }
    size_t n_strips = 0, n_products = 0, column = 0;
    for (size_t i = 0; i < operation->n_roles; i++) {
        const loopcd_role role = operation->roles[i];
        const loopcd_weight *weight = loopcd_weight_of(pass->network, pass->layer, role);
        const bool unused = role == LOOPCD_QUERY && pass->n_live == 0 &&
                            pass->section == pass->network->shape.n_layers[pass->stage];
        if (weight->kind != LOOPCD_ABSENT && !unused) {
            pass->products[n_products] = (loopcd_product){
                .matrix = &weight->matrix,
                .inputs = pass->inputs,
                .input_stride = lay_out_item(pass->network).input,
                .n_rows = pass->n_active,
                .outputs = pass->outputs,
                .column = column,
            };
            n_strips += count_strips(&pass->products[n_products++]);
        }
        column += weight->matrix.n_out;
    }
    pass->n_strips = n_strips;
    return n_strips * pass->n_bands;
}

static void start_operation(loopcd_pass *pass, size_t n_workers) {
    const loopcd_shape *shape = &pass->network->shape;
    const loopcd_operation *operation = pass->operation;
    const bool all_needed = pass->section < shape->n_layers[pass->stage] || operation->feeds_cache;
    pass->n_active = all_needed ? pass->n_items : pass->n_live;
    pass->n_bands = pass->n_active / n_workers >= least_band_rows(shape, n_workers) ? n_workers : 1;
    if (pass->n_active == 0)
        loopcd_job_start(&pass->job, 1, item_tile, pass, 0);
    else if (operation->kind == LOOPCD_PRODUCT)
        loopcd_job_start(&pass->job, n_workers, product_tile, pass, plan_products(pass));
    else if (operation->kind == LOOPCD_EACH_HEAD)
        loopcd_job_start(&pass->job, n_workers, head_tile, pass, plan_runs(pass));
    else
        loopcd_job_start(&pass->job,
                         pass->n_active * shape->width < LEAST_SHARED_FLOATS ? 1 : n_workers,
                         item_tile, pass, pass->n_active);
}

bool loopcd_pass_run(loopcd_pass *pass, const loopcd_team *team, double deadline) {
    const loopcd_shape *shape = &pass->network->shape;
    const size_t n_layers = shape->n_layers[pass->stage];
    for (;;) {
        if (!pass->in_operation)
            start_operation(pass, team->n_workers);
        pass->in_operation =
            !loopcd_job_run(&pass->job, team, pass->operation->atomic ? INFINITY : deadline);
        if (pass->in_operation)
            return false;
        if ((++pass->operation)->kind == LOOPCD_END)
            break;
        if (deadline < INFINITY && loopcd_now() >= deadline)
            return false;
    }
    if (pass->section > n_layers)
        return true;
    pass->layer = loopcd_first_layer(shape, pass->stage) + pass->section++;
    pass->operation = pass->section > n_layers ? loopcd_closings[pass->stage] : loopcd_layer;
    return false;
}
