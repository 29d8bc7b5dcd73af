/* Reads the packed file. */
#include "format/packed.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/number.h"
#include "format/checksum.h"
#include "format/json.h"
#include "format/safetensors.h"

static int32_t packed_compare(const loopcd_table *table, size_t number, loopcd_bytes bytes,
                              const char *what, char *error) {
    const uint8_t *const sums = table->tensors[table->count - 1].bytes.data;
    if (loopcd_checksum(bytes) ==
        loopcd_little_endian(sums + number * LOOPCD_PACKED_SUM, LOOPCD_PACKED_SUM))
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
    loopcd_format(key, sizeof key, LOOPCD_PACKED_FILE "%s", name);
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
    const loopcd_tensor *const sums = loopcd_table_find(table, LOOPCD_PACKED_CHECKSUMS);
    if (!sums || sums != &table->tensors[count - 1] ||
        sums->bytes.size != (count + 1) * LOOPCD_PACKED_SUM)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s is damaged: it does not end with checksums",
                           name);
    const loopcd_bytes list = {sums->bytes.data, count * LOOPCD_PACKED_SUM};
    LOOPCD_TRY(packed_compare(table, count, list, "the list of checksums", error));
    LOOPCD_TRY(packed_compare(table, count - 1, file.head, "the header", error));
    for (size_t i = 0; i < count; i++)
        if (loopcd_starts_with(loopcd_bytes_of(table->tensors[i].name), LOOPCD_PACKED_PADDING))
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
