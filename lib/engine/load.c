#include "engine/load.h"

#include "base/error.h"
#include "base/system.h"
#include "engine/bind.h"

#include <math.h>

static size_t owned_bytes(const loopcd_weight *weight, bool packed) {
    const bool owned =
        weight->kind == LOOPCD_FLOATS || (weight->matrix.encoding != LOOPCD_STORED && !packed);
    return owned ? loopcd_round_up(loopcd_weight_bytes(weight), LOOPCD_ALIGNMENT) : 0;
}

size_t loopcd_load_bytes(const loopcd_network *network, bool packed) {
    size_t bytes = 2 * loopcd_weight_bytes(loopcd_weight_of(network, 0, LOOPCD_STEP_BIAS));
    for (size_t i = 0; i < network->n_weights; i++)
        bytes += owned_bytes(&network->weights[i], packed);
    return bytes;
}

#define PIECE_BYTES ((size_t)8 << 20) /* of a stored matrix; each worker has one mapped */
#define FAULT_BYTES 65536             /* that Linux maps at a time from a cached file */
#define SLICE_SECONDS 0.05            /* between looks at the progress callback */

/* A tile of the one job that loads a model: some panels of a weight to quantise, or else all that
 * the weight needs. */
typedef struct {
    size_t weight, first_panel, n_panels;
    bool verifies, damaged, not_finite;
} load_piece;

typedef struct {
    loopcd_network *network;
    const loopcd_checkpoint *checkpoint;
    load_piece *pieces;
    size_t n_pieces;
    loopcd_errand errand;
    int32_t errand_status;
    loopcd_counter n_done, abandoned;
} loader;

/* Weights that share a tensor lie close together. */
static bool is_first_of_tensor(const loopcd_network *network, size_t index) {
    for (size_t i = index - loopcd_min(index, LOOPCD_N_LAYER_ROLES); i < index; i++)
        if (network->weights[i].source == network->weights[index].source)
            return false;
    return true;
}

/* From the end, where the largest tensors are. Returns their number; `pieces` may be NULL. */
static size_t list_pieces(const loopcd_network *network, bool packed, load_piece *pieces) {
    size_t count = 0;
    for (size_t i = network->n_weights; i-- > 0;) {
        const loopcd_weight *weight = &network->weights[i];
        if (!weight->source)
            continue;
        const bool quantised = weight->matrix.encoding != LOOPCD_STORED && !packed;
        const size_t n_panels = quantised ? loopcd_count_panels(weight->matrix.n_out) : 0;
        const size_t row_bytes = weight->matrix.n_in * loopcd_dtype_size(weight->source->type);
        const size_t step = quantised ? loopcd_ceil_div(PIECE_BYTES, LOOPCD_LANES * row_bytes) : 1;
        for (size_t first = 0; first == 0 || first < n_panels; first += step, count++)
            if (pieces)
                pieces[count] = (load_piece){.weight = i,
                                             .first_panel = first,
                                             .n_panels = loopcd_min(step, n_panels - first),
                                             .verifies = packed && is_first_of_tensor(network, i)};
    }
    return count;
}

/* Kernels prefetch, which does nothing until the pages are mapped. */
static void map_pages(const uint8_t *data, size_t size) {
    for (size_t at = 0; at < size; at += FAULT_BYTES)
        (void)*(const volatile uint8_t *)(data + at);
}

/* These two return whether the values were finite. */
static bool quantise_piece(const loader *call, const load_piece *piece, const loopcd_matrix *from) {
    const loopcd_matrix *to = &call->network->weights[piece->weight].matrix;
    const size_t panel_bytes = LOOPCD_LANES * from->stride,
                 end = piece->first_panel + piece->n_panels;
    const size_t last_row = (from->n_out - 1) * from->stride;
    const size_t first_byte = loopcd_min(piece->first_panel * panel_bytes, last_row);
    const size_t end_byte = loopcd_min(end * panel_bytes, last_row);
    map_pages(from->data + first_byte, end_byte - first_byte);
    bool finite = true;
    for (size_t panel = piece->first_panel; finite && panel < end; panel++)
        finite = call->network->floats->quantise_panel((uint8_t *)to->data + panel * to->stride,
                                                       from, panel, to->encoding);
    loopcd_checkpoint_evict(call->checkpoint, from->data + first_byte, end_byte - first_byte);
    return finite;
}

static bool widen_weight(const loopcd_float_kernels *floats, float *out,
                         const loopcd_matrix *from) {
    floats->widen(out, from->data, from->type, from->n_out * from->n_in);
    return isfinite(floats->peak(out, from->n_out * from->n_in));
}

static void load_tile(void *argument, size_t tile, size_t worker) {
    loader *call = argument;
    load_piece *piece = &call->pieces[tile];
    const loopcd_weight *weight = &call->network->weights[piece->weight];
    (void)worker;
    if (loopcd_counter_get(&call->abandoned))
        return;
    if (piece->verifies)
        piece->damaged =
            loopcd_checkpoint_verify(call->checkpoint, weight->source, NULL) != LOOPCD_OK;
    if (piece->n_panels > 0 || weight->kind == LOOPCD_FLOATS) {
        loopcd_matrix from;
        (void)loopcd_weight_source(call->network, piece->weight, &from, NULL); /* bound already */
        piece->not_finite = piece->n_panels > 0 ? !quantise_piece(call, piece, &from)
                                                : !widen_weight(call->network->floats,
                                                                (float *)weight->floats, &from);
    }
    if (weight->kind == LOOPCD_MATRIX && weight->matrix.encoding == LOOPCD_STORED)
        map_pages(weight->matrix.data, (weight->matrix.n_out - 1) * weight->matrix.stride);
    loopcd_counter_add(&call->n_done, 1);
}

static void run_load_errand(void *argument) {
    loader *call = argument;
    call->errand_status = call->errand.run(call->errand.argument);
    loopcd_counter_add(&call->abandoned, call->errand_status != LOOPCD_OK);
}

/* Damage comes first, since it can look like NaN. */
static int32_t report_faults(const loader *call, char *error) {
    const loopcd_tensor *not_finite = NULL;
    for (size_t i = call->n_pieces; i-- > 0;) {
        const loopcd_tensor *source = call->network->weights[call->pieces[i].weight].source;
        if (call->pieces[i].damaged)
            return loopcd_checkpoint_verify(call->checkpoint, source, error);
        if (call->pieces[i].not_finite && !not_finite)
            not_finite = source;
    }
    if (not_finite)
        return LOOPCD_FAIL(error, LOOPCD_NOT_FINITE,
                           "tensor %s holds NaN, infinity or a huge value", not_finite->name);
    return LOOPCD_OK;
}

static int32_t run_pieces(loader *call, const loopcd_team *team, const loopcd_options *options,
                          char *error) {
    const size_t n_reports = call->network->shape.all_layers + 1;
    loopcd_job job;
    loopcd_job_start(&job, team->n_workers, load_tile, call, call->n_pieces);
    job.errand = run_load_errand;
    size_t n_reported = 0;
    for (bool done = false; !done;) {
        done = loopcd_job_run(&job, team, loopcd_now() + SLICE_SECONDS);
        LOOPCD_TRY(call->errand_status);
        const size_t n_due = n_reports * (size_t)loopcd_counter_get(&call->n_done) / call->n_pieces;
        while (options->progress.report && n_reported < n_due)
            if (options->progress.report(options->progress.user,
                                         (double)++n_reported / (double)n_reports))
                return LOOPCD_FAIL(error, LOOPCD_CANCELLED, "cancelled while loading");
    }
    return report_faults(call, error);
}

/* Returns the end of what the weights take. */
static uint8_t *place_weights(loopcd_network *network, bool packed, uint8_t *memory) {
    for (loopcd_weight *weight = network->weights; weight < network->weights + network->n_weights;
         weight++) {
        const size_t owned = owned_bytes(weight, packed);
        if (weight->kind == LOOPCD_FLOATS)
            weight->floats = (const float *)memory;
        else if (owned > 0)
            weight->matrix.data = memory;
        memory += owned;
    }
    return memory;
}

static void derive_decay(loopcd_network *network, float *out) {
    const float *bias = loopcd_weight_of(network, 0, LOOPCD_STEP_BIAS)->floats;
    const float *log_rate = loopcd_weight_of(network, 0, LOOPCD_LOG_DECAY_RATE)->floats;
    if (!bias)
        return;
    network->step = out;
    network->decay = out + network->shape.width;
    for (size_t i = 0; i < network->shape.width; i++) {
        const double softplus = fmax(bias[i], 0) + log1p(exp(-fabs((double)bias[i])));
        network->step[i] = (float)softplus;
        network->decay[i] = (float)exp(-softplus * exp((double)log_rate[i]));
    }
}

int32_t loopcd_network_load(loopcd_network *network, loopcd_checkpoint *checkpoint,
                            loopcd_arena *arena, const loopcd_team *team,
                            const loopcd_options *options, loopcd_errand errand, char *error) {
    const bool packed = loopcd_checkpoint_is_packed(checkpoint);
    LOOPCD_TRY(loopcd_network_bind(network, checkpoint, error));
    const size_t bytes = loopcd_load_bytes(network, packed);
    uint8_t *memory = loopcd_arena_alloc(arena, bytes, 1);
    if (!memory)
        return LOOPCD_FAIL(error, LOOPCD_OUT_OF_MEMORY, "out of memory for %zu MB of weights",
                           loopcd_ceil_div(bytes, 1000000));
    memory = place_weights(network, packed, memory);

    loader call = {.network = network, .checkpoint = checkpoint, .errand = errand};
    call.pieces =
        loopcd_alloc(&arena->allocator, list_pieces(network, packed, NULL), sizeof *call.pieces);
    if (!call.pieces)
        return LOOPCD_NO_MEMORY(error, "the list of tensors");
    call.n_pieces = list_pieces(network, packed, call.pieces);
    const int32_t status = run_pieces(&call, team, options, error);
    loopcd_release(&arena->allocator, call.pieces);
    if (status == LOOPCD_OK)
        derive_decay(network, (float *)memory);
    return status;
}
