/* loopcd explain: a reply, with the tokens that guidance changed and the reasons. */
#include "commands.h"
#include "explanation.h"
#include "input.h"
#include "output.h"
#include "page.h"
#include "platform.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TOKEN_COLUMNS = 18, LOOPS_A_LINE = 8, CONTEXT_TOKENS = 6 };

static void json_change(json_writer *json, const explanation *whole, const change *change) {
    json_open(json, NULL, '{');
    json_number(json, "position", (double)change->position);
    json_number(json, "omega", change->omega);
    json_number(json, "flip", change->flip);
    json_open(json, "candidates", '[');
    for (size_t i = 0; i < change->n_candidates; i++) {
        const candidate *one = &change->candidates[i];
        json_open(json, NULL, '{');
        json_number(json, "token", one->token);
        json_bytes(json, "text", one->spelling.data, one->spelling.size);
        json_floats(json, "by_loop", one->by_loop, whole->n_loops);
        json_number(json, "guided", one->guided);
        json_floats(json, "by_omega", one->by_strength, whole->contrasts ? N_STRENGTHS : 0);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

/* The change at `position`, if that is the one `next` counts; `next` then moves on. */
static const change *change_at(const explanation *whole, size_t position, size_t *next) {
    if (*next == whole->n_changes || whole->changes[*next].position != position)
        return NULL;
    return &whole->changes[(*next)++];
}

static void write_json(json_writer *json, const explanation *whole, const loopcd_model *model,
                       const prompt *prompt) {
    json_open(json, NULL, '{');
    json_facts(json, model, NULL,
               (const char *[]){"family", "loops", "guidance", "omega", "reference",
                                "reference-layer", NULL});
    text_buffer setting = {0};
    describe_guidance(&setting, model);
    json_string(json, "setting", setting.data);
    free(setting.data);
    json_number(json, "most_omega", whole->most_omega);
    json_bytes(json, "prompt", prompt->text.data, prompt->text.size);
    json_tokens(json, "prompt_tokens", &prompt->tokens);
    json_tokens(json, "tokens", &whole->reply->tokens);
    json_open(json, "texts", '[');
    for (size_t position = 0, next = 0; position < whole->reply->tokens.count; position++) {
        const text_buffer text = token_text(whole, position, change_at(whole, position, &next));
        json_bytes(json, NULL, text.data, text.size);
    }
    json_close(json, ']');
    json_string(json, "stop", stop_name(whole->reply->stop));
    json_open(json, "changes", '[');
    for (size_t i = 0; i < whole->n_changes; i++)
        json_change(json, whole, &whole->changes[i]);
    json_close(json, ']');
    json_close(json, '}');
}

/* Returns 0, or the system's error number. */
static int write_page(const char *path, const explanation *whole, const loopcd_model *model,
                      const prompt *prompt) {
    json_writer json = {.out = open_file(path, "wb"), .in_page = true};
    if (!json.out)
        return errno;
    begin_page(json.out);
    write_json(&json, whole, model, prompt);
    end_page(json.out);
    const bool failed = ferror(json.out);
    return fclose(json.out) != 0 || failed ? errno : 0;
}

static void print_marked_reply(const explanation *whole) {
    const bool colour = wants_colour(stdout);
    for (size_t position = 0, next = 0; position < whole->reply->tokens.count; position++) {
        const change *change = change_at(whole, position, &next);
        const text_buffer text = token_text(whole, position, change);
        if (change)
            fputs(colour ? COLOUR_MARK : "[[", stdout);
        print_visible(text.data, text.size);
        if (change)
            printf(colour ? COLOUR_OFF COLOUR_DIM "%zu" COLOUR_OFF : "|%zu]]", next);
    }
    printf("\n\nGuidance changed %zu of %zu tokens.\n", whole->n_changes,
           whole->reply->tokens.count);
}

static void print_quoted(const char *text, size_t size, size_t columns) {
    text_buffer visible = {0};
    append_visible(&visible, text, size, false);
    const size_t used = count_characters(visible.data, visible.size) + 2;
    printf("\"%s\"%*s", visible.data, used < columns ? (int)(columns - used) : 0, "");
    free(visible.data);
}

static void print_loops(const explanation *whole, const change *change, size_t first, size_t end) {
    const bool with_guided = end == whole->n_loops && whole->contrasts;
    printf("   %-*s", TOKEN_COLUMNS, "% at loop");
    for (size_t loop = first; loop < end; loop++)
        printf(" %5zu", loop + 1);
    puts(with_guided ? " guided" : "");
    for (const candidate *one = change->candidates; one < change->candidates + change->n_candidates;
         one++) {
        fputs("   ", stdout);
        print_quoted(one->spelling.data, one->spelling.size, TOKEN_COLUMNS);
        for (size_t loop = first; loop < end; loop++)
            printf(" %5.1f", 100 * one->by_loop[loop]);
        if (with_guided)
            printf(" %6.1f", 100 * one->guided);
        putchar('\n');
    }
}

static void print_change(const explanation *whole, size_t index) {
    const change *change = &whole->changes[index];
    const size_t *ends = whole->reply->ends, position = change->position;
    const size_t start = position > CONTEXT_TOKENS ? ends[position - CONTEXT_TOKENS - 1] : 0,
                 end = position > 0 ? ends[position - 1] : 0;
    printf("\n%zu. ", index + 1);
    print_quoted(change->candidates[0].spelling.data, change->candidates[0].spelling.size, 0);
    fputs(" in place of ", stdout);
    print_quoted(change->candidates[1].spelling.data, change->candidates[1].spelling.size, 0);
    if (end > start) {
        fputs(", after ", stdout);
        print_quoted(whole->reply->text.data + start, end - start, 0);
    }
    printf("\n   omega was %.3f", change->omega);
    if (!isnan(change->flip))
        printf("; the choice flips at %.3f", change->flip);
    putchar('\n');
    for (size_t first = 0; first < whole->n_loops; first += LOOPS_A_LINE)
        print_loops(whole, change, first, smaller(first + LOOPS_A_LINE, whole->n_loops));
}

/* Gives a reply that has no text its ids for one. */
static void spell_ids(sample *reply) {
    for (size_t i = 0; i < reply->tokens.count; i++) {
        text_format(&reply->text, i ? " %d" : "%d", (int)reply->tokens.ids[i]);
        reply->ends[i] = reply->text.size;
    }
}

static int explain_main(const arguments *given) {
    const char *page = flag_value(given, "html");
    if (page && !strcmp(page, "-"))
        wrong_call("--html needs a file's name");
    prompt prompt = read_prompt(given);
    loopcd_options *options = given_options(given, NULL);
    default_to_greedy(given, options);
    loopcd_model *model = open_model(given->operands[0], options);
    encode_prompt(&prompt, given, model, options);
    loopcd_session *session = new_session(model, NULL);
    reply reply = generate_reply(session, prompt.tokens.ids, prompt.tokens.count, 1, SHOW_NOTHING);
    loopcd_session_free(session);
    require(reply.status, reply.error);
    if (!loopcd_model_tokenizer(model))
        spell_ids(&reply.samples[0]);

    const bool json = flag_value(given, "json");
    explanation whole = explain_reply(model, &prompt.tokens, &reply.samples[0], page || json);
    /* Neither a closed pipe nor a bad path may cost the other output. */
    const int page_error = page ? write_page(page, &whole, model, &prompt) : 0;
    if (json) {
        write_json(&(json_writer){.out = stdout}, &whole, model, &prompt);
    } else {
        print_marked_reply(&whole);
        for (size_t i = 0; i < whole.n_changes; i++)
            print_change(&whole, i);
    }
    fflush(stdout);
    if (page_error)
        fail("cannot write %s: %s", page, strerror(page_error));
    report_reply(&reply, model);

    free_explanation(&whole);
    free_reply(&reply);
    free_prompt(&prompt);
    loopcd_model_free(model);
    loopcd_options_free(options);
    return 0;
}

const command explain_command = {
    .name = "explain",
    .operands = "MODEL [PROMPT]",
    .least_operands = 1,
    .most_operands = 2,
    .summary = "Answer a prompt, and show each token that guidance changed, loop by loop.",
    .flags =
        (const flag[]){
            PROMPT_FLAGS,
            {"html", "FILE", "Also write a self-contained page, with charts and an omega slider."},
            FLAG_JSON,
            {0},
        },
    .main = explain_main,
};
