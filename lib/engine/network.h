/* A model's weights, in the formats that the kernels read. */
#ifndef LOOPCD_ENGINE_NETWORK_H
#define LOOPCD_ENGINE_NETWORK_H

#include "arch/arch.h"
#include "base/parallel.h"
#include "contrast/scans.h"
#include "format/checkpoint.h"
#include "kernels/kernels.h"

typedef enum {
    LOOPCD_ABSENT,
    LOOPCD_FLOATS, /* small, and widened to float32 */
    LOOPCD_TABLE,  /* read a row at a time where it is stored */
    LOOPCD_MATRIX
} loopcd_weight_kind;

typedef struct {
    loopcd_weight_kind kind;
    loopcd_matrix matrix;        /* the shape of every kind */
    const float *floats;         /* of LOOPCD_FLOATS, else NULL */
    const loopcd_tensor *source; /* NULL until loaded */
} loopcd_weight;

typedef struct {
    loopcd_shape shape;
    const loopcd_kernels *kernels;
    const loopcd_float_kernels *floats;
    const loopcd_scans *scans;
    size_t format;          /* a LOOPCD_WEIGHTS_ value */
    loopcd_weight *weights; /* each layer's by role, then the model's own */
    size_t n_weights;
    float *decay, *step; /* of a diagonal injection, else NULL */
    double rope_frequencies[LOOPCD_MAX_HEAD / 2];
} loopcd_network;

/* `layer` is ignored for the roles that a model has once. */
static inline const loopcd_weight *loopcd_weight_of(const loopcd_network *network, size_t layer,
                                                    loopcd_role role) {
    const size_t all = network->shape.all_layers;
    return &network->weights[role < LOOPCD_N_LAYER_ROLES ? layer * LOOPCD_N_LAYER_ROLES + role
                                                         : (all - 1) * LOOPCD_N_LAYER_ROLES + role];
}

/* The role of weight number `index`, and its layer. */
loopcd_role loopcd_weight_role(const loopcd_network *network, size_t index, size_t *layer);

/* The number of a stage's first layer in the whole model. */
static inline size_t loopcd_first_layer(const loopcd_shape *shape, loopcd_stage stage) {
    return (stage > LOOPCD_PRELUDE ? shape->n_layers[LOOPCD_PRELUDE] : 0) +
           (stage > LOOPCD_CORE ? shape->n_layers[LOOPCD_CORE] : 0);
}

/* Gives each weight its kind, shape and encoding from the network's shape and format. */
int32_t loopcd_network_lay_out(loopcd_network *network, loopcd_arena *arena, char *error);

/* The bytes of a weight as the kernels read it. A stored one that is not loaded counts as 16-bit.
 */
size_t loopcd_weight_bytes(const loopcd_weight *weight);

/* The matrices that a stage multiplies each row by, the head aside. */
typedef struct {
    double products, bytes;
} loopcd_load;

loopcd_load loopcd_stage_load(const loopcd_network *network, loopcd_stage stage);
loopcd_load loopcd_head_load(const loopcd_network *network);

#endif
