#include "format/checkpoint.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "format/packed.h"
#include "format/safetensors.h"
#include "format/torch.h"

enum { CHECKPOINT_MAX_SHARDS = 1024 };

/* A file that the host gave, or that has been looked for in the folder. */
typedef struct checkpoint_entry {
    struct checkpoint_entry *older;
    loopcd_path_kind kind;
    loopcd_bytes bytes;
    loopcd_table shard; /* while the shards are being indexed */
    const char *name;   /* the end of the path */
    char path[];
} checkpoint_entry;

struct loopcd_checkpoint {
    loopcd_arena arena; /* holds the checkpoint too */
    const char *name;
    const char *folder; /* NULL for a packed file and for the host's memory */
    bool mapped, packed, indexed;
    checkpoint_entry *entries;
    loopcd_table table;
};

/* ---- Files ----------------------------------------------------------------------------------- */

/* Makes an entry, not yet listed, for `name` in `folder`. Either may be empty. */
static checkpoint_entry *checkpoint_new_entry(loopcd_checkpoint *checkpoint, const char *folder,
                                              const char *name) {
    const size_t length = strlen(folder);
    const char *const slash = length > 0 && *name && folder[length - 1] != '/' ? "/" : "";
    const size_t size = length + strlen(slash) + strlen(name) + 1;
    checkpoint_entry *const entry = loopcd_arena_alloc(&checkpoint->arena, 1, sizeof *entry + size);
    if (entry) {
        *entry = (checkpoint_entry){.older = checkpoint->entries};
        loopcd_format(entry->path, size, "%s%s%s", folder, slash, name);
        entry->name = entry->path + length + strlen(slash);
    }
    return entry;
}

static int32_t checkpoint_map(loopcd_checkpoint *checkpoint, const char *folder, const char *name,
                              checkpoint_entry **out, char *error) {
    checkpoint_entry *const entry = checkpoint_new_entry(checkpoint, folder, name);
    if (!entry)
        return LOOPCD_NO_MEMORY(error, name);
    LOOPCD_TRY(loopcd_file_map(entry->path, &checkpoint->arena.allocator, &entry->kind,
                               &entry->bytes, error));
    *out = checkpoint->entries = entry;
    return LOOPCD_OK;
}

static checkpoint_entry *checkpoint_known(const loopcd_checkpoint *checkpoint, const char *name) {
    checkpoint_entry *entry = checkpoint->entries;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->older;
    return entry;
}

/* Refuses what a download can leave in place of a file. */
static int32_t checkpoint_check_whole(const checkpoint_entry *entry, char *error) {
    if (entry->kind == LOOPCD_PATH_BROKEN_LINK)
        return LOOPCD_FAIL(error, LOOPCD_IO, "%s is a link to a missing file; download it again",
                           entry->path);
    if (loopcd_starts_with(entry->bytes, "version https://git-lfs."))
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT,
                           "%s is a Git LFS pointer, not the file itself; run git lfs pull",
                           entry->path);
    return LOOPCD_OK;
}

/* Finds a file of a folder or of the host's, or gives NULL. */
static int32_t checkpoint_find(loopcd_checkpoint *checkpoint, const char *name,
                               checkpoint_entry **out, char *error) {
    *out = NULL;
    checkpoint_entry *entry = checkpoint_known(checkpoint, name);
    if (!entry && checkpoint->folder)
        LOOPCD_TRY(checkpoint_map(checkpoint, checkpoint->folder, name, &entry, error));
    if (!entry)
        return LOOPCD_OK;
    LOOPCD_TRY(checkpoint_check_whole(entry, error));
    *out = entry->kind == LOOPCD_PATH_FILE ? entry : NULL;
    return LOOPCD_OK;
}

int32_t loopcd_checkpoint_file(loopcd_checkpoint *checkpoint, const char *name, loopcd_bytes *out,
                               char *error) {
    if (checkpoint->packed)
        return loopcd_packed_find_file(&checkpoint->table, name, out, error);
    checkpoint_entry *entry;
    const int32_t status = checkpoint_find(checkpoint, name, &entry, error);
    *out = entry ? entry->bytes : (loopcd_bytes){NULL, 0};
    return status;
}

int32_t loopcd_checkpoint_json(loopcd_checkpoint *checkpoint, const char *name, loopcd_arena *arena,
                               const loopcd_json **out, char *error) {
    *out = NULL;
    loopcd_bytes bytes;
    LOOPCD_TRY(loopcd_checkpoint_file(checkpoint, name, &bytes, error));
    if (!bytes.data)
        return LOOPCD_OK;
    const checkpoint_entry *const entry = checkpoint_known(checkpoint, name);
    const char *const path = entry ? entry->path : name;
    LOOPCD_TRY(loopcd_json_parse(bytes, path, arena, out, error));
    if ((*out)->type == LOOPCD_JSON_OBJECT)
        return LOOPCD_OK;
    char found[LOOPCD_JSON_BRIEF];
    return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s: found %s, expected a JSON object", path,
                       loopcd_json_brief(*out, found));
}

/* Whether a name that a file gave can only mean something inside the folder. */
static bool checkpoint_is_plain_name(loopcd_bytes name) {
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] < ' ' || strchr("/\\:", name.data[i]))
            return false;
    return name.size > 0 && name.size <= LOOPCD_MAX_NAME && name.data[0] != '.';
}

/* ---- Opening --------------------------------------------------------------------------------- */

static int32_t checkpoint_new(const loopcd_allocator *allocator, loopcd_checkpoint **out,
                              char *error) {
    loopcd_arena arena = {.allocator = *allocator};
    *out = loopcd_arena_alloc(&arena, 1, sizeof **out);
    if (!*out)
        return LOOPCD_NO_MEMORY(error, "a checkpoint");
    **out = (loopcd_checkpoint){.arena = arena};
    return LOOPCD_OK;
}

static int32_t checkpoint_keep_if(int32_t status, loopcd_checkpoint **checkpoint) {
    if (status != LOOPCD_OK) {
        loopcd_checkpoint_free(*checkpoint);
        *checkpoint = NULL;
    }
    return status;
}

static int32_t checkpoint_unpack(loopcd_checkpoint *checkpoint, loopcd_bytes file, char *error) {
    const char *const other = loopcd_starts_with(file, "GGUF")     ? "a GGUF file"
                              : loopcd_starts_with(file, "PK\3\4") ? "a ZIP or PyTorch archive"
                                                                   : NULL;
    if (other)
        return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED,
                           "%s is %s, expected a model's folder or a packed model",
                           checkpoint->name, other);
    if (file.size > 8 && file.data[8] != '{')
        return LOOPCD_FAIL(
            error, LOOPCD_CORRUPT,
            "%s is damaged or of another kind, expected a model's folder or a packed model",
            checkpoint->name);
    checkpoint->packed = checkpoint->indexed = true;
    return loopcd_packed_read(file, checkpoint->name, &checkpoint->arena, &checkpoint->table,
                              error);
}

/* In Hugging Face's cache, a repository's folder names its current snapshot in refs/main. */
static int32_t checkpoint_enter_snapshot(loopcd_checkpoint *checkpoint, char *error) {
    loopcd_bytes revision;
    LOOPCD_TRY(loopcd_checkpoint_file(checkpoint, "refs/main", &revision, error));
    if (!checkpoint_is_plain_name(revision))
        return LOOPCD_OK;
    char name[sizeof "snapshots/" + LOOPCD_MAX_NAME];
    loopcd_format(name, sizeof name, "snapshots/%.*s", (int)revision.size,
                  (const char *)revision.data);
    checkpoint_entry *snapshot;
    LOOPCD_TRY(checkpoint_map(checkpoint, checkpoint->folder, name, &snapshot, error));
    if (snapshot->kind == LOOPCD_PATH_FOLDER)
        checkpoint->folder = snapshot->path;
    return LOOPCD_OK;
}

static int32_t checkpoint_from_path(loopcd_checkpoint *checkpoint, const char *path, char *error) {
    checkpoint->mapped = true;
    checkpoint_entry *top;
    LOOPCD_TRY(checkpoint_map(checkpoint, path, "", &top, error));
    checkpoint->name = top->path;
    LOOPCD_TRY(checkpoint_check_whole(top, error));
    if (top->kind == LOOPCD_PATH_ABSENT)
        return LOOPCD_FAIL(error, LOOPCD_IO, "cannot open %s: no such file or folder", path);
    if (top->kind == LOOPCD_PATH_FILE)
        return checkpoint_unpack(checkpoint, top->bytes, error);
    checkpoint->folder = top->path;
    return checkpoint_enter_snapshot(checkpoint, error);
}

int32_t loopcd_checkpoint_open(const char *path, const loopcd_allocator *allocator,
                               loopcd_checkpoint **out, char *error) {
    *out = NULL;
    if (!path || !*path)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "the path is %s, expected a model's folder or a packed model",
                           path ? "empty" : "NULL");
    LOOPCD_TRY(checkpoint_new(allocator, out, error));
    return checkpoint_keep_if(checkpoint_from_path(*out, path, error), out);
}

static int32_t checkpoint_from_memory(loopcd_checkpoint *checkpoint, const char *const *names,
                                      const void *const *contents, const size_t *sizes,
                                      size_t n_files, char *error) {
    checkpoint->name = "the model in memory";
    for (size_t i = 0; i < n_files; i++) {
        if ((names && !names[i]) || (!contents[i] && sizes[i] > 0))
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "file %zu has a NULL name or contents",
                               i);
        const loopcd_bytes bytes = {contents[i] ? contents[i] : "", sizes[i]};
        if (!names)
            return checkpoint_unpack(checkpoint, bytes, error);
        if (checkpoint_known(checkpoint, names[i]))
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is given twice", names[i]);
        checkpoint_entry *const entry = checkpoint_new_entry(checkpoint, "", names[i]);
        if (!entry)
            return LOOPCD_NO_MEMORY(error, names[i]);
        entry->kind = LOOPCD_PATH_FILE;
        entry->bytes = bytes;
        checkpoint->entries = entry;
    }
    return LOOPCD_OK;
}

int32_t loopcd_checkpoint_open_memory(const char *const *names, const void *const *contents,
                                      const size_t *sizes, size_t n_files,
                                      const loopcd_allocator *allocator, loopcd_checkpoint **out,
                                      char *error) {
    *out = NULL;
    if (!contents || !sizes)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "contents or sizes is NULL");
    if (n_files == 0 || (!names && n_files > 1))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "found %zu files, expected a folder's with names or one packed file",
                           n_files);
    LOOPCD_TRY(checkpoint_new(allocator, out, error));
    return checkpoint_keep_if(checkpoint_from_memory(*out, names, contents, sizes, n_files, error),
                              out);
}

void loopcd_checkpoint_free(loopcd_checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    if (checkpoint->mapped)
        for (const checkpoint_entry *entry = checkpoint->entries; entry; entry = entry->older)
            loopcd_file_unmap(entry->bytes);
    loopcd_arena_free(&checkpoint->arena);
}

const char *loopcd_checkpoint_name(const loopcd_checkpoint *checkpoint) {
    return checkpoint->name;
}

bool loopcd_checkpoint_is_packed(const loopcd_checkpoint *checkpoint) {
    return checkpoint->packed;
}

size_t loopcd_checkpoint_bytes(const loopcd_checkpoint *checkpoint) {
    return checkpoint->arena.bytes;
}

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef struct {
    loopcd_checkpoint *checkpoint;
    const checkpoint_entry *index;
    loopcd_table_reader *read;
    loopcd_arena scratch;
    size_t n_shards;
    bool spared; /* the one tensor that may be missing was */
} checkpoint_sharding;

/* A head that repeats the embedding is often alone in the last shard, which may be left out. */
static int32_t checkpoint_is_spare(checkpoint_sharding *s, const loopcd_json *key, bool *spare,
                                   char *error) {
    *spare = loopcd_json_is(key, "lm_head.weight");
    const loopcd_json *config = NULL;
    if (*spare)
        LOOPCD_TRY(
            loopcd_checkpoint_json(s->checkpoint, "config.json", &s->scratch, &config, error));
    const loopcd_json *const tied = loopcd_json_get(config, "tie_word_embeddings");
    *spare = *spare && !(tied && tied->type == LOOPCD_JSON_FALSE);
    return LOOPCD_OK;
}

/* Adds the tensor of one member of the index's weight_map. */
static int32_t checkpoint_resolve(checkpoint_sharding *s, const loopcd_json *key, char *error) {
    const loopcd_json *const value = key + 1;
    char name[LOOPCD_MAX_NAME + 1];
    if (value->type != LOOPCD_JSON_STRING || !checkpoint_is_plain_name(loopcd_json_bytes(value)))
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT,
                           "%s: found the shard %s, expected the name of a file in the same folder",
                           s->index->path, loopcd_json_brief(value, name));
    loopcd_format(name, sizeof name, "%.*s", (int)value->size, value->text);

    checkpoint_entry *file;
    LOOPCD_TRY(checkpoint_find(s->checkpoint, name, &file, error));
    if (!file) {
        bool spare = false;
        if (!s->spared)
            LOOPCD_TRY(checkpoint_is_spare(s, key, &spare, error));
        s->spared = true;
        return spare ? LOOPCD_OK
                     : LOOPCD_FAIL(error, LOOPCD_IO,
                                   "%s: the shard %s is missing; the download may be incomplete",
                                   s->checkpoint->name, name);
    }
    if (!file->shard.file) {
        if (++s->n_shards > CHECKPOINT_MAX_SHARDS)
            return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED, "%s: over the limit of %d shards",
                               s->index->path, CHECKPOINT_MAX_SHARDS);
        LOOPCD_TRY(s->read(file->bytes, file->path, &s->scratch, &file->shard, error));
    }

    loopcd_tensor *tensor;
    LOOPCD_TRY(loopcd_table_add(&s->checkpoint->table, loopcd_json_bytes(key), &tensor, error));
    const char *const kept_name = tensor->name;
    const loopcd_tensor *const found = loopcd_table_find(&file->shard, kept_name);
    if (!found)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s has no tensor %s, though %s puts it there",
                           file->path, kept_name, s->index->name);
    *tensor = *found;
    tensor->name = kept_name;
    return LOOPCD_OK;
}

static int32_t checkpoint_gather(checkpoint_sharding *s, char *error) {
    const loopcd_json *root;
    LOOPCD_TRY(loopcd_json_parse(s->index->bytes, s->index->path, &s->scratch, &root, error));
    const loopcd_json *const map = loopcd_json_get(root, "weight_map");
    char brief[LOOPCD_JSON_BRIEF];
    if (!map || map->type != LOOPCD_JSON_OBJECT)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s: weight_map is %s, expected an object",
                           s->index->path, loopcd_json_brief(map, brief));
    const loopcd_json *const end = loopcd_json_next(map);
    size_t name_bytes = 0;
    for (const loopcd_json *key = map + 1; key < end; key = loopcd_json_next(key + 1))
        name_bytes += key->size;
    loopcd_table *const table = &s->checkpoint->table;
    LOOPCD_TRY(loopcd_table_start(table, s->index->path, map->size, name_bytes,
                                  &s->checkpoint->arena, error));
    for (const loopcd_json *key = map + 1; key < end; key = loopcd_json_next(key + 1))
        LOOPCD_TRY(checkpoint_resolve(s, key, error));
    return loopcd_table_finish(table, error);
}

static int32_t checkpoint_read_shards(loopcd_checkpoint *checkpoint, const checkpoint_entry *index,
                                      loopcd_table_reader *read, char *error) {
    checkpoint_sharding sharding = {.checkpoint = checkpoint, .index = index, .read = read};
    sharding.scratch.allocator = checkpoint->arena.allocator;
    const int32_t status = checkpoint_gather(&sharding, error);
    for (checkpoint_entry *entry = checkpoint->entries; entry; entry = entry->older)
        entry->shard.file = NULL;
    loopcd_arena_free(&sharding.scratch);
    return status;
}

int32_t loopcd_checkpoint_index(loopcd_checkpoint *checkpoint, char *error) {
    /* In the order in which the publishers' own loaders look. */
    static const char names[][32] = {"model.safetensors", "model.safetensors.index.json",
                                     "pytorch_model.bin", "pytorch_model.bin.index.json",
                                     "model.pt",          "model.bin"};
    for (size_t i = 0; i < LOOPCD_COUNT(names) && !checkpoint->indexed; i++) {
        checkpoint_entry *file;
        LOOPCD_TRY(checkpoint_find(checkpoint, names[i], &file, error));
        if (!file)
            continue;
        loopcd_table_reader *const read =
            strstr(names[i], ".safetensors") ? loopcd_safetensors_read : loopcd_torch_read;
        LOOPCD_TRY(
            strstr(names[i], ".index.json")
                ? checkpoint_read_shards(checkpoint, file, read, error)
                : read(file->bytes, file->path, &checkpoint->arena, &checkpoint->table, error));
        checkpoint->indexed = true;
    }
    if (!checkpoint->indexed)
        return LOOPCD_FAIL(
            error, LOOPCD_IO,
            "%s has no weights: expected %s, %s or %s; the download may be incomplete",
            checkpoint->name, names[0], names[1], names[2]);
    return LOOPCD_OK;
}

const loopcd_tensor *loopcd_checkpoint_tensor(const loopcd_checkpoint *checkpoint,
                                              const char *name) {
    return checkpoint->indexed ? loopcd_table_find(&checkpoint->table, name) : NULL;
}

int32_t loopcd_checkpoint_verify(const loopcd_checkpoint *checkpoint, const loopcd_tensor *tensor,
                                 char *error) {
    return checkpoint->packed ? loopcd_packed_check(&checkpoint->table, tensor->name, error)
                              : LOOPCD_OK;
}

void loopcd_checkpoint_evict(const loopcd_checkpoint *checkpoint, const void *data, size_t size) {
    /* Evicting anything but a mapped file would erase it. */
    for (const checkpoint_entry *entry = checkpoint->entries; entry; entry = entry->older) {
        const size_t offset = (uintptr_t)data - (uintptr_t)entry->bytes.data;
        if (checkpoint->mapped && offset < entry->bytes.size)
            loopcd_file_evict(data, loopcd_min(size, entry->bytes.size - offset));
    }
}
