/* A pass runs one stage over a list of rows, reading each weight once. It is a program of
 * operations with a cursor, so it can stop after any tile and go on later. */
#ifndef LOOPCD_ENGINE_PASS_H
#define LOOPCD_ENGINE_PASS_H

#include "engine/row.h"

/* A row in a pass, with its working vectors. */
typedef struct {
    loopcd_row *row;
    size_t stream;     /* in the coda */
    size_t first_slot; /* of the cache, for the stage's first layer */
    bool live;         /* its output is used; if not, it ends once its last keys are stored */
    float *x;          /* the residual stream */
    float *narrow;     /* a branch's input or output */
    float *wide;       /* queries, keys and values; or the MLP's gate and hidden layer */
    uint8_t *input;    /* of the next product */
} loopcd_item;

typedef struct loopcd_pass loopcd_pass;

typedef enum {
    LOOPCD_EACH_ITEM,
    LOOPCD_EACH_HEAD, /* each key head of each run of items that share a history */
    LOOPCD_PRODUCT,
    LOOPCD_END
} loopcd_operation_kind;

typedef struct {
    loopcd_operation_kind kind;
    void (*on_item)(const loopcd_pass *pass, const loopcd_item *item);
    void (*on_head)(const loopcd_pass *pass, const loopcd_item *items, size_t n_items, size_t head);

    /* A product multiplies each item's input by those of these matrices that the model has, and
     * puts the results side by side. */
    size_t n_roles;
    loopcd_role roles[3];
    enum { LOOPCD_TO_NARROW, LOOPCD_TO_WIDE, LOOPCD_TO_LOGITS } destination;

    bool feeds_cache; /* items that are not live need it in the last layer too */
    bool atomic;      /* it changes the rows, so it is never left half done */
} loopcd_operation;

/* A stage is its opening, the one layer for each of its layers, and its closing. Each list ends
 * with LOOPCD_END. */
extern const loopcd_operation *const loopcd_openings[LOOPCD_N_STAGES];
extern const loopcd_operation loopcd_layer[];
extern const loopcd_operation *const loopcd_closings[LOOPCD_N_STAGES];

struct loopcd_pass {
    const loopcd_network *network;
    loopcd_stage stage;
    loopcd_item *items; /* the live ones first */
    size_t n_items, n_live;

    /* The cursor. Section 0 is the opening, and section i + 1 is layer i of the stage. */
    size_t section;
    const loopcd_operation *operation;
    bool in_operation;
    size_t layer; /* the section's layer in the whole model */

    /* The operation under way. */
    size_t n_active;
    size_t *runs, n_runs;     /* where each run of items starts, and where the last ends */
    size_t n_strips, n_bands; /* a product's tile is a strip of outputs for a band of rows */
    float **outputs;
    loopcd_product products[3];
    loopcd_job job;

    uint8_t *vectors, *inputs;
};

/* The memory for up to `capacity` items. */
size_t loopcd_pass_bytes(const loopcd_network *network, size_t capacity);
void loopcd_pass_place(loopcd_pass *pass, const loopcd_network *network, void *memory,
                       size_t capacity);

/* Empties the pass. The rows of one history must then be added in the order of their positions,
 * the live ones before all others. */
void loopcd_pass_clear(loopcd_pass *pass, loopcd_stage stage);
void loopcd_pass_add(loopcd_pass *pass, loopcd_row *row, size_t stream, bool live);

/* Runs to the end of a section, or to the deadline. Returns whether the pass is done. Until then no
 * row has changed in a way that running the pass again would not repeat. */
bool loopcd_pass_run(loopcd_pass *pass, const loopcd_team *team, double deadline);

#endif
