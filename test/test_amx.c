/* Linux gives AMX to a whole process and for good, so these tests depend on their order. */
#define _GNU_SOURCE

#include "kernels/kernels.h"
#include "synthetic.h"

#ifdef LOOPCD_X86_AMX
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { N_TOKENS = 40, N_LOGITS = N_TOKENS * VOCAB };

static const model_shape ragged = {OURO, 608, 4, 4,         128,  720, VOCAB,       0,
                                   1,    0,   3, STORE_F32, 1e-6, 1e4, .tied = true};

static bool uses_amx(const char *settings) {
    char text[8] = "";
    loopcd_model *model = fixture_open(OURO, settings);
    OK(loopcd_model_get(model, NULL, "uses-amx", NULL, text, sizeof text, message));
    loopcd_model_free(model);
    return strcmp(text, "on") == 0;
}

static bool set_small_signal_stack(int flags) {
    static char bytes[8192];
    return sigaltstack(&(stack_t){.ss_sp = bytes, .ss_size = sizeof bytes, .ss_flags = flags},
                       NULL) == 0;
}

static bool is_offered(void) {
    enum { GET_XCOMP_SUPP = 0x1021, XTILEDATA = 18 };
    uint64_t states = 0;
    const bool offered =
        syscall(SYS_arch_prctl, GET_XCOMP_SUPP, &states) == 0 && states >> XTILEDATA & 1;
    if (!offered)
        check_skip("this machine has no AMX");
    return offered;
}

static void by_default_the_process_is_left_as_it_was(void) {
    CHECK(!uses_amx(""));
    CHECK(set_small_signal_stack(0));
}

static void a_refusal_leaves_the_other_kernels(void) {
    CHECK(!uses_amx("amx=ask"));
    CHECK(set_small_signal_stack(SS_DISABLE));
}

static void once_given_it_is_used_unless_ruled_out(void) {
    if (!is_offered())
        return;
    CHECK(uses_amx("amx=ask"));
    CHECK(uses_amx("") && !uses_amx("amx=off") && !uses_amx("isa=avx2"));
}

static void read_prompt(const char *settings, float *logits) {
    int32_t tokens[N_TOKENS];
    random_tokens(1, tokens, N_TOKENS);
    synthetic *made = synthetic_new(&ragged);
    loopcd_model *model = synthetic_open(made, settings);
    loopcd_session *session = NULL;
    OK(loopcd_session_new(model, NULL, &session, message));
    OK(loopcd_step(session, tokens, N_TOKENS, N_TOKENS, NULL, logits, N_LOGITS, message));
    loopcd_session_free(session);
    loopcd_model_free(model);
    synthetic_free(made);
}

static void it_changes_no_bit(void) {
    static float without[N_LOGITS], with[N_LOGITS];
    for (int int4 = 0; int4 < 2 && is_offered(); int4++) {
        read_prompt(int4 ? "weights=int4 amx=off" : "weights=int8 amx=off", without);
        read_prompt(int4 ? "weights=int4 threads=2" : "weights=int8 threads=2", with);
        CHECK(memcmp((void *)without, (void *)with, sizeof with) == 0);
    }
}

static void the_hosts_tile_shapes_survive(void) {
    static float logits[N_LOGITS];
    const uint8_t before[64] = {[0] = 1, [16] = 32, [48] = 5};
    uint8_t after[64];
    if (!is_offered())
        return;
    __asm__ volatile("ldtilecfg %0" ::"m"(before));
    read_prompt("weights=int8", logits);
    __asm__ volatile("sttilecfg %0\ntilerelease" : "=m"(after));
    CHECK(memcmp(before, after, sizeof after) == 0);
}

int main(void) {
    RUN(by_default_the_process_is_left_as_it_was);
    RUN(a_refusal_leaves_the_other_kernels);
    RUN(once_given_it_is_used_unless_ruled_out);
    RUN(it_changes_no_bit);
    RUN(the_hosts_tile_shapes_survive);
    return check_finish();
}
#else
static void amx(void) {
    check_skip("this build has no AMX");
}

int main(void) {
    RUN(amx);
    return check_finish();
}
#endif
