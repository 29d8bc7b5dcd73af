/* The packed file: a safetensors container with a format version, checksums, every tensor at a
 * multiple of 64 bytes, and a folder's small files as byte tensors.
 *
 *     __metadata__    {"format": "loopcd", "version": "2"}
 *     file:NAME       a small file
 *     padding:N       zeros after tensor number N, since safetensors allows no gaps
 *     checksums       the last tensor: little-endian XXH64 of each tensor before it in the header's
 *                     order, then of the header with its size, then of all those checksums */
#ifndef LOOPCD_FORMAT_PACKED_H
#define LOOPCD_FORMAT_PACKED_H

#include "base/parallel.h"
#include "format/table.h"

/* Raise it whenever the container, or the meaning of any tensor's bytes, changes. */
/* Version 1 is read alike. Its int4 scales were fitted to levels up to 2/127 away, which costs it
 * no accuracy. */
#define LOOPCD_PACKED_VERSION 2

#define LOOPCD_PACKED_FILE "file:"
#define LOOPCD_PACKED_PADDING "padding:"
#define LOOPCD_PACKED_CHECKSUMS "checksums"
#define LOOPCD_PACKED_SUM sizeof(uint64_t)

typedef struct {
    const char *name;
    loopcd_bytes bytes;
} loopcd_packed_file;

typedef struct {
    const loopcd_packed_file *files;
    const loopcd_tensor *tensors;
    size_t n_files, n_tensors;
    loopcd_team *team;
    loopcd_progress_fn *progress; /* may be NULL */
    void *user;
} loopcd_packing;

/* Writes the container atomically. */
int32_t loopcd_packed_write(const char *path, const loopcd_packing *plan,
                            const loopcd_allocator *allocator, char *error);

/* Checks the version, the header and the padding, and lists the tensors. The table lives in `arena`
 * and borrows `file` and `name`. */
int32_t loopcd_packed_read(loopcd_bytes file, const char *name, loopcd_arena *arena,
                           loopcd_table *out, char *error);

/* Finds and checks a small file. An absent one is no failure, and gives NULL data. */
int32_t loopcd_packed_find_file(const loopcd_table *table, const char *name, loopcd_bytes *out,
                                char *error);

/* Checks the tensor called `name` against its checksum. */
int32_t loopcd_packed_check(const loopcd_table *table, const char *name, char *error);

#endif
