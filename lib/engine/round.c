#include "engine/round.h"

#include "base/system.h"

/* So that a row's two read-outs share one pass over the head, unless it is a prompt's. */
static size_t count_items(loopcd_room room) {
    return loopcd_max(room.n_rows, loopcd_min(2 * room.n_rows, LOOPCD_ROUND_ROWS));
}

static size_t float_bytes(loopcd_room room) {
    return loopcd_round_up(room.n_floats * sizeof(float), LOOPCD_ALIGNMENT);
}

size_t loopcd_round_bytes(const loopcd_network *network, loopcd_room room) {
    return loopcd_pass_bytes(network, count_items(room)) + room.row_bytes + float_bytes(room) +
           room.n_rows * sizeof(loopcd_row *);
}

bool loopcd_round_reset(loopcd_round *round, const loopcd_network *network,
                        const loopcd_allocator *allocator, loopcd_room room) {
    room = (loopcd_room){loopcd_max(room.n_rows, round->room.n_rows),
                         loopcd_max(room.row_bytes, round->room.row_bytes),
                         loopcd_max(room.n_floats, round->room.n_floats)};
    const size_t bytes = loopcd_round_bytes(network, room);
    round->grew = bytes > loopcd_block_size(round->memory);
    if (round->grew) {
        void *memory = loopcd_alloc(allocator, bytes, 1);
        if (!memory)
            return false;
        loopcd_release(allocator, round->memory);
        round->memory = memory;
    }
    round->room = room;
    loopcd_pass_place(&round->pass, network, round->memory, count_items(room));
    round->next_row = (uint8_t *)round->memory + loopcd_pass_bytes(network, count_items(room));
    round->floats = (float *)(round->next_row + room.row_bytes);
    round->rows = (loopcd_row **)(round->next_row + room.row_bytes + float_bytes(room));
    round->n_rows = 0;
    return true;
}

void loopcd_round_add(loopcd_round *round, loopcd_row *row) {
    round->rows[round->n_rows++] = row;
}

loopcd_row *loopcd_round_add_new(loopcd_round *round, const loopcd_plan *plan,
                                 const loopcd_cache *caches, uint64_t branches, int32_t token,
                                 size_t position) {
    const loopcd_shape *shape = &round->pass.network->shape;
    loopcd_row *row = loopcd_row_init(round->next_row, plan, shape, token, position);
    round->next_row += loopcd_row_bytes(plan, shape);
    row->caches = caches;
    row->branches = branches;
    loopcd_round_add(round, row);
    return row;
}

void loopcd_round_start(loopcd_round *round, size_t stride) {
    size_t most_left = 0;
    for (size_t i = 0; i < round->n_rows; i++)
        most_left = loopcd_max(most_left, round->rows[i]->plan->loops - round->rows[i]->loop);
    round->stride = loopcd_min(stride, most_left);
    round->loops_done = round->next_read = 0;
    round->in_pass = false;
    round->pass.stage = LOOPCD_PRELUDE;
}

typedef enum { ITEM_ABSENT, ITEM_FOR_CACHE, ITEM_LIVE } item_need;

static item_need need_in_loop(const loopcd_row *row, const loopcd_shape *shape) {
    if (row->loop == row->plan->loops)
        return ITEM_ABSENT;
    bool used = row->loop + 1 < row->plan->loops || shape->n_layers[LOOPCD_CODA] || row->keep_state;
    for (size_t stream = 0; !used && stream <= row->plan->n_taps; stream++)
        used = row->logits[stream] != NULL;
    return used ? ITEM_LIVE : ITEM_FOR_CACHE;
}

static item_need need_in_read_out(const loopcd_row *row, const loopcd_shape *shape, size_t stream) {
    const loopcd_plan *plan = row->plan;
    if (stream > plan->n_taps)
        return ITEM_ABSENT;
    const size_t loop = stream == 0 ? plan->loops : plan->taps[stream - 1].loop;
    const bool due = row->read_loop < loop && loop <= row->loop;
    if (row->logits[stream] && (due || stream == 0))
        return ITEM_LIVE;
    return due && shape->n_layers[LOOPCD_CODA] ? ITEM_FOR_CACHE : ITEM_ABSENT;
}

/* Entry `index` is a row in a stream; they run through the rows, stream by stream. */
static item_need need_of(const loopcd_round *round, size_t index) {
    const loopcd_row *row = round->rows[index % round->n_rows];
    const loopcd_shape *shape = &round->pass.network->shape;
    switch (round->pass.stage) {
    case LOOPCD_PRELUDE:
        return row->entered ? ITEM_ABSENT : ITEM_LIVE;
    case LOOPCD_CORE:
        return need_in_loop(row, shape);
    default:
        return need_in_read_out(row, shape, index / round->n_rows);
    }
}

/* Fills a pass from the entries in [first, end), and returns where it stopped. */
static size_t fill_pass(loopcd_round *round, loopcd_stage stage, size_t first, size_t end) {
    loopcd_pass_clear(&round->pass, stage);
    size_t stop = first;
    for (size_t n = 0; stop < end && n < count_items(round->room); stop++)
        n += need_of(round, stop) != ITEM_ABSENT;
    for (item_need need = ITEM_LIVE; need > ITEM_ABSENT; need--)
        for (size_t i = first; i < stop; i++)
            if (need_of(round, i) == need)
                loopcd_pass_add(&round->pass, round->rows[i % round->n_rows], i / round->n_rows,
                                need == ITEM_LIVE);
    return stop;
}

/* Returns whether there is another pass. */
static bool next_pass(loopcd_round *round) {
    if (round->pass.stage == LOOPCD_PRELUDE) {
        fill_pass(round, LOOPCD_PRELUDE, 0, round->n_rows);
        if (round->pass.n_items > 0)
            return true;
    }
    if (round->loops_done < round->stride) {
        fill_pass(round, LOOPCD_CORE, 0, round->n_rows);
        return true;
    }
    size_t n_taps = 0;
    for (size_t i = 0; i < round->n_rows; i++)
        n_taps = loopcd_max(n_taps, round->rows[i]->plan->n_taps);
    round->next_read =
        fill_pass(round, LOOPCD_CODA, round->next_read, (1 + n_taps) * round->n_rows);
    return round->pass.n_items > 0;
}

loopcd_round_event loopcd_round_run(loopcd_round *round, const loopcd_team *team, double deadline) {
    loopcd_pass *pass = &round->pass;
    if (!round->in_pass) {
        if (!next_pass(round)) {
            for (size_t i = 0; i < round->n_rows; i++)
                round->rows[i]->read_loop = round->rows[i]->loop;
            return LOOPCD_ROUND_ENDED;
        }
        round->timing = (loopcd_timing){pass->stage, pass->n_items, 0};
    }
    const double start = loopcd_now();
    round->in_pass = !loopcd_pass_run(pass, team, deadline);
    round->timing.seconds += loopcd_now() - start;
    if (round->in_pass)
        return LOOPCD_ROUND_GOES_ON;
    for (size_t i = 0; i < pass->n_items; i++) {
        pass->items[i].row->entered = true;
        pass->items[i].row->loop += pass->stage == LOOPCD_CORE;
    }
    round->loops_done += pass->stage == LOOPCD_CORE;
    return LOOPCD_PASS_ENDED;
}

double loopcd_round_progress(const loopcd_round *round) {
    const size_t *n_layers = round->pass.network->shape.n_layers;
    const size_t before_coda = n_layers[LOOPCD_PRELUDE] + round->stride * n_layers[LOOPCD_CORE];
    const loopcd_stage stage = round->pass.stage;
    size_t done = before_coda;
    if (stage != LOOPCD_CODA) {
        done = stage == LOOPCD_CORE || !round->in_pass ? n_layers[LOOPCD_PRELUDE] : 0;
        done += round->loops_done * n_layers[LOOPCD_CORE];
        if (round->in_pass && round->pass.section > 0)
            done += round->pass.section - 1;
    }
    return (double)done / (double)(before_coda + n_layers[LOOPCD_CODA] + 1);
}
