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
    loopcd_session *guide;   /* empty; it only guides logits */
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

/* Leaves the guided logits in `scratch`, and returns their log sum exp. */
static double guide_at(const moment *at, float omega) {
    char error[LOOPCD_ERROR_MAX];
    loopcd_options *options = new_options();
    set_option(options, "guidance", "fixed");
    set_number(options, "reference", (double)at->explanation->reference);
    set_number(options, "omega", omega);
    require(loopcd_session_configure(at->guide, options, error), error);
    loopcd_options_free(options);
    double log_total = 0;
    require(loopcd_guide(at->guide, at->z_1, at->z_R, 1, at->scratch, &log_total, NULL, 0, error),
            error);
    return log_total;
}

/* Bisects between 0, where the unguided pick wins, and the strength used, where it does not. */
static float find_flip(const moment *at, int32_t unguided, float used) {
    float holds = 0, loses = used;
    for (int i = 0; i < 16; i++) {
        const float middle = (holds + loses) / 2;
        guide_at(at, middle);
        if (pick(at, at->scratch) == unguided)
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

/* Fills the candidates with the likeliest others at the last loop. */
static void add_likeliest(change *change, const moment *at) {
    char error[LOOPCD_ERROR_MAX];
    int32_t best[N_CANDIDATES];
    require(loopcd_guide(at->session, NULL, at->z_R, 1, NULL, NULL, best, N_CANDIDATES, error),
            error);
    for (size_t i = 0; i < N_CANDIDATES && change->n_candidates < N_CANDIDATES; i++)
        if (best[i] >= 0 && best[i] != change->candidates[0].token &&
            best[i] != change->candidates[1].token)
            add_candidate(change, at, best[i]);
}

static float probability(const candidate *one, const float *logits, double log_total) {
    return (float)exp(logits[one->token] - log_total);
}

static void study_loops(change *change, const moment *at) {
    char error[LOOPCD_ERROR_MAX];
    const explanation *whole = at->explanation;
    double *log_totals = allocate(whole->n_loops, sizeof *log_totals);
    require(loopcd_guide(at->session, NULL, at->by_loop, whole->n_loops, NULL, log_totals, NULL, 0,
                         error),
            error);
    for (candidate *one = change->candidates; one < change->candidates + change->n_candidates;
         one++)
        for (size_t loop = 0; loop < whole->n_loops; loop++)
            one->by_loop[loop] =
                probability(one, at->by_loop + loop * whole->n_vocab, log_totals[loop]);
    free(log_totals);
}

static void study_strengths(change *change, const moment *at) {
    candidate *const end = change->candidates + change->n_candidates;
    change->flip = find_flip(at, change->candidates[1].token, change->omega);
    double log_total = guide_at(at, change->omega);
    for (candidate *one = change->candidates; one < end; one++)
        one->guided = probability(one, at->scratch, log_total);
    for (size_t step = 0; at->explanation->with_curves && step < N_STRENGTHS; step++) {
        log_total = guide_at(at, at->explanation->most_omega * (float)step / (N_STRENGTHS - 1));
        for (candidate *one = change->candidates; one < end; one++)
            one->by_strength[step] = probability(one, at->scratch, log_total);
    }
}

static change study_change(const moment *at, size_t position, int32_t unguided) {
    const explanation *whole = at->explanation;
    change change = {position, .omega = whole->omega, .flip = NAN};
    if (whole->adaptive)
        change.omega = loopcd_adaptive_omega(at->z_R, whole->n_vocab, whole->omega);
    add_candidate(&change, at, whole->reply->tokens.ids[position]);
    add_candidate(&change, at, unguided);
    add_likeliest(&change, at);
    study_loops(&change, at);
    if (whole->contrasts) /* the hidden form is no function of these logits */
        study_strengths(&change, at);
    return change;
}

/* The sessions that read the prompt and the reply again, and their logits for some positions. */
typedef struct {
    loopcd_session *tapped; /* unguided, with a read-out of every loop */
    loopcd_session *inner;  /* gives a z_1 from inside a loop, which no tap can; else NULL */
    int32_t *loops;
    float *by_loop;   /* [position][loop][vocabulary] */
    float *z_1, *z_R; /* of `inner` */
} readers;

static readers open_readers(const loopcd_model *model, const explanation *whole,
                            size_t n_positions) {
    const size_t n_floats = n_positions * whole->n_vocab;
    loopcd_options *options = new_options();
    set_option(options, "guidance", "off");
    set_option(options, "alpha", "0");
    set_option(options, "taps", "all");
    readers readers = {new_session(model, options),
                       .loops = allocate(whole->n_loops, sizeof(int32_t)),
                       .by_loop = allocate(whole->n_loops * n_floats, sizeof(float))};
    loopcd_options_free(options);
    for (size_t i = 0; i < whole->n_loops; i++)
        readers.loops[i] = (int32_t)i + 1;
    if (whole->contrasts && reference_is_inside_loop(model)) {
        readers.inner = new_session(model, NULL);
        readers.z_1 = allocate(n_floats, sizeof(float));
        readers.z_R = allocate(n_floats, sizeof(float));
    }
    return readers;
}

static void close_readers(const readers *readers) {
    loopcd_session_free(readers->tapped);
    loopcd_session_free(readers->inner);
    free(readers->loops);
    free(readers->by_loop);
    free(readers->z_1);
    free(readers->z_R);
}

/* Appends tokens, and reads out the last `n`. */
static void read_tokens(const readers *readers, const explanation *whole, const int32_t *tokens,
                        size_t n_tokens, size_t n) {
    char error[LOOPCD_ERROR_MAX];
    const size_t n_floats = n * whole->n_vocab;
    require(loopcd_tap(readers->tapped, tokens, n_tokens, n, readers->loops, whole->n_loops, NULL,
                       0, readers->by_loop, whole->n_loops * n_floats, error),
            error);
    if (readers->inner)
        require(loopcd_step(readers->inner, tokens, n_tokens, n, readers->z_1, readers->z_R,
                            n_floats, error),
                error);
}

/* Studies the `n` reply positions from `first` on, which were read last. It goes backwards, so that
 * one copy of the history can be cut to each. */
static void study_positions(explanation *out, moment at, const readers *readers, size_t first,
                            size_t n) {
    char error[LOOPCD_ERROR_MAX];
    const size_t n_vocab = out->n_vocab, stride = out->n_loops * n_vocab,
                 n_before = loopcd_session_history(readers->tapped, NULL) - n;
    require(loopcd_session_copy(readers->tapped, &at.session, error), error);
    for (size_t i = n; i-- > 0;) {
        require(loopcd_session_truncate(at.session, n_before + i + 1, error), error);
        at.by_loop = readers->by_loop + i * stride;
        at.z_1 = readers->inner ? readers->z_1 + i * n_vocab
                                : at.by_loop + (out->reference - 1) * n_vocab;
        at.z_R = at.by_loop + stride - n_vocab;
        const int32_t unguided = pick(&at, at.z_R);
        if (unguided != out->reply->tokens.ids[first + i]) {
            out->changes =
                reserve(out->changes, &out->changes_capacity, out->n_changes + 1, sizeof(change));
            out->changes[out->n_changes++] = study_change(&at, first + i, unguided);
        }
    }
    loopcd_session_free(at.session);
}

static int by_position(const void *a, const void *b) {
    const change *first = a, *second = b;
    return (first->position > second->position) - (first->position < second->position);
}

explanation explain_reply(const loopcd_model *model, const token_list *prompt, const sample *reply,
                          bool with_curves) {
    explanation out = {reply,
                       contrasts_logits(model, NULL),
                       .adaptive = fact_is(model, NULL, "guidance", "adaptive"),
                       .with_curves = with_curves,
                       .n_vocab = loopcd_model_vocab_size(model),
                       .n_loops = (size_t)fact_number(model, NULL, "loops")};
    if (fact_is(model, NULL, "guidance", "off"))
        return out;
    out.reference = (size_t)fact_number(model, NULL, "reference");
    out.omega = (float)fact_number(model, NULL, "omega");
    out.most_omega = copysignf(fmaxf(2, fabsf(out.omega)), out.omega);

    token_list tokens = {0};
    tokens_append(&tokens, prompt->ids, prompt->count);
    tokens_append(&tokens, reply->tokens.ids, reply->tokens.count);
    const size_t n_lead = prompt->count - 1, n_reply = reply->tokens.count,
                 most = positions_per_call(out.n_loops * out.n_vocab);
    const readers readers = open_readers(model, &out, smaller(most, n_reply));
    const double total = (double)(n_lead + n_reply);

    progress_begin("reading every loop");
    const moment at = {model, &out, .guide = new_session(model, NULL),
                       .scratch = allocate(out.n_vocab, sizeof(float))};
    for (size_t first = 0; first < n_reply; first += most) {
        const size_t n = smaller(most, n_reply - first), end = n_lead + first + n,
                     start = first > 0 ? n_lead + first : 0;
        progress_span((double)start / total, (double)end / total);
        read_tokens(&readers, &out, tokens.ids + start, end - start, n);
        study_positions(&out, at, &readers, first, n);
    }
    progress_end();
    if (out.changes)
        qsort(out.changes, out.n_changes, sizeof(change), by_position);

    free(at.scratch);
    loopcd_session_free(at.guide);
    free(tokens.ids);
    close_readers(&readers);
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
