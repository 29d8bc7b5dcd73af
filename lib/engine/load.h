/* Makes a network's weights ready to run. */
#ifndef LOOPCD_ENGINE_LOAD_H
#define LOOPCD_ENGINE_LOAD_H

#include "engine/network.h"

/* What loading a network that is laid out takes from the arena, as one block. */
size_t loopcd_load_bytes(const loopcd_network *network, bool packed);

/* Other work of opening, for the calling thread while the rest of the team starts on the weights.
 * It may read the checkpoint's files that have been asked for before, and writes its own message.
 */
typedef struct {
    int32_t (*run)(void *argument);
    void *argument;
} loopcd_errand;

/* Checks every tensor, then quantises, verifies or maps each. The weights borrow from the
 * checkpoint. Of the options, only the progress callback is used. */
int32_t loopcd_network_load(loopcd_network *network, loopcd_checkpoint *checkpoint,
                            loopcd_arena *arena, const loopcd_team *team,
                            const loopcd_options *options, loopcd_errand errand, char *error);

#endif
