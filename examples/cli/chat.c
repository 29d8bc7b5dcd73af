/* loopcd chat: a conversation, whose cache is kept from turn to turn. */
#include "commands.h"
#include "input.h"
#include "model.h"
#include "platform.h"
#include "reply.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const loopcd_model *model;
    const loopcd_options *options;
    loopcd_session *session;
    const char **roles;
    text_buffer *messages;
    size_t count, roles_capacity, messages_capacity;
} conversation;

/* Takes `text` over. */
static void add_message(conversation *chat, const char *role, text_buffer text) {
    const size_t count = chat->count + 1;
    chat->roles = reserve(chat->roles, &chat->roles_capacity, count, sizeof *chat->roles);
    chat->messages = reserve(chat->messages, &chat->messages_capacity, count, sizeof text);
    chat->roles[chat->count] = role;
    chat->messages[chat->count++] = text;
}

static void keep_messages(conversation *chat, size_t count) {
    while (chat->count > count)
        free(chat->messages[--chat->count].data);
}

/* A template may rewrite earlier turns, so the cache serves only as far as the tokens agree. */
static size_t reuse_cache(loopcd_session *session, const token_list *prompt) {
    char error[LOOPCD_ERROR_MAX];
    const int32_t *history = NULL;
    const size_t n_history = loopcd_session_history(session, &history);
    const size_t n_kept = common_prefix(history, n_history, prompt->ids, prompt->count - 1);
    require(loopcd_session_truncate(session, n_kept, error), error);
    return n_kept;
}

/* Answers the last message. If no reply comes, the message is withdrawn and the chat goes on. */
static bool answer(conversation *chat) {
    reply reply = {0};
    token_list prompt = {0};
    reply.status = encode_chat(chat->model, chat->options, chat->roles, chat->messages, chat->count,
                               0, &prompt, reply.error);
    if (reply.status == LOOPCD_OK) {
        const size_t n_kept = reuse_cache(chat->session, &prompt);
        reply = generate_reply(chat->session, prompt.ids + n_kept, prompt.count - n_kept, 1,
                               SHOW_FOR_PERSON);
    }
    const bool failed = reply.status != LOOPCD_OK && reply.status != LOOPCD_CANCELLED;
    if (failed)
        fprintf(stderr, "loopcd: %s%s\n", reply.error,
                reply.status == LOOPCD_CONTEXT_FULL ? "; /reset starts again" : "");
    else
        report_reply(&reply, chat->model);
    if (failed || reply.samples[0].tokens.count == 0) {
        keep_messages(chat, chat->count - 1);
    } else { /* models are trained on histories without their reasoning */
        add_message(chat, "assistant", reply.samples[0].answer);
        reply.samples[0].answer = (text_buffer){0};
    }
    free_reply(&reply);
    free(prompt.ids);
    return !failed;
}

typedef enum { INPUT_MESSAGE, INPUT_CUT, INPUT_INTERRUPTED, INPUT_ENDED } input_outcome;

/* A message goes on past a backslash at the end of a line, and to the end of a paste. */
static input_outcome read_lines(text_buffer *message, bool interactive) {
    bool cut = false;
    for (message->size = 0;;) {
        const size_t start = message->size;
        if (!read_line(message)) {
            if (interrupted())
                return INPUT_INTERRUPTED;
            if (message->size == 0)
                return INPUT_ENDED;
            if (message->size == start) /* the line feed joined it to nothing */
                message->data[--message->size] = '\0';
            break;
        }
        cut |= interactive && message->size - start >= TERMINAL_LINE_BYTES;
        if (interactive && more_is_typed()) {
            if (message->size > 0)
                text_append(message, "\n", 1);
        } else if (message->size > start && message->data[message->size - 1] == '\\') {
            message->data[message->size - 1] = '\n';
            if (interactive)
                fputs(". ", stderr);
        } else {
            break;
        }
    }
    return cut ? INPUT_CUT : INPUT_MESSAGE;
}

/* Asks until there is a message. False at the end of input. */
static bool read_message(text_buffer *message, bool interactive) {
    for (;;) {
        forget_interrupt();
        clearerr(stdout); /* Ctrl-C may have cut a write short */
        if (interactive)
            fputs("\n> ", stderr);
        const input_outcome outcome = read_lines(message, interactive);
        if (outcome == INPUT_ENDED || (outcome == INPUT_INTERRUPTED && !interactive))
            return false;
        if (outcome == INPUT_INTERRUPTED)
            fputs("\n/exit or Ctrl-D leaves.\n", stderr);
        else if (outcome == INPUT_CUT)
            fprintf(stderr,
                    "loopcd: not sent, since a terminal may cut a line at %d bytes; break it up, "
                    "or use 'loopcd run --file'\n",
                    TERMINAL_LINE_BYTES);
        else if (message->size > 0)
            return true;
    }
}

/* Renders a message, since only the library knows why there is no format. */
static void require_chat_format(const loopcd_model *model) {
    char error[LOOPCD_ERROR_MAX];
    token_list tokens = {0};
    if (encode_chat(model, NULL, (const char *[]){"user"}, &(text_buffer){.data = ""}, 1, 0,
                    &tokens, error) != LOOPCD_OK)
        fail("%s; 'loopcd run' continues a text", error);
    free(tokens.ids);
}

static int chat_main(const arguments *given) {
    loopcd_options *options = given_options(given, NULL);
    loopcd_model *model = open_model(given->operands[0], options);
    require_chat_format(model);
    conversation chat = {model, options, .session = new_session(model, NULL)};
    const bool interactive = is_terminal(stdin);
    if (interactive)
        fputs("Ctrl-C stops a reply, /reset forgets the conversation and /exit leaves.\n"
              "End a line with \\ to write another.\n",
              stderr);

    bool all_answered = true;
    text_buffer message = {0};
    while (read_message(&message, interactive) && strcmp(message.data, "/exit") != 0) {
        if (!strcmp(message.data, "/reset")) {
            keep_messages(&chat, 0);
            continue;
        }
        add_message(&chat, "user", message);
        message = (text_buffer){0};
        all_answered &= answer(&chat);
    }

    free(message.data);
    keep_messages(&chat, 0);
    free(chat.roles);
    free(chat.messages);
    loopcd_session_free(chat.session);
    loopcd_model_free(model);
    loopcd_options_free(options);
    return !all_answered && !interactive;
}

const command chat_command = {
    .name = "chat",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Hold a conversation, a message a line.",
    .flags = (const flag[]){{0}},
    .main = chat_main,
};
