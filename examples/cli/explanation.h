/* Where guidance changed a reply, and what the loops thought there. */
#ifndef CLI_EXPLANATION_H
#define CLI_EXPLANATION_H

#include "reply.h"

enum { N_CANDIDATES = 5, N_STRENGTHS = 41 };

typedef struct {
    int32_t token;
    text_buffer spelling;
    float *by_loop;                 /* unguided probabilities */
    float guided;                   /* the probability at the strength used */
    float by_strength[N_STRENGTHS]; /* and at even steps from 0 to the explanation's most_omega */
} candidate;

/* A token that is not the one that unguided decoding would have picked after the same history. */
typedef struct {
    size_t position; /* in the reply */
    /* The token picked, the unguided pick, and then the likeliest others at the last loop. */
    candidate candidates[N_CANDIDATES];
    size_t n_candidates;
    float omega;
    float flip; /* the strength at which the unguided pick loses; NaN in the hidden form */
} change;

typedef struct {
    const sample *reply;
    bool contrasts; /* the logits form; otherwise z_R is all there is */
    bool adaptive;
    bool with_curves; /* fills each candidate's by_strength */
    size_t n_vocab, n_loops, reference;
    float omega, most_omega;
    change *changes;
    size_t n_changes, changes_capacity;
} explanation;

/* Reads the prompt and the reply again, with every loop tapped. */
explanation explain_reply(const loopcd_model *model, const token_list *prompt, const sample *reply,
                          bool with_curves);
void free_explanation(explanation *explanation);

/* A token's part of the reply. Where that is empty, a changed token is shown by its spelling. */
text_buffer token_text(const explanation *explanation, size_t position, const change *change);

#endif
