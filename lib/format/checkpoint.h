/* A model's files and tensors, whether they are a folder, a packed file or the host's memory. */
#ifndef LOOPCD_FORMAT_CHECKPOINT_H
#define LOOPCD_FORMAT_CHECKPOINT_H

#include "format/json.h"
#include "format/tensor.h"

typedef struct loopcd_checkpoint loopcd_checkpoint;

/* Neither reads a folder's files yet. The arguments are those of the public functions. */
int32_t loopcd_checkpoint_open(const char *path, const loopcd_allocator *allocator,
                               loopcd_checkpoint **out, char *error);
int32_t loopcd_checkpoint_open_memory(const char *const *names, const void *const *contents,
                                      const size_t *sizes, size_t n_files,
                                      const loopcd_allocator *allocator, loopcd_checkpoint **out,
                                      char *error);
void loopcd_checkpoint_free(loopcd_checkpoint *checkpoint);

/* The path, or a phrase for the host's memory, for messages. */
const char *loopcd_checkpoint_name(const loopcd_checkpoint *checkpoint);
bool loopcd_checkpoint_is_packed(const loopcd_checkpoint *checkpoint);

/* The bytes that it holds from the allocator now. */
size_t loopcd_checkpoint_bytes(const loopcd_checkpoint *checkpoint);

/* Finds a file such as "config.json", which stays readable while the checkpoint lives. An absent
 * file is no failure, and gives NULL data. Asking again for a name gives the same answer and
 * changes nothing, so threads may do that at once. */
int32_t loopcd_checkpoint_file(loopcd_checkpoint *checkpoint, const char *name, loopcd_bytes *out,
                               char *error);

/* The same, parsed into `arena` as an object; an absent file gives NULL. */
int32_t loopcd_checkpoint_json(loopcd_checkpoint *checkpoint, const char *name, loopcd_arena *arena,
                               const loopcd_json **out, char *error);

/* Finds the weight files and lists their tensors. */
int32_t loopcd_checkpoint_index(loopcd_checkpoint *checkpoint, char *error);

/* A tensor of an indexed checkpoint, or NULL. */
const loopcd_tensor *loopcd_checkpoint_tensor(const loopcd_checkpoint *checkpoint,
                                              const char *name);

/* Checks one tensor of a packed checkpoint against its checksum. The header and the small files are
 * checked as they are read. */
int32_t loopcd_checkpoint_verify(const loopcd_checkpoint *checkpoint, const loopcd_tensor *tensor,
                                 char *error);

/* loopcd_file_evict, unless the bytes are the host's. */
void loopcd_checkpoint_evict(const loopcd_checkpoint *checkpoint, const void *data, size_t size);

#endif
