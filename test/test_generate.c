/* What generation delivers: text, stop reasons, probabilities and failures. */
#include "support.h"

static const int32_t prompt[] = {50, 61, 72};
enum { N_PROMPT = COUNT(prompt) };

/* A hook that dictates the reply. Past its end, or at a token of -1, it spoils the logits. */
typedef struct {
    int32_t tokens[MOST_TOKENS];
    size_t n_tokens;
} script;

static void dictate(void *user, const int32_t *history, size_t n_history, const float *z_1,
                    const float *z_R, float *logits, size_t n_vocab) {
    const script *lines = user;
    const size_t at = n_history - N_PROMPT;
    (void)history, (void)z_1, (void)z_R;
    for (size_t i = 0; i < n_vocab; i++)
        logits[i] = at >= lines->n_tokens ? NAN : (int32_t)i == lines->tokens[at] ? 0 : -INFINITY;
}

/* Each piece between spaces is encoded on its own. */
static loopcd_session *scripted(const loopcd_model *model, script *lines, const char *pieces,
                                const char *settings) {
    for (lines->n_tokens = 0; *pieces;) {
        const size_t size = strcspn(pieces, " ");
        size_t n = 0;
        OK(loopcd_encode(loopcd_model_tokenizer(model), pieces, size, LOOPCD_TEXT_SPECIAL,
                         lines->tokens + lines->n_tokens, MOST_TOKENS - lines->n_tokens, &n,
                         message));
        lines->n_tokens += n;
        pieces += size + (pieces[size] == ' ');
    }
    loopcd_options *options = options_of("max-tokens=%zu %s", lines->n_tokens, settings);
    OK(loopcd_options_set_logits_hook(options, dictate, lines));
    return session_with(model, options);
}

static void text_ends_where_it_should(void) {
    static const struct {
        const char *pieces, *settings, *text;
        int32_t stop;
        size_t n_unused;
    } cases[] = {
        {"a b <|im_end|> c", "", "ab", LOOPCD_STOP_END, 1},
        {"a <|endoftext|>", "", "a", LOOPCD_STOP_END, 0},
        {"a b c d e", "stop=bcd", "a", LOOPCD_STOP_STRING, 1},
        {"a b c d", "stop=cd", "ab", LOOPCD_STOP_STRING, 0},
        {"a a a b c", "stop=aab", "a", LOOPCD_STOP_STRING, 1},
        {"a b c x", "stop=bcd stop=y", "abcx", LOOPCD_STOP_LENGTH, 0},
        {"a b c", "stop=bcd", "abc", LOOPCD_STOP_LENGTH, 0},
        {"a b c <|im_end|>", "stop=bcd", "abc", LOOPCD_STOP_END, 0},
        {"a b c d", "stop=abcd stop=bc", "a", LOOPCD_STOP_STRING, 1},
        {"a </think> b c", "stop=</think>b", "a", LOOPCD_STOP_STRING, 1},
        {"a b c d", "context=5 stop=bc", "ab", LOOPCD_STOP_CONTEXT, 2},
        {"a \xF0\x9F\xA6\x80 b", "stop=\xF0\x9F\xA6\x80", "a", LOOPCD_STOP_STRING, 1},
        {"\xF0\x9F\xA6\x81 b", "stop=\xF0\x9F\xA6\x80",
         "\xF0\x9F\xA6\x81"
         "b",
         LOOPCD_STOP_LENGTH, 0},
    };
    loopcd_model *model = fixture_open(QWEN3, "");
    for (size_t i = 0; i < COUNT(cases); i++) {
        script lines;
        loopcd_session *session = scripted(model, &lines, cases[i].pieces, cases[i].settings);
        const reply found = generate_reply(session, prompt, N_PROMPT);
        CHECKF(strcmp(found.text, cases[i].text) == 0 && found.stop == cases[i].stop &&
                   found.n_tokens + cases[i].n_unused == lines.n_tokens,
               "case %zu: \"%s\", stop %d, %zu tokens", i, found.text, found.stop, found.n_tokens);
        CHECK(loopcd_session_history(session, NULL) == N_PROMPT + found.n_tokens);
        loopcd_session_free(session);
    }
    loopcd_model_free(model);
}

static int32_t note_piece(void *user, size_t sample, int32_t token, float logprob, const char *text,
                          size_t text_size, int32_t part, int32_t stop) {
    (void)sample, (void)token, (void)logprob, (void)stop;
    if (text_size > 0)
        blob_append(user, "%d%.*s ", part, (int)text_size, text);
    return 0;
}

static void pieces_are_whole_characters_with_their_part(void) {
    static const struct {
        const char *pieces, *settings, *parts;
    } cases[] = {
        {"<think> \xF0\x9F\xA6\x80 </think> b", "", "2<think> 1\xF0\x9F\xA6\x80 2</think> 0b "},
        {"<think> \n a \n </think> \n \n b \n", "",
         "2<think> 2\n 1a 1\n 2</think> 2\n 2\n 0b 0\n "},
        {"<think> a </think> b", "stop=ax", "2<think> 1a 2</think> 0b "},
        {"<think> a </think> b", "stop=>>>", "2<think> 1a 2</think> 0b "},
        {"<think> a b </think> c", "stop=b</think>c", "2<think> 1a "},
        {"a </think> b c", "stop=k>b", "0a 2</thin "},
    };
    loopcd_model *model = fixture_open(QWEN3, "");
    for (size_t i = 0; i < COUNT(cases); i++) {
        script lines;
        blob pieces = {0};
        loopcd_session *session = scripted(model, &lines, cases[i].pieces, cases[i].settings);
        OK(loopcd_generate(session, prompt, N_PROMPT, 1, note_piece, &pieces, message));
        CHECKF(pieces.data && strcmp(pieces.data, cases[i].parts) == 0, "case %zu: %s", i,
               pieces.data);
        free(pieces.data);
        loopcd_session_free(session);
    }
    loopcd_model_free(model);
}

/* The script runs out after "b", which may be the start of the stop string. */
static void a_failure_releases_the_tokens_that_wait(void) {
    script lines;
    loopcd_model *model = fixture_open(QWEN3, "");
    loopcd_session *session = scripted(model, &lines, "a b c", "stop=bc pipeline=off");
    reply found = {0};
    lines.n_tokens = 2;
    OK(loopcd_begin(session, prompt, N_PROMPT, message));
    for (int turn = 0; turn < 3; turn++) {
        CHECK(found.n_tokens <= 1);
        OK(loopcd_advance(&session, 1, INFINITY, message));
        collect_into(session, &found);
    }
    CHECK(found.stop == LOOPCD_STOP_FAILED && found.n_tokens == 2 && !strcmp(found.text, "ab"));
    loopcd_session_free(session);
    loopcd_model_free(model);
}

static void a_session_that_fails_stops_alone(void) {
    loopcd_model *model = fixture_open(OURO, "");
    for (int masked = 0; masked < 2; masked++) {
        script bad, good;
        loopcd_session *sessions[] = {scripted(model, &bad, "a b c d", ""),
                                      scripted(model, &good, "a b c d e f", "")};
        bad.n_tokens = masked ? 4 : 2;
        bad.tokens[2] = -1;
        reply found[2] = {0};
        for (size_t i = 0; i < 2; i++)
            OK(loopcd_begin(sessions[i], prompt, N_PROMPT, message));
        for (int turn = 0; turn < 50; turn++) {
            OK(loopcd_advance(sessions, 2, INFINITY, message));
            for (size_t i = 0; i < 2; i++)
                collect_into(sessions[i], &found[i]);
        }
        CHECK(found[0].stop == LOOPCD_STOP_FAILED && found[0].status == LOOPCD_NOT_FINITE);
        CHECK(strcmp(found[0].text, "ab") == 0 && strcmp(found[1].text, "abcdef") == 0);
        for (size_t i = 0; i < 2; i++) {
            CHECK(loopcd_session_history(sessions[i], NULL) == N_PROMPT + found[i].n_tokens);
            CHECK(goes_on_like_new(sessions[i], model, ""));
            loopcd_session_free(sessions[i]);
        }
    }
    loopcd_model_free(model);
}

static int32_t take_three(void *user, size_t sample, int32_t token, float logprob, const char *text,
                          size_t text_size, int32_t part, int32_t stop) {
    (void)sample, (void)logprob, (void)text, (void)text_size, (void)part, (void)stop;
    size_t *n_taken = user;
    *n_taken += token >= 0;
    return *n_taken >= 3;
}

static void cancelling_keeps_what_was_delivered(void) {
    loopcd_model *model = fixture_open(OURO, "");
    for (size_t n_samples = 1; n_samples <= 2; n_samples++) {
        script lines;
        size_t n_taken = 0;
        loopcd_session *session = scripted(model, &lines, "a a a a a a a a a a a a", "");
        GIVES(loopcd_generate(session, prompt, N_PROMPT, n_samples, take_three, &n_taken, message),
              LOOPCD_CANCELLED, "");
        CHECK(n_taken == 3);
        CHECK(loopcd_session_history(session, NULL) == N_PROMPT + (n_samples == 1 ? 3U : 0U));
        CHECK(goes_on_like_new(session, model, ""));
        loopcd_session_free(session);
    }
    loopcd_model_free(model);
}

/* The guided logits that follow the prompt, at omega 0.5. */
static void first_logits(const loopcd_model *model, bool orthogonal, float *logits) {
    float z_1[VOCAB], z_R[VOCAB], parallel = 0;
    loopcd_session *session = session_with(model, NULL);
    OK(loopcd_step(session, prompt, N_PROMPT, 1, z_1, z_R, VOCAB, message));
    OK(loopcd_split(logits, &parallel, z_1, z_R, VOCAB));
    for (size_t i = 0; i < VOCAB; i++)
        logits[i] = z_R[i] + 0.5F * (orthogonal ? logits[i] : z_R[i] - z_1[i]);
    loopcd_session_free(session);
}

static void alternatives_are_the_likeliest_guided_tokens(void) {
    loopcd_model *model = fixture_open(PARCAE, "guidance=fixed omega=0.5 top-logprobs=5");
    for (int orthogonal = 0; orthogonal < 2; orthogonal++) {
        float logits[VOCAB], left[VOCAB], logprobs[8], logprob = 0;
        int32_t tokens[8], token = -1;
        first_logits(model, orthogonal, logits);
        memcpy(left, logits, sizeof left);
        loopcd_session *session =
            SESSION(model, "temperature=3 top-k=3 contrast=%s", orthogonal ? "orthogonal" : "full");
        OK(loopcd_begin(session, prompt, N_PROMPT, message));
        for (int turn = 0; turn < 3; turn++) /* so that later tokens may be waiting */
            OK(loopcd_advance(&session, 1, INFINITY, message));
        OK(loopcd_collect(session, &token, &logprob, NULL, NULL, NULL, NULL, message));
        CHECK(token >= 0 && fabs(logprob - log_softmax_at(logits, VOCAB, token)) < 1e-4);
        CHECK(loopcd_alternatives(session, tokens, logprobs, 2) == 2);
        REQUIRE(loopcd_alternatives(session, tokens, logprobs, COUNT(tokens)) == 5);
        for (size_t i = 0; i < 5; i++) {
            CHECK(tokens[i] == likeliest(left, VOCAB));
            CHECK(fabs(logprobs[i] - log_softmax_at(logits, VOCAB, tokens[i])) < 1e-4);
            left[tokens[i]] = -INFINITY;
        }
        loopcd_session_free(session);
    }
    loopcd_model_free(model);
}

static int32_t count_token(void *user, size_t sample, int32_t token, float logprob,
                           const char *text, size_t text_size, int32_t part, int32_t stop) {
    (void)sample, (void)logprob, (void)text, (void)text_size, (void)part, (void)stop;
    if (token >= 0)
        ((int *)user)[token]++;
    return 0;
}

static void samples_follow_the_guided_distribution(void) {
    enum { N_SAMPLES = 1500, KEPT = 12 };
    float logits[VOCAB];
    int counts[VOCAB] = {0}, seen[KEPT], n_seen = 0;
    double weights[KEPT], total = 0, statistic = 0;
    loopcd_model *model = fixture_open(OURO, "guidance=fixed omega=0.5 loops=2");
    loopcd_session *session = SESSION(model, "temperature=1.5 top-k=%d top-p=1 max-tokens=1", KEPT);
    first_logits(model, false, logits);
    OK(loopcd_generate(session, prompt, N_PROMPT, N_SAMPLES, count_token, counts, message));
    for (size_t i = 0; i < KEPT; i++) {
        const int32_t token = likeliest(logits, VOCAB);
        total += weights[i] = exp(logits[token] / 1.5);
        n_seen += seen[i] = counts[token];
        logits[token] = -INFINITY;
    }
    for (size_t i = 0; i < KEPT; i++) {
        const double expected = N_SAMPLES * weights[i] / total;
        statistic += (seen[i] - expected) * (seen[i] - expected) / expected;
    }
    /* Pearson's test: with 11 degrees of freedom, 37.4 is passed once in 10,000. */
    CHECKF(n_seen == N_SAMPLES && statistic < 37.4, "%d samples, statistic %g", n_seen, statistic);
    int32_t token = 0;
    logits[9] = NAN;
    GIVES(loopcd_sample(session, logits, &token, message), LOOPCD_NOT_FINITE, "");
    loopcd_session_free(session);
    loopcd_model_free(model);
}

static void plain_decoding_counts_a_pass_for_each_loop(void) {
    loopcd_model *model = fixture_open(HUGINN, "pipeline=off max-tokens=10 end-tokens=ignore");
    loopcd_session *session = session_with(model, NULL);
    generate_reply(session, prompt, N_PROMPT);
    const double passes = session_number(session, "passes");
    CHECKF(passes >= 8 * 9 && passes <= 8 * 10, "%g passes", passes);
    loopcd_session_free(session);
    loopcd_model_free(model);
}

int main(void) {
    RUN(text_ends_where_it_should);
    RUN(pieces_are_whole_characters_with_their_part);
    RUN(a_failure_releases_the_tokens_that_wait);
    RUN(a_session_that_fails_stops_alone);
    RUN(cancelling_keeps_what_was_delivered);
    RUN(alternatives_are_the_likeliest_guided_tokens);
    RUN(samples_follow_the_guided_distribution);
    RUN(plain_decoding_counts_a_pass_for_each_loop);
    return check_finish();
}
