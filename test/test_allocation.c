/* The host's allocator: every allocation may fail, and the needs stated are the needs met. */
#include "support.h"

enum { N_HISTORY = 30, N_NEW = 40 };
static int32_t tokens[N_HISTORY + N_NEW];

typedef struct {
    size_t family;
    loopcd_options *options;
    loopcd_model *model;
    loopcd_session *session, *copy;
    float numbers[2 * VOCAB]; /* the call's result */
    reply replies[3];
} scene;

typedef int32_t scene_call(scene *on);

static int32_t call_open(scene *on) {
    loopcd_model *model = NULL;
    const int32_t status =
        loopcd_model_open(fixture_folder(on->family), on->options, &model, message);
    CHECK(!model == (status != LOOPCD_OK));
    on->numbers[0] = (float)(loopcd_model_tokenizer(model) != NULL);
    loopcd_model_free(model);
    return status;
}

static int32_t call_pack_and_reopen(scene *on) {
    const char *path = forge_path("allocation.packed");
    loopcd_model *model = NULL;
    int32_t status = loopcd_model_pack(on->model, path, message);
    if (status == LOOPCD_OK)
        status = loopcd_model_open(path, on->options, &model, message);
    loopcd_model_free(model);
    return status;
}

static int32_t call_new_and_copy(scene *on) {
    loopcd_session *made = NULL, *copy = NULL;
    int32_t status = loopcd_session_new(on->model, on->options, &made, message);
    if (status == LOOPCD_OK)
        status = loopcd_session_copy(on->session, &copy, message);
    CHECK(!copy == (status != LOOPCD_OK));
    loopcd_session_free(made);
    loopcd_session_free(copy);
    return status;
}

static int32_t call_configure_and_reserve(scene *on) {
    const int32_t status = loopcd_session_configure(on->session, on->options, message);
    return status ? status : loopcd_session_reserve(on->session, 150, message);
}

static int32_t call_step(scene *on) {
    loopcd_session *const both[] = {on->session, on->copy};
    return loopcd_step_many(both, 2, tokens + N_HISTORY, (const size_t[]){N_NEW - 2, 2},
                            (const size_t[]){1, 1}, NULL, on->numbers, COUNT(on->numbers), message);
}

static int32_t call_tap(scene *on) {
    return loopcd_tap(on->session, tokens + N_HISTORY, 5, 1, (const int32_t[]){1, 2}, 2, NULL, 0,
                      on->numbers, COUNT(on->numbers), message);
}

static int32_t call_score(scene *on) {
    const loopcd_options *const settings[] = {on->options, on->options};
    return loopcd_score(on->session, tokens, (const size_t[]){N_NEW, 4}, (const size_t[]){3, 2}, 2,
                        settings, 2, on->numbers, NULL, COUNT(on->numbers), message);
}

static int32_t call_generate(scene *on) {
    return loopcd_generate(on->session, tokens + N_HISTORY, 1, 1, record_token, on->replies,
                           message);
}

static int32_t call_generate_three(scene *on) {
    return loopcd_generate(on->session, tokens + N_HISTORY, 1, 3, record_token, on->replies,
                           message);
}

static void check_unharmed(const scene *on, bool several) {
    const reply *delivered = on->replies;
    const bool any = delivered[0].n_tokens + delivered[1].n_tokens + delivered[2].n_tokens > 0;
    const size_t length = N_HISTORY + any + (several ? 0 : delivered->n_tokens);
    CHECK(loopcd_session_history(on->session, NULL) == length);
    CHECK(history_is(on->copy, tokens, N_HISTORY));
    CHECK(goes_on_like_new(on->session, on->model, "") &&
          goes_on_like_new(on->copy, on->model, ""));
}

/* Makes the call with allocation number `fail_at` failing. Returns whether it got that far. */
static bool attempt(scene *on, scene_call *call, ledger *accounts, size_t fail_at, scene *wanted) {
    const size_t before = accounts->bytes;
    on->session = session_with(on->model, NULL);
    OK(loopcd_step(on->session, tokens, N_HISTORY, 0, NULL, NULL, 0, message));
    OK(loopcd_session_copy(on->session, &on->copy, message));
    memset(on->replies, 0, sizeof on->replies);
    memset(on->numbers, 0, sizeof on->numbers);

    accounts->n_calls = 0;
    accounts->fail_at = fail_at;
    const int32_t status = call(on);
    const bool reached = accounts->n_calls >= fail_at;
    accounts->fail_at = 0;
    if (fail_at == 0 && OK(status)) {
        *wanted = *on;
    } else if (status == LOOPCD_OK) { /* it made do with less */
        CHECK(same_bits(on->numbers, wanted->numbers, COUNT(on->numbers)));
        for (size_t i = 0; i < COUNT(on->replies); i++)
            CHECK(same_reply(&on->replies[i], &wanted->replies[i]));
    } else {
        GIVES(status, LOOPCD_OUT_OF_MEMORY, "memory");
        if (call != call_open && call != call_pack_and_reopen)
            check_unharmed(on, call == call_generate_three);
    }
    loopcd_session_free(on->session);
    loopcd_session_free(on->copy);
    CHECKF(accounts->bytes == before, "allocation %zu: a leak", fail_at);
    return reached;
}

static void fail_each_allocation(size_t family, scene_call *call) {
    static scene on, wanted;
    ledger accounts = {0};
    const char *settings = "loops=2 max-tokens=6 end-tokens=ignore temperature=1 top-p=0.9 "
                           "top-logprobs=2 stop=never taps=1";
    on = (scene){family, fixture_options(family, &accounts, settings), .model = NULL};
    OK(loopcd_model_open(fixture_folder(family), on.options, &on.model, message));
    attempt(&on, call, &accounts, 0, &wanted);
    for (int stay = 0; stay < 2; stay++) {
        accounts.stay_failed = stay;
        size_t fail_at = 1;
        while (attempt(&on, call, &accounts, fail_at, &wanted))
            fail_at++;
        CHECK(fail_at > 1);
    }
    loopcd_model_free(on.model);
    loopcd_options_free(on.options);
    CHECK(accounts.bytes == 0);
}

static void opening_and_packing_survive_each_failure(void) {
    fail_each_allocation(HUGINN, call_open);
    fail_each_allocation(PARCAE, call_open);
    fail_each_allocation(QWEN3, call_pack_and_reopen);
}

static void sessions_survive_each_failure(void) {
    static scene_call *const calls[] = {
        call_new_and_copy, call_configure_and_reserve, call_step, call_tap, call_score,
        call_generate,     call_generate_three};
    for (size_t i = 0; i < COUNT(calls); i++)
        fail_each_allocation(i % N_FAMILIES, calls[i]);
}

static void options_survive_each_failure(void) {
    static const char *const values[][2] = {{"stop", "x"}, {"system", "y"}, {"taps", "1,2"}};
    ledger accounts = {.fail_at = 1};
    CHECK(!ledger_options(&accounts));
    loopcd_options *options = ledger_options(&accounts);
    for (size_t i = 0; i < COUNT(values); i++) {
        accounts.fail_at = accounts.n_calls + 1;
        GIVES(loopcd_options_set(options, values[i][0], values[i][1], message),
              LOOPCD_OUT_OF_MEMORY, "memory");
        OK(loopcd_options_set(options, values[i][0], values[i][1], message));
    }
    loopcd_options_free(options);
    CHECK(accounts.bytes == 0);
}

static void check_stated(size_t stated, size_t used, const char *what) {
    CHECKF(fabs((double)stated - (double)used) <= 0.05 * (double)used,
           "%s: %zu bytes stated, %zu used", what, stated, used);
}

static void check_needs(size_t family, const char *settings, size_t n_tokens) {
    ledger accounts = {0};
    loopcd_model *inspected = NULL;
    size_t stated[2] = {0}, early[2] = {0};
    loopcd_options *options = fixture_options(family, &accounts, settings);
    OK(loopcd_model_inspect(fixture_folder(family), options, &inspected, message));
    OK(loopcd_memory_needed(inspected, NULL, n_tokens, &early[0], &early[1], message));
    loopcd_model_free(inspected);
    loopcd_model *model = model_with(fixture_folder(family), options);
    const size_t of_model = accounts.bytes;
    OK(loopcd_memory_needed(model, NULL, n_tokens, &stated[0], &stated[1], message));
    loopcd_session *session = session_with(model, NULL);
    OK(loopcd_session_reserve(session, n_tokens, message));
    check_stated(stated[0], of_model, "model");
    /* Inspecting reads no list of tensors, which is much of a tiny model whose weights stay mapped.
     */
    if (!strstr(settings, "exact"))
        check_stated(early[0], of_model, "inspected model");
    check_stated(stated[1], accounts.bytes - of_model, "session");
    CHECK(early[1] == stated[1]);
    loopcd_session_free(session);
    loopcd_model_free(model);
}

static void stated_needs_are_right(void) {
    for (size_t family = 0; family < N_FAMILIES; family++) {
        check_needs(family, "", 250);
        check_needs(family, "weights=exact guidance=off pipeline=off", 1);
        check_needs(family, "weights=int4 taps=all temperature=1 top-logprobs=20", 65);
    }
}

static void a_reserved_session_allocates_nothing(void) {
    static float logits[N_NEW * VOCAB];
    for (size_t family = 0; family < N_FAMILIES; family++) {
        ledger accounts = {0};
        const char *settings = "context=130 end-tokens=ignore temperature=0.8 top-p=0.9 "
                               "top-logprobs=3 stop=never";
        loopcd_options *options = fixture_options(family, &accounts, settings);
        loopcd_model *model = model_with(fixture_folder(family), options);
        loopcd_session *session = session_with(model, NULL);
        OK(loopcd_session_reserve(session, 130, message));
        accounts.n_calls = 0;
        int32_t token = 0;
        OK(loopcd_step(session, tokens, COUNT(tokens), N_NEW, NULL, logits, COUNT(logits),
                       message));
        OK(loopcd_guide(session, logits, logits, N_NEW, logits, NULL, NULL, 0, message));
        OK(loopcd_sample(session, logits, &token, message));
        CHECK(generate_reply(session, &token, 1).stop == LOOPCD_STOP_CONTEXT);
        OK(loopcd_session_truncate(session, 10, message));
        OK(loopcd_begin(session, tokens, COUNT(tokens), message));
        for (int turn = 0; turn < 50; turn++) /* nothing is collected meanwhile */
            OK(loopcd_advance(&session, 1, turn % 2 ? 0 : INFINITY, message));
        CHECKF(accounts.n_calls == 0, "%s: %zu allocations", families[family], accounts.n_calls);
        loopcd_session_free(session);
        loopcd_model_free(model);
    }
}

static void a_copy_shares_the_cache(void) {
    enum { N = 1000 };
    static int32_t history[N];
    ledger accounts = {0};
    loopcd_model *model = fixture_open(OURO, "loops=2");
    loopcd_session *session = session_with(model, ledger_options(&accounts)), *copy = NULL;
    OK(loopcd_step(session, history, N, 0, NULL, NULL, 0, message));
    const size_t before = accounts.bytes, cache = (size_t)N * 4 * 2 * 96; /* 4 slots, K and V */
    OK(loopcd_session_copy(session, &copy, message));
    CHECKF(before > cache && accounts.bytes - before < cache / 10, "%zu, then %zu bytes", before,
           accounts.bytes);
    loopcd_session_free(session);
    loopcd_session_free(copy);
    CHECK(accounts.bytes == 0);
    loopcd_model_free(model);
}

int main(void) {
    random_tokens(1, tokens, COUNT(tokens));
    RUN(opening_and_packing_survive_each_failure);
    RUN(sessions_survive_each_failure);
    RUN(options_survive_each_failure);
    RUN(stated_needs_are_right);
    RUN(a_reserved_session_allocates_nothing);
    RUN(a_copy_shares_the_cache);
    return check_finish();
}
