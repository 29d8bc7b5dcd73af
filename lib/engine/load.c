#include "engine/load.h"

#include "base/error.h"
#include "format/packed.h"

#include <math.h>
#include <string.h>

static const loopcd_tensor_name *naming_of(const loopcd_network *network, loopcd_role role) {
    const bool tied = role == LOOPCD_HEAD && network->shape.tied;
    return &network->shape.family->tensors[tied ? LOOPCD_EMBEDDING : role];
}

/* A packed file keeps the publisher's names, and adds the part and encoding to a quantised one. */
static void name_weight(const loopcd_network *network, size_t index, bool packed,
                        char out[LOOPCD_NAME_MAX]) {
    const loopcd_shape *shape = &network->shape;
    size_t layer, size = 0;
    const loopcd_tensor_name *naming =
        naming_of(network, loopcd_weight_role(network, index, &layer));
    loopcd_stage stage = LOOPCD_CODA;
    while (layer < loopcd_first_layer(shape, stage))
        stage--;
    for (const char *at = naming->name; *at; at++) {
        char *end = out + size;
        const size_t left = LOOPCD_NAME_MAX - size;
        size += *at == '#'   ? loopcd_format(end, left, "%zu", layer)
                : *at == '@' ? loopcd_format(end, left, "%s.%zu", shape->family->stage_names[stage],
                                             layer - loopcd_first_layer(shape, stage))
                             : loopcd_format(end, left, "%.*s", 1, at);
    }
    const loopcd_encoding encoding = network->weights[index].matrix.encoding;
    if (packed && encoding != LOOPCD_STORED)
        loopcd_format(out + size, LOOPCD_NAME_MAX - size, ".%d.%s", naming->part,
                      encoding == LOOPCD_INT4 ? "int4" : "int8");
}

static int32_t wrong_shape(const loopcd_tensor *tensor, size_t rows, size_t columns, char *error) {
    char found[LOOPCD_MAX_RANK * 24] = "", expected[48];
    for (size_t i = 0, size = 0; i < tensor->rank; i++)
        size += loopcd_format(found + size, sizeof found - size, "%s%zu", i ? ", " : "",
                              tensor->shape[i]);
    if (rows == 1)
        loopcd_format(expected, sizeof expected, "%zu", columns);
    else
        loopcd_format(expected, sizeof expected, "%zu, %zu", rows, columns);
    return LOOPCD_FAIL(error, LOOPCD_CORRUPT,
                       "tensor %s has the shape [%s]; config.json calls for [%s]", tensor->name,
                       found, expected);
}

/* The weight's part of its source tensor, as it is stored. */
static int32_t view_source(const loopcd_network *network, size_t index, loopcd_matrix *out,
                           char *error) {
    size_t layer;
    const loopcd_tensor_name *naming =
        naming_of(network, loopcd_weight_role(network, index, &layer));
    const loopcd_weight *weight = &network->weights[index];
    const loopcd_tensor *tensor = weight->source;
    if (tensor->type != LOOPCD_F32 && tensor->type != LOOPCD_F16 && tensor->type != LOOPCD_BF16)
        return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED,
                           "tensor %s has the type %s; expected BF16, F16 or F32", tensor->name,
                           tensor->type_name);
    const size_t n_out = weight->matrix.n_out, n_in = weight->matrix.n_in;
    const size_t parts = loopcd_max(naming->parts, 1), size = loopcd_dtype_size(tensor->type);
    const size_t rows = naming->by_columns ? n_out : parts * n_out;
    const size_t columns = naming->by_columns ? parts * n_in : n_in;
    if (rows == 1 ? tensor->bytes.size != columns * size
                  : tensor->rank != 2 || tensor->shape[0] != rows || tensor->shape[1] != columns)
        return wrong_shape(tensor, rows, columns, error);
    const size_t offset = naming->part * n_in * (naming->by_columns ? 1 : n_out) * size;
    *out = (loopcd_matrix){.data = tensor->bytes.data + offset,
                           .n_out = n_out,
                           .n_in = n_in,
                           .stride = columns * size,
                           .type = tensor->type};
    return LOOPCD_OK;
}

static const loopcd_tensor *find_source(const loopcd_network *network,
                                        const loopcd_checkpoint *checkpoint, size_t index,
                                        char name[LOOPCD_NAME_MAX]) {
    name_weight(network, index, loopcd_checkpoint_is_packed(checkpoint), name);
    return loopcd_checkpoint_tensor(checkpoint, name);
}

/* A layer has a table of values if the checkpoint holds both the table and its gate. */
static void find_value_tables(loopcd_network *network, const loopcd_checkpoint *checkpoint) {
    char name[LOOPCD_NAME_MAX];
    for (size_t layer = 0; layer < network->shape.all_layers; layer++) {
        const size_t table = layer * LOOPCD_N_LAYER_ROLES + LOOPCD_VALUE_TABLE;
        const size_t gate = layer * LOOPCD_N_LAYER_ROLES + LOOPCD_VALUE_GATE;
        const bool both = find_source(network, checkpoint, table, name) &&
                          find_source(network, checkpoint, gate, name);
        network->weights[table].kind = both ? LOOPCD_TABLE : LOOPCD_ABSENT;
        network->weights[gate].kind = both ? LOOPCD_FLOATS : LOOPCD_ABSENT;
    }
}

static int32_t bind_weight(loopcd_network *network, const loopcd_checkpoint *checkpoint,
                           size_t index, char *error) {
    loopcd_weight *weight = &network->weights[index];
    char name[LOOPCD_NAME_MAX];
    weight->source = find_source(network, checkpoint, index, name);
    if (!weight->source)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s has no tensor %s",
                           loopcd_checkpoint_name(checkpoint), name);
    if (weight->matrix.encoding == LOOPCD_STORED)
        return view_source(network, index, &weight->matrix, error);
    if (!loopcd_checkpoint_is_packed(checkpoint))
        return view_source(network, index, &(loopcd_matrix){0}, error);
    if (weight->source->bytes.size != loopcd_weight_bytes(weight))
        return wrong_shape(weight->source, 1, loopcd_weight_bytes(weight), error);
    weight->matrix.data = weight->source->bytes.data;
    return LOOPCD_OK;
}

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
    LOOPCD_TRY(view_source(network, index, &job.from, error));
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

typedef struct {
    const loopcd_checkpoint *checkpoint;
    const loopcd_weight *weights;
    loopcd_counter n_bad;
} verifying;

static void verify_tile(void *argument, size_t index, size_t worker) {
    verifying *job = argument;
    const loopcd_tensor *source = job->weights[index].source;
    (void)worker;
    if (source && loopcd_packed_verify(job->checkpoint, source, NULL) != LOOPCD_OK)
        loopcd_counter_add(&job->n_bad, 1);
}

static int32_t verify_weights(const loopcd_checkpoint *checkpoint, const loopcd_weight *weights,
                              size_t n, const loopcd_team *team, char *error) {
    verifying job = {.checkpoint = checkpoint, .weights = weights};
    loopcd_parallel_for(team, verify_tile, &job, n);
    /* Again in order, for the message. */
    for (size_t i = 0; i < n && loopcd_counter_get(&job.n_bad) > 0; i++)
        if (weights[i].source)
            LOOPCD_TRY(loopcd_packed_verify(checkpoint, weights[i].source, error));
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
    LOOPCD_TRY(loopcd_checkpoint_index(checkpoint, error));
    if (network->shape.family->tensors[LOOPCD_VALUE_TABLE].name)
        find_value_tables(network, checkpoint);
    for (size_t i = 0; i < network->n_weights; i++)
        if (network->weights[i].kind != LOOPCD_ABSENT)
            LOOPCD_TRY(bind_weight(network, checkpoint, i, error));

    const size_t bytes = loopcd_load_bytes(network, packed);
    uint8_t *memory = loopcd_arena_alloc(arena, bytes, 1);
    if (!memory)
        return LOOPCD_FAIL(error, LOOPCD_OUT_OF_MEMORY, "out of memory for %zu MB of weights",
                           loopcd_ceil_div(bytes, 1000000));
    for (size_t i = 0; i < network->n_weights; i++) {
        if (packed && i % LOOPCD_N_LAYER_ROLES == 0)
            LOOPCD_TRY(verify_weights(checkpoint, network->weights + i,
                                      loopcd_min(LOOPCD_N_LAYER_ROLES, network->n_weights - i),
                                      team, error));
        const size_t owned = owned_bytes(&network->weights[i], packed);
        if (owned > 0)
            LOOPCD_TRY(convert_weight(network, checkpoint, i, team, memory, error));
        memory += owned;
        const double done = (double)(i + 1) / (double)network->n_weights;
        if (network->weights[i].kind == LOOPCD_MATRIX && options->progress.report &&
            options->progress.report(options->progress.user, done))
            return LOOPCD_FAIL(error, LOOPCD_CANCELLED, "cancelled while loading");
    }
    derive_decay(network, (float *)memory);
    return LOOPCD_OK;
}

int32_t loopcd_network_export(const loopcd_network *network, loopcd_arena *arena,
                              loopcd_tensor **tensors, size_t *n_tensors, char *error) {
    loopcd_tensor *list = loopcd_arena_alloc(arena, network->n_weights, sizeof *list);
    char *names = loopcd_arena_alloc(arena, network->n_weights, LOOPCD_NAME_MAX);
    if (!list || !names)
        return LOOPCD_NO_MEMORY(error, "the list of tensors");
    size_t n = 0;
    for (size_t i = 0; i < network->n_weights; i++) {
        const loopcd_weight *weight = &network->weights[i];
        if (weight->kind == LOOPCD_ABSENT)
            continue;
        char *name = names + n * LOOPCD_NAME_MAX;
        name_weight(network, i, true, name);
        /* Weights that share a tensor are in one layer, or among the model's own. */
        bool listed = false;
        for (size_t j = n - loopcd_min(n, LOOPCD_N_LAYER_ROLES); j < n; j++)
            listed |= strcmp(list[j].name, name) == 0;
        if (listed)
            continue;
        const size_t size = loopcd_weight_bytes(weight);
        list[n++] = weight->matrix.encoding == LOOPCD_STORED
                        ? *weight->source
                        : (loopcd_tensor){.name = name,
                                          .type = LOOPCD_U8,
                                          .type_name = "U8",
                                          .rank = 1,
                                          .shape = {size},
                                          .bytes = {weight->matrix.data, size}};
    }
    *tensors = list;
    *n_tensors = n;
    return LOOPCD_OK;
}
