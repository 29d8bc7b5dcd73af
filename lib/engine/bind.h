/* Matches a network's weights with the tensors of a checkpoint or a packed file, by name. */
#ifndef LOOPCD_ENGINE_BIND_H
#define LOOPCD_ENGINE_BIND_H

#include "engine/network.h"

#define LOOPCD_NAME_MAX 96

/* Finds every weight's tensor, and checks its type and shape. */
int32_t loopcd_network_bind(loopcd_network *network, loopcd_checkpoint *checkpoint, char *error);

/* Weight number `index`'s part of its tensor, as it is stored. */
int32_t loopcd_weight_source(const loopcd_network *network, size_t index, loopcd_matrix *out,
                             char *error);

/* Lists, in `arena`, the tensors that a packed file needs for loopcd_network_bind. */
int32_t loopcd_network_export(const loopcd_network *network, loopcd_arena *arena,
                              loopcd_tensor **tensors, size_t *n_tensors, char *error);

#endif
