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

typedef struct {
    const loopcd_kernels *kernels;
    const loopcd_checkpoint *checkpoint;
    loopcd_matrix from, to;
    uint8_t *out;
    loopcd_counter n_bad;
} quantising;

#define LEAST_FAULT_BYTES 16384 /* that systems map at a time from a cached file */
#define EVICTED_ROWS 512

static void quantise_tile(void *argument, size_t panel, size_t worker) {
    quantising *job = argument;
    const loopcd_matrix *from = &job->from;
    (void)worker;
    /* The kernel prefetches the next panel, which does nothing until its pages are mapped. */
    const size_t end = loopcd_min((panel + 2) * LOOPCD_LANES, from->n_out - 1) * from->stride;
    for (size_t at = (panel + 1) * LOOPCD_LANES * from->stride; at < end; at += LEAST_FAULT_BYTES)
        (void)*(const volatile uint8_t *)(from->data + at);
    if (!job->kernels->quantise_panel(job->out + panel * job->to.stride, &job->from, panel,
                                      job->to.encoding))
        loopcd_counter_add(&job->n_bad, 1);
    /* Unmapping takes a tenth of the time, so the workers share it. */
    const size_t n_rows = (panel + 1) * LOOPCD_LANES;
    if (n_rows % EVICTED_ROWS == 0 && n_rows < from->n_out)
        loopcd_checkpoint_evict(job->checkpoint,
                                from->data + (n_rows - EVICTED_ROWS) * from->stride,
                                EVICTED_ROWS * from->stride);
}

/* Widens or quantises a weight into `out`. */
static int32_t convert_weight(loopcd_network *network, const loopcd_checkpoint *checkpoint,
                              size_t index, const loopcd_team *team, uint8_t *out, char *error) {
    loopcd_weight *weight = &network->weights[index];
    quantising job = {
        .kernels = network->kernels, .checkpoint = checkpoint, .to = weight->matrix, .out = out};
    LOOPCD_TRY(loopcd_weight_source(network, index, &job.from, error));
    bool finite;
    if (weight->kind == LOOPCD_FLOATS) {
        const size_t n = job.from.n_out * job.from.n_in;
        network->kernels->widen((float *)out, job.from.data, job.from.type, n);
        weight->floats = (const float *)out;
        finite = isfinite(network->kernels->peak(weight->floats, n));
    } else {
        loopcd_parallel_for(team, quantise_tile, &job, loopcd_count_panels(job.to.n_out));
        loopcd_checkpoint_evict(checkpoint, weight->source->bytes.data, weight->source->bytes.size);
        weight->matrix.data = out;
        finite = loopcd_counter_get(&job.n_bad) == 0;
    }
    if (!finite)
        return LOOPCD_FAIL(error, LOOPCD_NOT_FINITE, "tensor %s holds NaN or infinity",
                           weight->source->name);
    return LOOPCD_OK;
}

static int32_t report_loading(const loopcd_options *options, double done, char *error) {
    if (options->progress.report && options->progress.report(options->progress.user, done))
        return LOOPCD_FAIL(error, LOOPCD_CANCELLED, "cancelled while loading");
    return LOOPCD_OK;
}

#define VERIFY_SLICE_SECONDS 0.05 /* between reports of progress */

typedef struct {
    const loopcd_checkpoint *checkpoint;
    const loopcd_network *network;
    loopcd_counter n_done, n_bad;
} verifying;

/* From the end, where the largest tensors are. Weights that share a tensor lie close together. */
static void verify_tile(void *argument, size_t tile, size_t worker) {
    verifying *job = argument;
    const loopcd_weight *weight = &job->network->weights[job->network->n_weights - 1 - tile];
    bool due = weight->source != NULL;
    (void)worker;
    for (size_t i = 1; due && i <= loopcd_min(tile, LOOPCD_N_LAYER_ROLES); i++)
        due = weight[i].source != weight->source;
    if (due && loopcd_checkpoint_verify(job->checkpoint, weight->source, NULL) != LOOPCD_OK)
        loopcd_counter_add(&job->n_bad, 1);
    loopcd_counter_add(&job->n_done, 1);
}

static int32_t verify_weights(const loopcd_network *network, const loopcd_checkpoint *checkpoint,
                              const loopcd_team *team, const loopcd_options *options, char *error) {
    verifying call = {.checkpoint = checkpoint, .network = network};
    loopcd_job job;
    loopcd_job_start(&job, team->n_workers, verify_tile, &call, network->n_weights);
    for (bool done = false; !done;) {
        done = loopcd_job_run(
            &job, team, options->progress.report ? loopcd_now() + VERIFY_SLICE_SECONDS : INFINITY);
        LOOPCD_TRY(report_loading(
            options, (double)loopcd_counter_get(&call.n_done) / (double)network->n_weights, error));
    }
    /* Again in order, for the message. */
    for (size_t i = 0; i < network->n_weights && loopcd_counter_get(&call.n_bad) > 0; i++)
        if (network->weights[i].source)
            LOOPCD_TRY(loopcd_checkpoint_verify(checkpoint, network->weights[i].source, error));
    return LOOPCD_OK;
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
                            const loopcd_options *options, char *error) {
    const bool packed = loopcd_checkpoint_is_packed(checkpoint);
    LOOPCD_TRY(loopcd_network_bind(network, checkpoint, error));
    if (packed)
        LOOPCD_TRY(verify_weights(network, checkpoint, team, options, error));

    const size_t bytes = loopcd_load_bytes(network, packed);
    uint8_t *memory = loopcd_arena_alloc(arena, bytes, 1);
    if (!memory)
        return LOOPCD_FAIL(error, LOOPCD_OUT_OF_MEMORY, "out of memory for %zu MB of weights",
                           loopcd_ceil_div(bytes, 1000000));
    for (size_t i = 0; i < network->n_weights; i++) {
        const size_t owned = owned_bytes(&network->weights[i], packed);
        if (owned > 0)
            LOOPCD_TRY(convert_weight(network, checkpoint, i, team, memory, error));
        memory += owned;
        if (!packed && network->weights[i].kind == LOOPCD_MATRIX)
            LOOPCD_TRY(
                report_loading(options, (double)(i + 1) / (double)network->n_weights, error));
    }
    derive_decay(network, (float *)memory);
    return LOOPCD_OK;
}
