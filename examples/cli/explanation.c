#include "explanation.h"

#include "arguments.h"
#include "model.h"
#include "progress.h"

#include <math.h>
#include <stdlib.h>

/* One position of the reply. */
typedef struct {
    const loopcd_model *model;
    const explanation *explanation;
    loopcd_session *session; /* whose history ends here, which keys the sampling noise */
    const float *by_loop;    /* [loop][vocabulary] */
    const float *z_1, *z_R;
    float *scratch;
} moment;

static int32_t pick(const moment *at, const float *logits) {
    char error[LOOPCD_ERROR_MAX];
    int32_t token = 0;
    require(loopcd_sample(at->session, logits, &token, error), error);
    return token;
}

static const float *guided_at(const moment *at, float omega) {
    guide(&at->explanation->rule, omega, at->z_1, at->z_R, at->scratch);
    return at->scratch;
}

/* Bisects between 0, where the unguided pick wins, and the strength used, where it does not. */
static float find_flip(const moment *at, int32_t unguided, float used) {
    float holds = 0, loses = used;
    for (int i = 0; i < 16; i++) {
        const float middle = (holds + loses) / 2;
        if (pick(at, guided_at(at, middle)) == unguided)
            holds = middle;
        else
            loses = middle;
    }
    return loses;
}

static text_buffer spell_token(const loopcd_model *model, int32_t token) {
    const loopcd_tokenizer *tokenizer = loopcd_model_tokenizer(model);
    text_buffer text = {0};
    char bytes[1024];
    size_t size = 0;
    if (tokenizer && loopcd_decode(tokenizer, &token, 1, LOOPCD_TEXT_SPECIAL, bytes, sizeof bytes,
                                   &size, NULL) == LOOPCD_OK)
        text_append(&text, bytes, size);
    if (text.size == 0)
        text_format(&text, "[%d]", (int)token);
    return text;
}

static void add_candidate(change *change, const moment *at, int32_t token) {
    change->candidates[change->n_candidates++] =
        (candidate){token, spell_token(at->model, token),
                    .by_loop = allocate(at->explanation->n_loops, sizeof(float)), .guided = NAN};
}

static int32_t likeliest_other(const change *change, const float *logits, size_t n_vocab) {
    int32_t best = -1;
    for (int32_t token = 0; (size_t)token < n_vocab; token++) {
        bool wanted = best < 0 || logits[token] > logits[best];
        for (size_t i = 0; wanted && i < change->n_candidates; i++)
            wanted = change->candidates[i].token != token;
        best = wanted ? token : best;
    }
    return best;
}

static void probabilities(const change *change, const float *logits, size_t n_vocab,
                          float out[N_CANDIDATES]) {
    const double shift = loopcd_log_total(logits, n_vocab);
    for (size_t i = 0; i < change->n_candidates; i++)
        out[i] = (float)exp(logits[change->candidates[i].token] - shift);
}

static change study_change(const moment *at, size_t position, int32_t unguided) {
    const explanation *whole = at->explanation;
    const size_t n_vocab = whole->rule.n_vocab;
    change change = {position, .omega = strength_for(&whole->rule, at->z_R), .flip = NAN};
    add_candidate(&change, at, whole->reply->tokens.ids[position]);
    add_candidate(&change, at, unguided);
    while (change.n_candidates < smaller(N_CANDIDATES, n_vocab))
        add_candidate(&change, at, likeliest_other(&change, at->z_R, n_vocab));

    float p[N_CANDIDATES] = {0};
    for (size_t loop = 0; loop < whole->n_loops; loop++) {
        probabilities(&change, at->by_loop + loop * n_vocab, n_vocab, p);
        for (size_t i = 0; i < change.n_candidates; i++)
            change.candidates[i].by_loop[loop] = p[i];
    }
    if (!whole->rule.contrasts)
        return change; /* the hidden form is no function of these logits */
    change.flip = find_flip(at, unguided, change.omega);
    probabilities(&change, guided_at(at, change.omega), n_vocab, p);
    for (size_t i = 0; i < change.n_candidates; i++)
        change.candidates[i].guided = p[i];
    for (size_t step = 0; step < N_STRENGTHS; step++) {
        const float omega = whole->most_omega * (float)step / (N_STRENGTHS - 1);
        probabilities(&change, guided_at(at, omega), n_vocab, p);
        for (size_t i = 0; i < change.n_candidates; i++)
            change.candidates[i].by_strength[step] = p[i];
    }
    return change;
}

/* The sessions that read the prompt and the reply again. */
typedef struct {
    loopcd_session *tapped; /* unguided, with a read-out of every loop */
    loopcd_session *inner;  /* gives a z_1 from inside a loop, which no tap can; else NULL */
} readers;

static readers open_readers(const loopcd_model *model, const guidance_rule *rule) {
    loopcd_options *options = new_options();
    set_option(options, "guidance", "off");
    set_option(options, "taps", "all");
    const bool inner = rule->contrasts && reference_is_inside_loop(model);
    const readers readers = {new_session(model, options), inner ? new_session(model, NULL) : NULL};
    loopcd_options_free(options);
    return readers;
}

/* These two append tokens, and read out the last `n`. This returns logits as
 * [token][loop][vocabulary], for the caller to free. */
static float *read_every_loop(loopcd_session *tapped, const explanation *whole,
                              const int32_t *tokens, size_t n_tokens, size_t n) {
    char error[LOOPCD_ERROR_MAX];
    const size_t n_loops = whole->n_loops, n_floats = n * n_loops * whole->rule.n_vocab;
    int32_t *loops = allocate(n_loops, sizeof *loops);
    float *logits = allocate(n_floats, sizeof *logits);
    for (size_t i = 0; i < n_loops; i++)
        loops[i] = (int32_t)i + 1;
    require(
        loopcd_tap(tapped, tokens, n_tokens, n, loops, n_loops, NULL, 0, logits, n_floats, error),
        error);
    free(loops);
    return logits;
}

/* Returns z_1 as [token][vocabulary], for the caller to free. */
static float *read_reference(loopcd_session *session, size_t n_vocab, const int32_t *tokens,
                             size_t n_tokens, size_t n) {
    char error[LOOPCD_ERROR_MAX];
    float *z_1 = allocate(n * n_vocab, sizeof *z_1), *z_R = allocate(n * n_vocab, sizeof *z_R);
    require(loopcd_step(session, tokens, n_tokens, n, z_1, z_R, n * n_vocab, error), error);
    free(z_R);
    return z_1;
}

/* Feeds the tokens that lead up to `n` reply positions from `first` on, and studies those. */
static void study_positions(explanation *out, moment at, const readers *readers,
                            const int32_t *tokens, size_t n_tokens, size_t first, size_t n) {
    char error[LOOPCD_ERROR_MAX];
    const size_t n_vocab = out->rule.n_vocab, stride = out->n_loops * n_vocab,
                 n_before = loopcd_session_history(readers->tapped, NULL) + n_tokens - n;
    float *logits = read_every_loop(readers->tapped, out, tokens, n_tokens, n);
    float *inner =
        readers->inner ? read_reference(readers->inner, n_vocab, tokens, n_tokens, n) : NULL;
    for (size_t i = 0; i < n; i++) {
        require(loopcd_session_copy(readers->tapped, &at.session, error), error);
        require(loopcd_session_truncate(at.session, n_before + i + 1, error), error);
        at.by_loop = logits + i * stride;
        at.z_1 = inner ? inner + i * n_vocab : at.by_loop + (out->reference - 1) * n_vocab;
        at.z_R = at.by_loop + stride - n_vocab;
        const int32_t unguided = pick(&at, at.z_R);
        if (unguided != out->reply->tokens.ids[first + i]) {
            out->changes =
                reserve(out->changes, &out->changes_capacity, out->n_changes + 1, sizeof(change));
            out->changes[out->n_changes++] = study_change(&at, first + i, unguided);
        }
        loopcd_session_free(at.session);
    }
    free(logits);
    free(inner);
}

explanation explain_reply(const loopcd_model *model, const token_list *prompt,
                          const sample *reply) {
    explanation out = {reply, rule_of(model, NULL),
                       .n_loops = (size_t)fact_number(model, NULL, "loops")};
    if (fact_is(model, NULL, "guidance", "off"))
        return out;
    out.reference = (size_t)fact_number(model, NULL, "reference");
    out.most_omega = copysignf(fmaxf(2, fabsf(out.rule.omega)), out.rule.omega);

    const readers readers = open_readers(model, &out.rule);
    token_list tokens = {0};
    tokens_append(&tokens, prompt->ids, prompt->count);
    tokens_append(&tokens, reply->tokens.ids, reply->tokens.count);
    const size_t n_lead = prompt->count - 1, n_reply = reply->tokens.count,
                 most = positions_per_call(out.n_loops * out.rule.n_vocab);
    const double total = (double)(n_lead + n_reply);

    progress_begin("reading every loop");
    const moment at = {model, &out, .scratch = allocate(out.rule.n_vocab, sizeof(float))};
    for (size_t first = 0; first < n_reply; first += most) {
        const size_t n = smaller(most, n_reply - first), end = n_lead + first + n,
                     start = first > 0 ? n_lead + first : 0;
        progress_span((double)start / total, (double)end / total);
        study_positions(&out, at, &readers, tokens.ids + start, end - start, first, n);
    }
    progress_end();

    free(at.scratch);
    free(tokens.ids);
    loopcd_session_free(readers.tapped);
    loopcd_session_free(readers.inner);
    return out;
}

void free_explanation(explanation *explanation) {
    for (size_t i = 0; i < explanation->n_changes; i++)
        for (size_t c = 0; c < explanation->changes[i].n_candidates; c++) {
            free(explanation->changes[i].candidates[c].spelling.data);
            free(explanation->changes[i].candidates[c].by_loop);
        }
    free(explanation->changes);
}

text_buffer token_text(const explanation *explanation, size_t position, const change *change) {
    const sample *reply = explanation->reply;
    const size_t start = position > 0 ? reply->ends[position - 1] : 0;
    const text_buffer own = {.data = reply->text.data + start,
                             .size = reply->ends[position] - start};
    return own.size == 0 && change ? change->candidates[0].spelling : own;
}
