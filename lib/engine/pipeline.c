#include "engine/pipeline.h"

#include <math.h>

#define SHORTEST_MATCH 2

typedef struct {
    int32_t token;
    size_t n_matched; /* 0 if there is no guess */
} context_guess;

/* What followed the latest of the longest earlier occurrences of the history's end. */
static context_guess guess_from_context(const int32_t *tokens, size_t length) {
    context_guess best = {-1, 0};
    for (size_t next = length - 1; next > 0 && best.n_matched < LOOPCD_LONGEST_MATCH; next--) {
        size_t n = 0;
        while (n < LOOPCD_LONGEST_MATCH && n < next &&
               tokens[next - 1 - n] == tokens[length - 1 - n])
            n++;
        if (n >= SHORTEST_MATCH && n > best.n_matched)
            best = (context_guess){tokens[next], n};
    }
    return best;
}

/* Gives each node its present chance, and drops those that have lost most of what earned them a
 * row. A node whose parent has not been read out keeps the chance that it came with. */
static void prune_guesses(loopcd_pipeline *pipeline, float least_chance) {
    loopcd_tree *tree = &pipeline->tree;
    tree->nodes[0]->chance = 1;
    for (size_t i = 1; i < tree->n_nodes; i++) {
        loopcd_node *node = tree->nodes[i];
        const loopcd_node *parent = node->parent;
        if (parent->row->read_loop == 0)
            continue;
        float chances[LOOPCD_CANDIDATES];
        loopcd_record_chances(&pipeline->record, parent, chances);
        size_t rank = 0;
        while (rank < parent->n_candidates && parent->candidates[rank].token != node->row->token)
            rank++;
        node->chance = rank < parent->n_candidates ? parent->chance * chances[rank] : 0;
        node->dead = rank == parent->n_candidates || (rank > 0 && node->chance < least_chance / 2);
    }
    loopcd_tree_sweep(tree);
}

static void add_guess(loopcd_pipeline *pipeline, loopcd_node *parent, size_t rank,
                      loopcd_pace pace) {
    loopcd_tree *tree = &pipeline->tree;
    const bool copied = parent->row->read_loop == 0;
    if (parent->row->position + 2 >= pipeline->most_length)
        return;
    int32_t token;
    float chances[LOOPCD_CANDIDATES];
    if (copied && rank == 0) {
        const context_guess guess =
            guess_from_context(tree->tokens, loopcd_tree_spell(tree, parent));
        token = guess.token;
        chances[0] = loopcd_record_copy_chance(&pipeline->record, guess.n_matched);
    } else if (rank < parent->n_candidates) {
        token = parent->candidates[rank].token;
        loopcd_record_chances(&pipeline->record, parent, chances);
    } else {
        return;
    }
    const float chance = parent->chance * chances[rank];
    const float least = rank == 0 && !copied ? pace.least_first : pace.least_other;
    if (chance < least || loopcd_tree_child(tree, parent, token))
        return;
    loopcd_node *node = loopcd_tree_spawn(tree, parent, token);
    if (node) {
        node->chance = chance;
        node->copied = copied;
    }
}

bool loopcd_pipeline_grow(loopcd_pipeline *pipeline, loopcd_pace pace) {
    loopcd_tree *tree = &pipeline->tree;
    if (tree->n_nodes == 0 && !loopcd_tree_spawn(tree, NULL, tree->tokens[tree->length - 1]))
        return false;
    if (!pipeline->decoder->guesses)
        return true;
    prune_guesses(pipeline, pace.least_other);
    /* First choices before second ones, since nodes and branches may run out. */
    for (size_t rank = 0; rank < LOOPCD_CANDIDATES - 1; rank++)
        for (size_t i = 0; i < tree->n_nodes; i++)
            add_guess(pipeline, tree->nodes[i], rank, pace);
    return true;
}

/* The loop at which z_1 can be read, or SIZE_MAX. */
static size_t reference_loop(const loopcd_pipeline *pipeline) {
    const size_t stream = pipeline->decoder->reference;
    return stream ? pipeline->tree.plan.taps[stream - 1].loop : SIZE_MAX;
}

float *loopcd_pipeline_enrol(loopcd_pipeline *pipeline, loopcd_round *round, size_t stride,
                             float *floats) {
    const loopcd_tree *tree = &pipeline->tree;
    const size_t n_floats = loopcd_node_floats(tree->network),
                 stream = pipeline->decoder->reference;
    for (size_t i = 0; i < tree->n_nodes; i++, floats += n_floats) {
        loopcd_node *node = tree->nodes[i];
        loopcd_row *row = node->row;
        const size_t loop = loopcd_min(row->loop + stride, tree->plan.loops);
        node->guided = floats;
        node->z_R = row->logits[0] = floats + n_floats / 2;
        if (stream)
            row->logits[stream] = node->z_1;
        if (loop < tree->plan.loops && !pipeline->decoder->guesses) {
            node->z_R = row->logits[0] = NULL;
        } else if (loop < tree->plan.loops && loop == reference_loop(pipeline) && !row->forecast) {
            node->z_R = node->z_1; /* the guess is the reference itself */
            row->logits[0] = NULL;
        }
        loopcd_round_add(round, row);
    }
    return floats;
}

/* A guess from before the reference loop has nothing to contrast with but itself. */
static const float *reference_logits(const loopcd_pipeline *pipeline, const loopcd_node *node) {
    if (!pipeline->decoder->reference)
        return NULL;
    return node->row->loop >= reference_loop(pipeline) ? node->z_1 : node->z_R;
}

void loopcd_pipeline_guide(const loopcd_pipeline *pipeline, loopcd_node *node) {
    const loopcd_network *network = pipeline->tree.network;
    loopcd_rule rule = pipeline->decoder->rule;
    const float *z_1 = reference_logits(pipeline, node);
    if (node->row->loop == node->row->plan->loops && !loopcd_row_is_finite(node->row, network))
        node->z_R = NULL;
    if (z_1 == node->z_R)
        rule.omega = 0;
    if (node->z_R && loopcd_apply_rule(network->scans, &rule, node->guided, z_1, node->z_R,
                                       network->shape.n_vocab) != LOOPCD_OK)
        node->z_R = NULL;
}

void loopcd_pipeline_edit(loopcd_pipeline *pipeline, loopcd_node *node) {
    const loopcd_decoder *decoder = pipeline->decoder;
    loopcd_tree *tree = &pipeline->tree;
    if (node->z_R && decoder->hook)
        decoder->hook(decoder->user, tree->tokens, loopcd_tree_spell(tree, node),
                      reference_logits(pipeline, node), node->z_R, node->guided,
                      tree->network->shape.n_vocab);
}

void loopcd_pipeline_draw(const loopcd_pipeline *pipeline, loopcd_node *node, float *scratch) {
    const loopcd_row *row = node->row;
    const loopcd_network *network = pipeline->tree.network;
    const size_t n_vocab = network->shape.n_vocab;
    const bool finished = row->loop == row->plan->loops;
    node->n_candidates = node->z_R ? loopcd_draw(network->scans, &pipeline->decoder->sampler,
                                                 node->guided, n_vocab, row->position + 1, scratch,
                                                 node->candidates, finished ? 1 : LOOPCD_CANDIDATES)
                                   : 0;
    if (node->n_candidates == 0)
        return;
    if (finished) {
        node->log_total = (float)loopcd_log_sum_exp(network->scans, node->guided, n_vocab);
        return;
    }
    const int32_t first = node->candidates[0].token;
    const int32_t second = node->candidates[node->n_candidates > 1].token;
    node->guesses[loopcd_depth_band(row->loop, row->plan->loops)] =
        (loopcd_guess){row->loop, first, second, node->guided[first] - node->guided[second]};
}

const loopcd_node *loopcd_pipeline_finished(const loopcd_pipeline *pipeline) {
    const loopcd_tree *tree = &pipeline->tree;
    const bool finished = tree->n_nodes > 0 && tree->nodes[0]->row->read_loop == tree->plan.loops;
    return finished ? tree->nodes[0] : NULL;
}

void loopcd_pipeline_accept(loopcd_pipeline *pipeline) {
    loopcd_tree *tree = &pipeline->tree;
    const loopcd_node *root = tree->nodes[0];
    const int32_t token = root->candidates[0].token;
    if (pipeline->decoder->guesses) {
        loopcd_record_token(&pipeline->record, root, token);
        const context_guess guess = guess_from_context(tree->tokens, tree->length);
        if (guess.n_matched)
            loopcd_record_copy(&pipeline->record, guess.n_matched, guess.token == token);
    }
    size_t band = 0;
    while (band < LOOPCD_DEPTH_BANDS && !root->guesses[band].loop)
        band++;
    if (band < LOOPCD_DEPTH_BANDS) {
        pipeline->tally.guesses++;
        pipeline->tally.agreed += root->guesses[band].first == token;
    }
    loopcd_tree_commit(tree, token);
    pipeline->tally.copied += tree->n_nodes > 0 && tree->nodes[0]->copied;
}
