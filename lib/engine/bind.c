#include "engine/bind.h"

#include "base/error.h"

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

int32_t loopcd_weight_source(const loopcd_network *network, size_t index, loopcd_matrix *out,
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
        return loopcd_weight_source(network, index, &weight->matrix, error);
    if (!loopcd_checkpoint_is_packed(checkpoint))
        return loopcd_weight_source(network, index, &(loopcd_matrix){0}, error);
    if (weight->source->bytes.size != loopcd_weight_bytes(weight))
        return wrong_shape(weight->source, 1, loopcd_weight_bytes(weight), error);
    weight->matrix.data = weight->source->bytes.data;
    return LOOPCD_OK;
}

int32_t loopcd_network_bind(loopcd_network *network, loopcd_checkpoint *checkpoint, char *error) {
    LOOPCD_TRY(loopcd_checkpoint_index(checkpoint, error));
    if (network->shape.family->tensors[LOOPCD_VALUE_TABLE].name)
        find_value_tables(network, checkpoint);
    for (size_t i = 0; i < network->n_weights; i++)
        if (network->weights[i].kind != LOOPCD_ABSENT)
            LOOPCD_TRY(bind_weight(network, checkpoint, i, error));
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
