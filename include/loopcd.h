/*
 * loopcd: runs looped transformers on a CPU and decodes them with LoopCD.
 *
 * A looped model applies one block R times per token. LoopCD also reads out an early loop and
 * pushes the final logits away from it: z' = z_R + omega (z_R - z_1).
 *
 *     loopcd_model_open(path, NULL, &model, error);
 *     loopcd_session_new(model, NULL, &session, error);
 *     loopcd_step(session, tokens, n_tokens, 1, z_1, z_R, n_vocab, error);
 *     loopcd_combine(z_R, z_1, z_R, n_vocab, 0.5f, 0);
 *
 * Rules that hold for every function unless its comment says otherwise:
 *
 * Failure    A function returns a status. `error` is NULL or a buffer of LOOPCD_ERROR_MAX bytes,
 *            which receives a message on failure. A failed call leaves every handle as it was and
 *            sets a handle that it would have made to NULL; output buffers are then unspecified.
 *            Any call may give LOOPCD_BAD_ARGUMENT and, if it has `error`, LOOPCD_OUT_OF_MEMORY.
 * Ownership  Arguments are borrowed for the call and options are copied. A handle goes to its own
 *            free function, which accepts NULL. A model must outlive its sessions.
 * Threads    Whatever is passed as const may be used by many threads at once. Anything else has one
 *            caller at a time. Callbacks other than tasks run on the calling thread, and must not
 *            use the sessions of the call that runs them. Without an executor, progress callbacks
 *            and hooks run inside an OpenMP region, where a nested one gets a single thread.
 * Results    Logits depend on the model, the options, the tokens and the ISA. They do not depend on
 *            the thread count, on how tokens are split into calls, or on what shares a pass.
 * Text       Strings and paths are UTF-8.
 *
 * The library never prints, exits, reads the environment or follows the locale.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef LOOPCD_H
#define LOOPCD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOOPCD_VERSION "0.1.0"

/* A vendored copy may define LOOPCD_API itself, for example as nothing. */
#ifndef LOOPCD_API
#if defined(_WIN32) && defined(LOOPCD_BUILD_SHARED)
#define LOOPCD_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define LOOPCD_API __attribute__((visibility("default")))
#else
#define LOOPCD_API
#endif
#endif

#define LOOPCD_ERROR_MAX 512

/* Statuses. */
enum {
    LOOPCD_OK = 0,
    LOOPCD_BAD_ARGUMENT = 1,
    LOOPCD_OUT_OF_MEMORY = 2,
    LOOPCD_IO = 3,
    LOOPCD_CORRUPT = 4,
    LOOPCD_UNSUPPORTED = 5,
    LOOPCD_CONTEXT_FULL = 6,
    LOOPCD_CANCELLED = 7,
    LOOPCD_BUFFER_TOO_SMALL = 8,
    LOOPCD_NOT_FINITE = 9
};

typedef struct loopcd_options loopcd_options;     /* named settings and the host's callbacks */
typedef struct loopcd_model loopcd_model;         /* weights; immutable */
typedef struct loopcd_session loopcd_session;     /* one history of tokens, with its cache */
typedef struct loopcd_tokenizer loopcd_tokenizer; /* vocabulary and chat format; immutable */

/* The LOOPCD_VERSION of the library that is running. The string is static. */
LOOPCD_API const char *loopcd_version(void);

/* ---- Options ---------------------------------------------------------------------------------
 *
 * An option is set by name; loopcd_option_info lists them. Its scope is the model, the session
 * (all that shapes a cache) or the request (all that may change on a live session). Options of any
 * scope may be given to a model: its sessions inherit what their own options leave unset, callbacks
 * included. Wherever options are taken, NULL means that none is set. */

/* Returns `size` bytes at a multiple of `alignment`, a power of two, or NULL. */
typedef void *loopcd_alloc_fn(void *user, size_t size, size_t alignment);
/* Takes back a block, with the size that it was asked for. */
typedef void loopcd_free_fn(void *user, void *block, size_t size);

/* Returns empty options, or NULL if memory runs out or only one function is given. The allocator
 * serves the options and every handle made with them, on any thread that calls into those handles,
 * and must outlive them. Two NULLs mean the system's; for a session, its model's. */
LOOPCD_API loopcd_options *loopcd_options_new(loopcd_alloc_fn *alloc, loopcd_free_fn *release,
                                              void *user);
LOOPCD_API void loopcd_options_free(loopcd_options *options);

/* Sets an option from its spelling, or unsets it if `value` is NULL. Each value given to `stop`
 * adds a stop string. An unknown name or a value out of range is LOOPCD_BAD_ARGUMENT. */
LOOPCD_API int32_t loopcd_options_set(loopcd_options *options, const char *name, const char *value,
                                      char *error);

/* The same for an integer or real option, without formatting the number. */
LOOPCD_API int32_t loopcd_options_set_number(loopcd_options *options, const char *name,
                                             double value, char *error);

/* Returns a static string that describes option number `index`, or NULL past the last option or for
 * an unknown field. The fields are "name"; "type" (choice, integer, real, range, list, text or
 * texts); "values" (the choices, separated by '|', or the limits); "default"; "scope" (model,
 * session or request) and "help". */
LOOPCD_API const char *loopcd_option_info(size_t index, const char *field);

typedef void loopcd_task_fn(void *argument, size_t index);
/* Calls task(argument, i) once for each i below n_tasks, on any threads and in any order, and
 * returns when all have. Tasks never wait for each other, so a plain loop is a valid executor. */
typedef void loopcd_executor_fn(void *user, loopcd_task_fn *task, void *argument, size_t n_tasks);

/* Runs parallel work on the host's job system in place of OpenMP, as at most `n_workers` tasks at a
 * time (1 to 256), or fewer if the option `threads` says so. A NULL executor unsets it. */
LOOPCD_API int32_t loopcd_options_set_executor(loopcd_options *options,
                                               loopcd_executor_fn *executor, void *user,
                                               size_t n_workers);

/* Hears what fraction of a call's work is done: of the weights while opening or packing, of the
 * tokens while stepping or scoring, of the prompt while generating (1 once it is read). It is
 * called at least once a layer. Returning nonzero ends the call with LOOPCD_CANCELLED. */
typedef int32_t loopcd_progress_fn(void *user, double fraction);

/* A NULL callback unsets it. */
LOOPCD_API int32_t loopcd_options_set_progress(loopcd_options *options,
                                               loopcd_progress_fn *progress, void *user);

/* Edits the guided `logits` of the token that follows `history`, before sampling; negative infinity
 * forbids a token. `z_1` is NULL unless guidance is fixed or adaptive. The hook also sees guesses,
 * whose histories may never come true, so it must be a pure function of its arguments. */
typedef void loopcd_logits_fn(void *user, const int32_t *history, size_t n_history,
                              const float *z_1, const float *z_R, float *logits, size_t n_vocab);

/* Applies to generation alone. A NULL hook unsets it. */
LOOPCD_API int32_t loopcd_options_set_logits_hook(loopcd_options *options, loopcd_logits_fn *hook,
                                                  void *user);

/* ---- Models ---------------------------------------------------------------------------------- */

/* Opens a publisher's folder or a packed file. Files stay mapped and must not be rewritten in place
 * while the model lives. Fails with LOOPCD_IO, LOOPCD_CORRUPT, LOOPCD_UNSUPPORTED,
 * LOOPCD_NOT_FINITE or LOOPCD_CANCELLED. */
LOOPCD_API int32_t loopcd_model_open(const char *path, const loopcd_options *options,
                                     loopcd_model **out, char *error);

/* The same from the host's memory: the files of a folder under their `names`, or one packed file
 * with `names` NULL. The contents may have any alignment, are never written to or copied whole, and
 * must outlive the model. A packed file is fastest at a multiple of 64 bytes. */
LOOPCD_API int32_t loopcd_model_open_memory(const char *const *names, const void *const *contents,
                                            const size_t *sizes, size_t n_files,
                                            const loopcd_options *options, loopcd_model **out,
                                            char *error);

/* Like loopcd_model_open, but reads no weights and needs none. The model gives its facts, its
 * tokenizer and its memory needs, and cannot run or be packed. */
LOOPCD_API int32_t loopcd_model_inspect(const char *path, const loopcd_options *options,
                                        loopcd_model **out, char *error);
LOOPCD_API void loopcd_model_free(loopcd_model *model);

/* Writes the model's weights as they are in memory, its config, window and tokenizer to one file.
 * The file appears whole or not at all. Fails with LOOPCD_IO or LOOPCD_CANCELLED. */
LOOPCD_API int32_t loopcd_model_pack(const loopcd_model *model, const char *path, char *error);

/* The number of logits for a position; 0 for NULL. */
LOOPCD_API size_t loopcd_model_vocab_size(const loopcd_model *model);

/* The model's own tokenizer, which lives as long as it does, or NULL if it came without one. */
LOOPCD_API const loopcd_tokenizer *loopcd_model_tokenizer(const loopcd_model *model);

/* Reads the value that an option other than `stop` and `system` would have in a session made with
 * `options`, or one of these facts:
 *
 *     family          ouro, huginn, parcae, qwen3 or llama
 *     parameters, width, prelude-layers, core-layers, coda-layers
 *     chat            "on" if there is a chat format, else "off"
 *     ends            the end tokens, such as "0,2"
 *     preset-source   "paper", or "ours" where the paper has no setting for this model and task
 *     uses-amx        "on" if products of many rows run on AMX, else "off"
 *     workers         the threads that would run
 *     flops           analytic cost of `context` tokens in one pass with logits for all, as the
 *                     paper counts it
 *     pass-bytes      the weights that one loop reads
 *     token-bytes     the weights that plain decoding reads for a token
 *     token-products  the multiply-adds by weights for a prompt token
 *
 * `text` receives the value as loopcd_options_set would take it, or "" where the option does not
 * apply; `number` receives it as a number, or NaN. Either may be NULL. Fails with
 * LOOPCD_BUFFER_TOO_SMALL if `capacity` bytes do not hold the text and its terminator. */
LOOPCD_API int32_t loopcd_model_get(const loopcd_model *model, const loopcd_options *options,
                                    const char *name, double *number, char *text, size_t capacity,
                                    char *error);

/* The bytes that the model allocates, and those of one session made with `options` and reserved for
 * `n_tokens`. Weights that are used in place, in a mapped file or the host's memory, are not
 * counted. Either output may be NULL. */
LOOPCD_API int32_t loopcd_memory_needed(const loopcd_model *model, const loopcd_options *options,
                                        size_t n_tokens, size_t *model_bytes, size_t *session_bytes,
                                        char *error);

/* ---- Sessions -------------------------------------------------------------------------------- */

/* Makes an empty session. Memory is taken as it fills. */
LOOPCD_API int32_t loopcd_session_new(const loopcd_model *model, const loopcd_options *options,
                                      loopcd_session **out, char *error);
LOOPCD_API void loopcd_session_free(loopcd_session *session);

/* Lays `options` over those that the session was made with, in place of any laid before, and keeps
 * the cache. Options that would need another cache are LOOPCD_BAD_ARGUMENT. Ends any generation. */
LOOPCD_API int32_t loopcd_session_configure(loopcd_session *session, const loopcd_options *options,
                                            char *error);

/* Makes an independent session with the same options and history, and no generation under way. The
 * two share the cache of that history, so a copy is cheap; they may go to different threads. */
LOOPCD_API int32_t loopcd_session_copy(const loopcd_session *session, loopcd_session **out,
                                       char *error);

/* Keeps the first `n_tokens` of the history, which must have as many. Ends any generation. */
LOOPCD_API int32_t loopcd_session_truncate(loopcd_session *session, size_t n_tokens, char *error);

/* Takes now all the memory that this session needs to step and generate on its own, with its
 * present options, until its history has `n_tokens`. Fails with LOOPCD_CONTEXT_FULL. */
LOOPCD_API int32_t loopcd_session_reserve(loopcd_session *session, size_t n_tokens, char *error);

/* Returns the length of the history; 0 for NULL. If `tokens` is not NULL it receives a pointer to
 * the history, valid until the session next changes. */
LOOPCD_API size_t loopcd_session_history(const loopcd_session *session, const int32_t **tokens);

/* loopcd_model_get for a session's present options, with more facts about its last generation:
 *
 *     passes          runs of the looped block since the prompt was read; R a token when plain
 *     guesses         tokens that had a guess from an early loop
 *     agreed          those whose first guess was right
 *     copied          tokens that were guessed right from the context */
LOOPCD_API int32_t loopcd_session_get(const loopcd_session *session, const char *name,
                                      double *number, char *text, size_t capacity, char *error);

/* ---- Logits ----------------------------------------------------------------------------------
 *
 * Calls that run the model fail with LOOPCD_CONTEXT_FULL, LOOPCD_CANCELLED or LOOPCD_NOT_FINITE.
 * Those that append tokens end any generation. */

/* Appends the tokens and writes logits for the last `n_out` of them, one vocabulary after another.
 * `capacity` counts the floats in each buffer (else LOOPCD_BUFFER_TOO_SMALL). `z_1` is the read-out
 * of the reference loop and may be NULL. With guidance off or hidden there is one vector, in `z_R`,
 * and asking for `z_1` is an error. */
LOOPCD_API int32_t loopcd_step(loopcd_session *session, const int32_t *tokens, size_t n_tokens,
                               size_t n_out, float *z_1, float *z_R, size_t capacity, char *error);

/* loopcd_step on distinct sessions of one model, which share each pass over the weights. Session i
 * takes the next n_tokens[i] of `tokens` and gives the next n_out[i] rows of the buffers. All
 * succeed or none does. The first session's threads and progress callback serve the call. */
LOOPCD_API int32_t loopcd_step_many(loopcd_session *const *sessions, size_t n_sessions,
                                    const int32_t *tokens, const size_t *n_tokens,
                                    const size_t *n_out, float *z_1, float *z_R, size_t capacity,
                                    char *error);

/* Like loopcd_step, but gives the unguided states h_k and logits z_k of any `loops`, counted from
 * 1, out of one pass: `states` is [n_out][n_loops][width] and `logits` is
 * [n_out][n_loops][vocabulary]. Either may be NULL, and each capacity counts floats. A read-out has
 * a history of its own, so each loop must be the last, the reference, or one named by the session's
 * option `taps`; with hidden guidance the last must be named too. */
LOOPCD_API int32_t loopcd_tap(loopcd_session *session, const int32_t *tokens, size_t n_tokens,
                              size_t n_out, const int32_t *loops, size_t n_loops, float *states,
                              size_t states_capacity, float *logits, size_t logits_capacity,
                              char *error);

/* Scores sequences that each continue the session's history, which stays as it is. Sequence i is
 * the next lengths[i] of `tokens`, and its last n_scored[i] tokens, fewer than all, are scored.
 * Sequences share passes, and a prefix common to several is read once.
 *
 * Each of the `settings` is laid over the session's options as by loopcd_session_configure, so one
 * pass serves any number of strengths, rules and tapped reference loops, and guidance off. The
 * preset is `choice` unless one is set or guidance is hidden. Logits are guided and renormalised
 * token by token. `logprobs` receives natural logarithms as [scored token][setting]; `best`, unless
 * NULL, the likeliest token in the same layout. `capacity` counts the entries of each. With
 * `settings` NULL, `n_settings` is 1: the session's own. */
LOOPCD_API int32_t loopcd_score(loopcd_session *session, const int32_t *tokens,
                                const size_t *lengths, const size_t *n_scored, size_t n_sequences,
                                const loopcd_options *const *settings, size_t n_settings,
                                float *logprobs, int32_t *best, size_t capacity, char *error);

/* Guides `n_rows` vocabularies of logits as generation would, by the session's options and on its
 * threads, but with no hook. `z_1` may be NULL if guidance is off or hidden. `guided`, which may be
 * either input, receives the logits. `log_totals` receives each row's log sum exp: a logit less
 * this is its token's log-probability. `best` receives each row's `n_best` likeliest tokens, at
 * most 20, best first and with -1 for masked ones. Any output may be NULL. Logits that are no
 * distribution are LOOPCD_NOT_FINITE. */
LOOPCD_API int32_t loopcd_guide(loopcd_session *session, const float *z_1, const float *z_R,
                                size_t n_rows, float *guided, double *log_totals, int32_t *best,
                                size_t n_best, char *error);

/* Picks the token that follows the session's history from a vocabulary of guided `logits`, as
 * generation would: by the session's sampling options, with noise keyed by seed and position. The
 * token is not appended. NaN, +infinity or nothing but -infinity is LOOPCD_NOT_FINITE. */
LOOPCD_API int32_t loopcd_sample(loopcd_session *session, const float *logits, int32_t *token,
                                 char *error);

/* ---- The contrast: pure functions, for any engine's logits ----------------------------------- */

/* out = z_R + omega (z_R - z_1), and -infinity where p_R < alpha max p_R, for alpha in [0, 1].
 * `out` may be either input. Negative infinity in either input stays masked. With omega 0, `z_1` is
 * not read and may be NULL. NaN or +infinity in an input is LOOPCD_NOT_FINITE. */
LOOPCD_API int32_t loopcd_combine(float *out, const float *z_1, const float *z_R, size_t n_vocab,
                                  float omega, float alpha);

/* cap (1 - (p_first - p_second)), from the two largest entries of softmax(z_R). Returns NaN if
 * there is no such distribution, which loopcd_combine then refuses. */
LOOPCD_API float loopcd_adaptive_omega(const float *z_R, size_t n_vocab, float cap);

/* Splits the contrast z_R - z_1 into `parallel` times z_R, a change of temperature, and the rest,
 * `orthogonal`, a re-ranking; each vector is first centred on its mean. Masked entries are left out
 * and give 0. `orthogonal` may be either input. Fails as loopcd_combine does. */
LOOPCD_API int32_t loopcd_split(float *orthogonal, float *parallel, const float *z_1,
                                const float *z_R, size_t n_vocab);

/* ---- Generation ------------------------------------------------------------------------------
 *
 * Begin on each session, then advance any set of them and collect from each until it stops. A
 * session's tokens are the same whatever it is advanced with, and in whatever slices. */

/* Why generation stopped. */
enum {
    LOOPCD_STOP_NONE = 0,    /* it goes on */
    LOOPCD_STOP_END = 1,     /* an end token */
    LOOPCD_STOP_STRING = 2,  /* a stop string */
    LOOPCD_STOP_LENGTH = 3,  /* max-tokens */
    LOOPCD_STOP_CONTEXT = 4, /* the context is full */
    LOOPCD_STOP_CANCELLED = 5,
    LOOPCD_STOP_FAILED = 6
};

/* What a piece of text belongs to. */
enum {
    LOOPCD_PART_ANSWER = 0,
    LOOPCD_PART_REASONING = 1,
    LOOPCD_PART_MARKER = 2 /* <think> or </think>, and tokens of line feeds that follow it */
};

/* Appends the prompt, which may be empty if the history is not, and starts generating after it. No
 * work is done yet. Fails with LOOPCD_CONTEXT_FULL. */
LOOPCD_API int32_t loopcd_begin(loopcd_session *session, const int32_t *prompt, size_t n_prompt,
                                char *error);

/* Works on those of the sessions that are generating, in shared passes, and returns when one has
 * made a token or stopped, or after about `seconds`, which may be INFINITY. Some work is always
 * done. The sessions are distinct and of one model, and may differ from call to call, though a pass
 * that ran out of time resumes only for the same list. The first one's threads serve the call, and
 * prompts are read in the list's order. A session that fails or is cancelled stops alone, and says
 * so to loopcd_collect. */
LOOPCD_API int32_t loopcd_advance(loopcd_session *const *sessions, size_t n_sessions,
                                  double seconds, char *error);

/* Takes the oldest token not yet collected, or gives -1 if there is none. A token is already in the
 * history, end tokens too. `logprob` is its log-probability under the guided logits, before
 * temperature and truncation.
 *
 * `text` points to `text_size` bytes, valid until the session next changes: whole UTF-8, empty
 * without a tokenizer, and never part of an end token or a stop string. A character comes with its
 * last token. A token whose text may be part of a stop string waits until that is known. `part` is
 * a LOOPCD_PART_ value.
 *
 * `stop` is LOOPCD_STOP_NONE until nothing more will come. With LOOPCD_STOP_CANCELLED or
 * LOOPCD_STOP_FAILED, the token is -1 and the call returns the session's own status and message.
 * Any output may be NULL. Collecting from a session that has no generation is an error. */
LOOPCD_API int32_t loopcd_collect(loopcd_session *session, int32_t *token, float *logprob,
                                  const char **text, size_t *text_size, int32_t *part,
                                  int32_t *stop, char *error);

/* The likeliest tokens, best first, at the position of the token collected last. Writes as many as
 * the option `top-logprobs` and `capacity` allow, and returns that number. */
LOOPCD_API size_t loopcd_alternatives(const loopcd_session *session, int32_t *tokens,
                                      float *logprobs, size_t capacity);

/* Receives what loopcd_collect gives, for sample number `sample`. Nonzero cancels every sample. */
typedef int32_t loopcd_token_fn(void *user, size_t sample, int32_t token, float logprob,
                                const char *text, size_t text_size, int32_t part, int32_t stop);

/* Generates `n_samples` continuations of the prompt and returns when all have stopped. A single
 * sample stays in the history. Several share the prompt's cache and their passes, in waves if
 * memory is short; sample i uses seed + i, and the history keeps only the prompt. On failure or
 * LOOPCD_CANCELLED the history keeps what was delivered, or is as it was if nothing was. `on_token`
 * may be NULL. */
LOOPCD_API int32_t loopcd_generate(loopcd_session *session, const int32_t *prompt, size_t n_prompt,
                                   size_t n_samples, loopcd_token_fn *on_token, void *user,
                                   char *error);

/* ---- Text ------------------------------------------------------------------------------------
 *
 * Each function sets the size of its whole result, also when it fails with LOOPCD_BUFFER_TOO_SMALL,
 * so a call with capacity 0 measures. Text that is not UTF-8, or is over 1 GiB, is
 * LOOPCD_BAD_ARGUMENT. */

/* Flags. */
enum {
    LOOPCD_TEXT_SPECIAL = 1, /* read, or write, the spellings of special tokens as those tokens */
    LOOPCD_TEXT_START = 2    /* loopcd_encode: begin with the start token, if the model uses one */
};

/* Opens the tokenizer of a folder or a packed file, without weights. Of the options only the
 * allocator is used. Fails with LOOPCD_IO, LOOPCD_CORRUPT or LOOPCD_UNSUPPORTED. */
LOOPCD_API int32_t loopcd_tokenizer_open(const char *path, const loopcd_options *options,
                                         loopcd_tokenizer **out, char *error);
LOOPCD_API void loopcd_tokenizer_free(loopcd_tokenizer *tokenizer);

/* Turns `size` bytes into tokens. Without LOOPCD_TEXT_SPECIAL no text gives a special token. */
LOOPCD_API int32_t loopcd_encode(const loopcd_tokenizer *tokenizer, const char *text, size_t size,
                                 uint32_t flags, int32_t *tokens, size_t capacity, size_t *n_tokens,
                                 char *error);

/* Turns tokens into `size` bytes of UTF-8, with no terminator and U+FFFD for broken characters. Ids
 * past the vocabulary give nothing, and so do special tokens without LOOPCD_TEXT_SPECIAL. */
LOOPCD_API int32_t loopcd_decode(const loopcd_tokenizer *tokenizer, const int32_t *tokens,
                                 size_t n_tokens, uint32_t flags, char *text, size_t capacity,
                                 size_t *size, char *error);

/* Renders a conversation in the model's chat format, ending in the prompt for a reply. A role is
 * "system", "user" or "assistant". Message i has sizes[i] bytes or, with `sizes` NULL, ends at its
 * terminator. Of the options, `system` and `thinking` are used. Without LOOPCD_TEXT_SPECIAL a
 * message cannot forge a turn. A model with no chat format, or an unknown one, is
 * LOOPCD_UNSUPPORTED. */
LOOPCD_API int32_t loopcd_chat(const loopcd_tokenizer *tokenizer, const loopcd_options *options,
                               const char *const *roles, const char *const *contents,
                               const size_t *sizes, size_t n_messages, uint32_t flags,
                               int32_t *tokens, size_t capacity, size_t *n_tokens, char *error);

#ifdef __cplusplus
}
#endif

#endif
