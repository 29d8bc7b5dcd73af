/* Streams a reply: the answer to standard output, any reasoning to standard error. */
#include <loopcd.h>

#include <stdio.h>
#include <stdlib.h>

static char error[LOOPCD_ERROR_MAX];

static void check(int32_t status) {
    if (status != LOOPCD_OK) {
        fprintf(stderr, "error %d: %s\n", (int)status, error);
        exit(1);
    }
}

static int32_t print(void *user, size_t sample, int32_t token, float logprob, const char *text,
                     size_t size, int32_t part, int32_t stop) {
    (void)user, (void)sample, (void)token, (void)logprob, (void)stop;
    FILE *stream = part == LOOPCD_PART_ANSWER ? stdout : stderr;
    fwrite(text, 1, size, stream);
    return fflush(stream); /* nonzero cancels */
}

int main(int argc, char **argv) {
    if (argc < 3 || argc % 2 == 0) {
        fprintf(stderr, "usage: chat MODEL MESSAGE [OPTION VALUE]...\n");
        return 2;
    }
    loopcd_options *options = loopcd_options_new(NULL, NULL, NULL);
    for (int i = 3; i < argc; i += 2)
        check(loopcd_options_set(options, argv[i], argv[i + 1], error));
    loopcd_model *model;
    loopcd_session *session;
    check(loopcd_model_open(argv[1], options, &model, error));
    check(loopcd_session_new(model, NULL, &session, error));

    /* A call without a buffer measures. */
    const loopcd_tokenizer *tokenizer = loopcd_model_tokenizer(model);
    const char *roles[] = {"user"}, *contents[] = {argv[2]};
    size_t n;
    const int32_t status =
        loopcd_chat(tokenizer, options, roles, contents, NULL, 1, 0, NULL, 0, &n, error);
    check(status == LOOPCD_BUFFER_TOO_SMALL ? LOOPCD_OK : status);
    int32_t *prompt = malloc(n * sizeof *prompt);
    check(prompt ? LOOPCD_OK : LOOPCD_OUT_OF_MEMORY);
    check(loopcd_chat(tokenizer, options, roles, contents, NULL, 1, 0, prompt, n, &n, error));

    check(loopcd_generate(session, prompt, n, 1, print, NULL, error));
    printf("\n");

    free(prompt);
    loopcd_session_free(session);
    loopcd_model_free(model);
    loopcd_options_free(options);
    return 0;
}
