#include "format/packed.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "base/number.h"
#include "format/checksum.h"
#include "format/json.h"
#include "format/safetensors.h"

#define PACKED_FILE "file:"
#define PACKED_PADDING "padding:"
#define PACKED_CHECKSUMS "checksums"

enum {
    PACKED_SUM = sizeof(uint64_t),
    PACKED_PIECE = 8 << 20,  /* written between two reports of progress */
    PACKED_ENTRY_TEXT = 256, /* the most header that a tensor takes, apart from its name */
};

/* ---- Writing --------------------------------------------------------------------------------- */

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
    loopcd_format(name, sizeof name, PACKED_PADDING "%zu", table->count - 1);
    return padding.size > 0 ? packed_add_bytes(table, name, padding, &added, error) : LOOPCD_OK;
}

/* Lists all that the file will hold. The last tensor's bytes are `sums`, still to be filled in. */
static int32_t packed_plan(const char *path, const loopcd_packed_file *files, size_t n_files,
                           const loopcd_tensor *tensors, size_t n_tensors, loopcd_arena *arena,
                           loopcd_table *table, uint64_t **sums, char *error) {
    const size_t most = 2 * (n_files + n_tensors) + 1;
    LOOPCD_TRY(loopcd_table_start(table, path, most, SIZE_MAX, arena, error));
    for (size_t i = 0; i < n_files; i++) {
        const loopcd_tensor file = {.name = files[i].name,
                                    .type = LOOPCD_U8,
                                    .rank = 1,
                                    .shape = {files[i].bytes.size},
                                    .bytes = files[i].bytes};
        LOOPCD_TRY(packed_add(table, PACKED_FILE, &file, error));
    }
    for (size_t i = 0; i < n_tensors; i++)
        LOOPCD_TRY(packed_add(table, "", &tensors[i], error));

    const size_t n_sums = table->count + 2;
    *sums = loopcd_arena_alloc(arena, n_sums, PACKED_SUM);
    if (!*sums)
        return LOOPCD_NO_MEMORY(error, path);
    loopcd_tensor *last;
    const loopcd_bytes bytes = {(const uint8_t *)*sums, n_sums * PACKED_SUM};
    LOOPCD_TRY(packed_add_bytes(table, PACKED_CHECKSUMS, bytes, &last, error));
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

static int32_t packed_emit(const loopcd_table *table, uint64_t *sums, loopcd_arena *arena,
                           loopcd_writer *writer, loopcd_progress_fn *progress, void *user,
                           char *error) {
    loopcd_bytes head;
    size_t total, done = 0;
    LOOPCD_TRY(packed_head(table, arena, &head, &total, error));
    LOOPCD_TRY(loopcd_writer_append(writer, head.data, head.size, error));
    for (size_t i = 0; i < table->count; i++) {
        const loopcd_bytes bytes = table->tensors[i].bytes;
        if (i + 1 < table->count) {
            sums[i] = loopcd_checksum(bytes);
        } else {
            sums[i] = loopcd_checksum(head);
            sums[i + 1] = loopcd_checksum((loopcd_bytes){bytes.data, bytes.size - PACKED_SUM});
        }
        for (size_t at = 0; at < bytes.size; at += PACKED_PIECE) {
            const size_t size = loopcd_min(bytes.size - at, PACKED_PIECE);
            LOOPCD_TRY(loopcd_writer_append(writer, bytes.data + at, size, error));
            done += size;
            if (progress && progress(user, (double)done / (double)total) != 0)
                return LOOPCD_FAIL(error, LOOPCD_CANCELLED, "cancelled while writing %s",
                                   table->file);
        }
    }
    return LOOPCD_OK;
}

int32_t loopcd_packed_write(const char *path, const loopcd_packed_file *files, size_t n_files,
                            const loopcd_tensor *tensors, size_t n_tensors,
                            const loopcd_allocator *allocator, loopcd_progress_fn *progress,
                            void *user, char *error) {
    loopcd_arena arena = {.allocator = *allocator};
    loopcd_table table;
    uint64_t *sums = NULL;
    loopcd_writer *writer = NULL;
    int32_t status =
        packed_plan(path, files, n_files, tensors, n_tensors, &arena, &table, &sums, error);
    if (status == LOOPCD_OK)
        status = loopcd_writer_open(path, allocator, &writer, error);
    if (status == LOOPCD_OK) {
        status = packed_emit(&table, sums, &arena, writer, progress, user, error);
        status = loopcd_writer_close(writer, status, error);
    }
    loopcd_arena_free(&arena);
    return status;
}

/* ---- Reading --------------------------------------------------------------------------------- */

static int32_t packed_compare(const loopcd_table *table, size_t number, loopcd_bytes bytes,
                              const char *what, char *error) {
    const uint8_t *const sums = table->tensors[table->count - 1].bytes.data;
    if (loopcd_checksum(bytes) == loopcd_little_endian(sums + number * PACKED_SUM, PACKED_SUM))
        return LOOPCD_OK;
    return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s is damaged: %s does not match its checksum",
                       table->file, what);
}

int32_t loopcd_packed_check(const loopcd_table *table, const char *name, char *error) {
    const loopcd_tensor *const tensor = loopcd_table_find(table, name);
    if (!tensor)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s has no tensor %s", table->file, name);
    return packed_compare(table, (size_t)(tensor - table->tensors), tensor->bytes, name, error);
}

int32_t loopcd_packed_find_file(const loopcd_table *table, const char *name, loopcd_bytes *out,
                                char *error) {
    char key[LOOPCD_MAX_NAME + 2];
    loopcd_format(key, sizeof key, PACKED_FILE "%s", name);
    const loopcd_tensor *const file = loopcd_table_find(table, key);
    *out = file ? file->bytes : (loopcd_bytes){NULL, 0};
    return file ? loopcd_packed_check(table, key, error) : LOOPCD_OK;
}

static int32_t packed_check_version(const loopcd_safetensors *file, char *error) {
    const loopcd_json *const metadata = loopcd_json_get(file->header, "__metadata__");
    if (!loopcd_json_is(loopcd_json_get(metadata, "format"), "loopcd"))
        return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED,
                           "%s is not a packed model; to open a publisher's safetensors, give the "
                           "folder that holds them and config.json",
                           file->name);
    const loopcd_json *const text = loopcd_json_get(metadata, "version");
    uint64_t version = 0;
    if (text && text->type == LOOPCD_JSON_STRING)
        loopcd_read_integer(text->text, text->size, &version);
    if (version == 0)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s is damaged: it has no format version",
                           file->name);
    if (version > LOOPCD_PACKED_VERSION)
        return LOOPCD_FAIL(
            error, LOOPCD_UNSUPPORTED,
            "%s was packed by a newer loopcd: found format version %llu, expected %d", file->name,
            (unsigned long long)version, LOOPCD_PACKED_VERSION);
    return LOOPCD_OK;
}

static int32_t packed_list(loopcd_bytes bytes, const char *name, loopcd_arena *scratch,
                           loopcd_arena *arena, loopcd_table *table, char *error) {
    loopcd_safetensors file;
    LOOPCD_TRY(loopcd_safetensors_open(bytes, name, scratch, &file, error));
    LOOPCD_TRY(packed_check_version(&file, error));
    LOOPCD_TRY(loopcd_safetensors_list(&file, arena, table, error));

    const size_t count = table->count;
    const loopcd_tensor *const sums = loopcd_table_find(table, PACKED_CHECKSUMS);
    if (!sums || sums != &table->tensors[count - 1] || sums->bytes.size != (count + 1) * PACKED_SUM)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s is damaged: it does not end with checksums",
                           name);
    const loopcd_bytes list = {sums->bytes.data, count * PACKED_SUM};
    LOOPCD_TRY(packed_compare(table, count, list, "the list of checksums", error));
    LOOPCD_TRY(packed_compare(table, count - 1, file.head, "the header", error));
    for (size_t i = 0; i < count; i++)
        if (loopcd_starts_with(loopcd_bytes_of(table->tensors[i].name), PACKED_PADDING))
            LOOPCD_TRY(loopcd_packed_check(table, table->tensors[i].name, error));
    return LOOPCD_OK;
}

int32_t loopcd_packed_read(loopcd_bytes file, const char *name, loopcd_arena *arena,
                           loopcd_table *out, char *error) {
    loopcd_arena scratch = {.allocator = arena->allocator};
    const int32_t status = packed_list(file, name, &scratch, arena, out, error);
    loopcd_arena_free(&scratch);
    return status;
}
