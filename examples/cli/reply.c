#include "reply.h"

#include "base/system.h"
#include "output.h"
#include "platform.h"
#include "progress.h"

#include <stdlib.h>

typedef struct {
    reply *reply;
    reply_display display;
    bool colour;
    bool in_reasoning, mid_line;
    size_t n_stopped;
    double first_token_time; /* 0 until then */
} listener;

static void end_line(listener *listener) {
    if (listener->mid_line)
        putchar('\n');
    listener->mid_line = false;
}

static void set_reasoning(listener *listener, bool reasoning) {
    if (reasoning == listener->in_reasoning)
        return;
    end_line(listener);
    if (reasoning)
        printf("%s[reasoning]\n", listener->colour ? COLOUR_DIM : "");
    else
        printf("[end of reasoning]%s\n\n", listener->colour ? COLOUR_OFF : "");
    listener->in_reasoning = reasoning;
}

static void show(listener *listener, const char *text, size_t size, int32_t part) {
    if (listener->display == SHOW_BYTES) {
        fwrite(text, 1, size, stdout);
    } else {
        if (part == LOOPCD_PART_MARKER)
            return;
        set_reasoning(listener, part == LOOPCD_PART_REASONING);
        print_visible(text, size);
    }
    listener->mid_line = text[size - 1] != '\n';
    fflush(stdout);
}

static void keep(sample *sample, int32_t token, const char *text, size_t size, int32_t part) {
    text_append(&sample->text, text, size);
    sample->reasoned |= part != LOOPCD_PART_ANSWER;
    if (part == LOOPCD_PART_ANSWER)
        text_append(&sample->answer, text, size);
    if (token >= 0)
        tokens_append(&sample->tokens, &token, 1);
    if (sample->tokens.count > 0) {
        sample->ends =
            reserve(sample->ends, &sample->ends_capacity, sample->tokens.count, sizeof(size_t));
        sample->ends[sample->tokens.count - 1] = sample->text.size;
    }
}

static int32_t on_token(void *user, size_t index, int32_t token, float logprob, const char *text,
                        size_t size, int32_t part, int32_t stop) {
    (void)logprob;
    listener *listener = user;
    reply *reply = listener->reply;
    if (listener->first_token_time == 0) {
        listener->first_token_time = loopcd_now();
        progress_end();
        if (listener->display == SHOW_NOTHING && reply->n_samples > 1)
            progress_begin("samples finished");
    }
    keep(&reply->samples[index], token, text, size, part);
    reply->samples[index].stop = stop;
    listener->n_stopped += stop != LOOPCD_STOP_NONE;
    const double done = (double)listener->n_stopped / (double)reply->n_samples;
    progress_span(done, done);
    if (listener->display != SHOW_NOTHING && size > 0)
        show(listener, text, size, part);
    return interrupted() || ferror(stdout);
}

reply generate_reply(loopcd_session *session, const int32_t *prompt, size_t n_prompt,
                     size_t n_samples, reply_display display) {
    reply reply = {allocate(n_samples, sizeof(sample)), n_samples, .n_read = n_prompt};
    listener listener = {&reply, display, .colour = wants_colour(stdout)};
    progress_begin("reading the prompt");
    const double start = loopcd_now();
    reply.status =
        loopcd_generate(session, prompt, n_prompt, n_samples, on_token, &listener, reply.error);
    const double end = loopcd_now();
    progress_end();
    set_reasoning(&listener, false);
    end_line(&listener);
    if (fflush(stdout) != 0 || (ferror(stdout) && !interrupted()))
        fail("cannot write to standard output");

    const double first = listener.first_token_time > 0 ? listener.first_token_time : end;
    reply.prompt_seconds = first - start;
    reply.decode_seconds = end - first;
    for (size_t i = 0; i < n_samples; i++) {
        sample *sample = &reply.samples[i];
        text_append(&sample->text, "", 0);
        text_append(&sample->answer, "", 0);
        if (sample->stop == LOOPCD_STOP_NONE)
            sample->stop = LOOPCD_STOP_CANCELLED;
    }
    return reply;
}

void free_reply(reply *reply) {
    for (size_t i = 0; i < reply->n_samples; i++) {
        free(reply->samples[i].tokens.ids);
        free(reply->samples[i].text.data);
        free(reply->samples[i].answer.data);
        free(reply->samples[i].ends);
    }
    free(reply->samples);
}

const char *stop_name(int32_t stop) {
    static const char *const names[] = {
        [LOOPCD_STOP_END] = "end",
        [LOOPCD_STOP_STRING] = "string",
        [LOOPCD_STOP_LENGTH] = "length",
        [LOOPCD_STOP_CONTEXT] = "context",
        [LOOPCD_STOP_CANCELLED] = "cancelled",
        [LOOPCD_STOP_FAILED] = "failed",
    };
    return names[stop];
}

void report_reply(const reply *reply, const loopcd_model *model) {
    size_t n_tokens = 0, n_first = 0;
    const char *cut_short = "";
    for (size_t i = 0; i < reply->n_samples; i++) {
        const sample *sample = &reply->samples[i];
        n_tokens += sample->tokens.count;
        n_first += sample->tokens.count > 0;
        if (sample->stop == LOOPCD_STOP_LENGTH)
            cut_short = "; stopped by --max-tokens";
        else if (sample->stop == LOOPCD_STOP_CONTEXT)
            cut_short = "; stopped by the full context";
        else if (sample->stop == LOOPCD_STOP_CANCELLED)
            cut_short = "; interrupted";
    }
    print_setup(stderr, model);
    if (n_tokens > 0)
        fprintf(stderr, "; read %zu tokens at %.1f/s, wrote %zu", reply->n_read,
                ratio((double)reply->n_read, reply->prompt_seconds), n_tokens);
    if (n_tokens > n_first) /* a sample's first token came in the prompt's time */
        fprintf(stderr, " at %.1f/s", ratio((double)(n_tokens - n_first), reply->decode_seconds));
    fprintf(stderr, "%s\n", cut_short);
}
