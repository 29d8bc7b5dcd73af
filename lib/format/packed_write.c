/* Writes the packed file. */
#include "format/packed.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "format/checksum.h"
#include "format/safetensors.h"

#include <math.h>

enum {
    PACKED_PIECE = 8 << 20,  /* written between two reports of progress */
    PACKED_ENTRY_TEXT = 256, /* the most header that a tensor takes, apart from its name */
};

static int32_t packed_add_bytes(loopcd_table *table, const char *name, loopcd_bytes bytes,
                                loopcd_tensor **out, char *error) {
    LOOPCD_TRY(loopcd_table_add(table, loopcd_bytes_of(name), out, error));
    (*out)->type = LOOPCD_U8;
    (*out)->rank = 1;
    (*out)->shape[0] = bytes.size;
    (*out)->bytes = bytes;
    return LOOPCD_OK;
}

/* Adds a tensor, and the padding that aligns the next. */
static int32_t packed_add(loopcd_table *table, const char *prefix, const loopcd_tensor *tensor,
                          char *error) {
    static const uint8_t zeros[LOOPCD_ALIGNMENT] = {0};
    char name[LOOPCD_MAX_NAME + 2];
    loopcd_format(name, sizeof name, "%s%s", prefix, tensor->name);
    bool plain = true;
    for (const char *at = name; *at; at++)
        plain &= *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\';
    if (!plain || tensor->type == LOOPCD_OTHER_TYPE ||
        loopcd_tensor_elements(tensor) * loopcd_dtype_size(tensor->type) != tensor->bytes.size)
        return LOOPCD_FAIL(
            error, LOOPCD_BAD_ARGUMENT,
            "%s: cannot pack %s: expected a plain name, and bytes that fit the shape", table->file,
            name);

    loopcd_tensor *added;
    LOOPCD_TRY(loopcd_table_add(table, loopcd_bytes_of(name), &added, error));
    const char *const kept_name = added->name;
    *added = *tensor;
    added->name = kept_name;

    const loopcd_bytes padding = {zeros, (0 - tensor->bytes.size) % LOOPCD_ALIGNMENT};
    loopcd_format(name, sizeof name, LOOPCD_PACKED_PADDING "%zu", table->count - 1);
    return padding.size > 0 ? packed_add_bytes(table, name, padding, &added, error) : LOOPCD_OK;
}

/* Lists all that the file will hold. The last tensor's bytes are `sums`, still to be filled in. */
static int32_t packed_plan(const char *path, const loopcd_packing *plan, loopcd_arena *arena,
                           loopcd_table *table, uint64_t **sums, char *error) {
    const loopcd_packed_file *files = plan->files;
    const size_t most = 2 * (plan->n_files + plan->n_tensors) + 1;
    LOOPCD_TRY(loopcd_table_start(table, path, most, SIZE_MAX, arena, error));
    for (size_t i = 0; i < plan->n_files; i++) {
        const loopcd_tensor file = {.name = files[i].name,
                                    .type = LOOPCD_U8,
                                    .rank = 1,
                                    .shape = {files[i].bytes.size},
                                    .bytes = files[i].bytes};
        LOOPCD_TRY(packed_add(table, LOOPCD_PACKED_FILE, &file, error));
    }
    for (size_t i = 0; i < plan->n_tensors; i++)
        LOOPCD_TRY(packed_add(table, "", &plan->tensors[i], error));

    const size_t n_sums = table->count + 2;
    *sums = loopcd_arena_alloc(arena, n_sums, LOOPCD_PACKED_SUM);
    if (!*sums)
        return LOOPCD_NO_MEMORY(error, path);
    loopcd_tensor *last;
    const loopcd_bytes bytes = {(const uint8_t *)*sums, n_sums * LOOPCD_PACKED_SUM};
    LOOPCD_TRY(packed_add_bytes(table, LOOPCD_PACKED_CHECKSUMS, bytes, &last, error));
    return loopcd_table_finish(table, error);
}

/* Spells the header after its size, padded with spaces so that the data is aligned. */
static int32_t packed_head(const loopcd_table *table, loopcd_arena *arena, loopcd_bytes *head,
                           size_t *data_size, char *error) {
    const size_t capacity = (table->count + 1) * (LOOPCD_MAX_NAME + PACKED_ENTRY_TEXT);
    char *const text = loopcd_arena_alloc(arena, capacity, 1);
    if (!text)
        return LOOPCD_NO_MEMORY(error, table->file);
    size_t at = 8, offset = 0;
    at += loopcd_format(text + at, capacity - at,
                        "{\"__metadata__\":{\"format\":\"loopcd\",\"version\":\"%d\"}",
                        LOOPCD_PACKED_VERSION);
    for (size_t i = 0; i < table->count; i++) {
        const loopcd_tensor *const tensor = &table->tensors[i];
        at += loopcd_format(text + at, capacity - at, ",\"%s\":{\"dtype\":\"%s\",\"shape\":[",
                            tensor->name, loopcd_dtype_name(tensor->type));
        for (size_t d = 0; d < tensor->rank; d++)
            at += loopcd_format(text + at, capacity - at, "%s%zu", d ? "," : "", tensor->shape[d]);
        at += loopcd_format(text + at, capacity - at, "],\"data_offsets\":[%zu,%zu]}", offset,
                            offset + tensor->bytes.size);
        offset += tensor->bytes.size;
    }
    text[at++] = '}';
    *head = (loopcd_bytes){(const uint8_t *)text, loopcd_round_up(at, LOOPCD_ALIGNMENT)};
    memset(text + at, ' ', head->size - at);
    const uint64_t header_size = head->size - 8;
    memcpy(text, &header_size, 8);
    *data_size = offset;
    return LOOPCD_OK;
}

/* The calling thread writes the tensors while any others find their checksums. */
typedef struct {
    const loopcd_packing *plan;
    loopcd_table table;
    uint64_t *sums;
    loopcd_bytes head;
    size_t n_written, total; /* bytes of tensors */
    loopcd_writer *writer;
    int32_t status;
    loopcd_counter abandoned;
    char *error;
} packer;

static int32_t packed_emit(packer *call, const loopcd_tensor *first, const loopcd_tensor *end) {
    const loopcd_packing *plan = call->plan;
    for (const loopcd_tensor *tensor = first; tensor < end; tensor++)
        for (size_t at = 0; at < tensor->bytes.size; at += PACKED_PIECE) {
            const size_t size = loopcd_min(tensor->bytes.size - at, PACKED_PIECE);
            LOOPCD_TRY(
                loopcd_writer_append(call->writer, tensor->bytes.data + at, size, call->error));
            call->n_written += size;
            if (plan->progress &&
                plan->progress(plan->user, (double)call->n_written / (double)call->total) != 0)
                return LOOPCD_FAIL(call->error, LOOPCD_CANCELLED, "cancelled while writing %s",
                                   call->table.file);
        }
    return LOOPCD_OK;
}

static void packed_emit_errand(void *argument) {
    packer *call = argument;
    const loopcd_table *table = &call->table;
    call->status = packed_emit(call, table->tensors, table->tensors + table->count - 1);
    loopcd_counter_add(&call->abandoned, call->status != LOOPCD_OK);
}

static void packed_sum_tile(void *argument, size_t tile, size_t worker) {
    packer *call = argument;
    (void)worker;
    if (!loopcd_counter_get(&call->abandoned))
        call->sums[tile] = loopcd_checksum(
            tile + 1 < call->table.count ? call->table.tensors[tile].bytes : call->head);
}

/* These two write all but the last tensor, and find all but the last checksum. */
static int32_t packed_side_by_side(packer *call) {
    loopcd_job job;
    loopcd_job_start(&job, call->plan->team->n_workers, packed_sum_tile, call, call->table.count);
    job.errand = packed_emit_errand;
    loopcd_job_run(&job, call->plan->team, INFINITY);
    return call->status;
}

/* With no thread to work beside it, a tensor is written while its checksum has it in the cache. */
static int32_t packed_in_turn(packer *call) {
    for (size_t i = 0; i < call->table.count; i++) {
        packed_sum_tile(call, i, 0);
        if (i + 1 < call->table.count)
            LOOPCD_TRY(packed_emit(call, call->table.tensors + i, call->table.tensors + i + 1));
    }
    return LOOPCD_OK;
}

static int32_t packed_fill(void *argument) {
    packer *call = argument;
    const size_t count = call->table.count;
    LOOPCD_TRY(loopcd_writer_append(call->writer, call->head.data, call->head.size, call->error));
    LOOPCD_TRY(call->plan->team->crew ? packed_side_by_side(call) : packed_in_turn(call));
    call->sums[count] =
        loopcd_checksum((loopcd_bytes){(uint8_t *)call->sums, count * LOOPCD_PACKED_SUM});
    return packed_emit(call, call->table.tensors + count - 1, call->table.tensors + count);
}

static int32_t packed_write(packer *call, const char *path, loopcd_arena *arena) {
    LOOPCD_TRY(packed_plan(path, call->plan, arena, &call->table, &call->sums, call->error));
    LOOPCD_TRY(packed_head(&call->table, arena, &call->head, &call->total, call->error));
    LOOPCD_TRY(loopcd_writer_open(path, &arena->allocator, &call->writer, call->error));
    const int32_t status = loopcd_team_gather(call->plan->team, packed_fill, call);
    return loopcd_writer_close(call->writer, status, call->error);
}

int32_t loopcd_packed_write(const char *path, const loopcd_packing *plan,
                            const loopcd_allocator *allocator, char *error) {
    loopcd_arena arena = {.allocator = *allocator};
    packer call = {.plan = plan};
    call.error = error;
    const int32_t status = packed_write(&call, path, &arena);
    loopcd_arena_free(&arena);
    return status;
}
