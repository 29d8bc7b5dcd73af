/* Every way in gives the same model: a folder, the host's memory, a packed file. */
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE

#include "support.h"

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

typedef struct {
    float logits[2][VOCAB];
    reply out;
} behaviour;

/* Frees the model. */
static behaviour behaviour_of(loopcd_model *model) {
    behaviour found = {0};
    int32_t tokens[9];
    random_tokens(5, tokens, COUNT(tokens));
    loopcd_session *session = SESSION(model, "max-tokens=5 threads=1 temperature=0");
    OK(loopcd_step(session, tokens, 9, 1, found.logits[0], found.logits[1], VOCAB, message));
    found.out = generate_reply(session, NULL, 0);
    loopcd_session_free(session);
    loopcd_model_free(model);
    return found;
}

static bool behaves_as(loopcd_model *model, const behaviour *wanted) {
    const behaviour found = behaviour_of(model);
    return same_bits(found.logits[0], wanted->logits[0], VOCAB) &&
           same_bits(found.logits[1], wanted->logits[1], VOCAB) &&
           same_reply(&found.out, &wanted->out);
}

/* A read-only copy that ends `slack` bytes before an unreadable page. */
typedef struct {
    blob contents;
    char *start;
    size_t size;
} sealed;

static sealed seal(blob contents, size_t slack) {
#ifdef _WIN32
    const size_t size = contents.size + slack + 1;
    char *start = must_alloc(size, 1), *data = memcpy(start + slack, contents.data, contents.size);
#else
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t size = (contents.size + slack + 2 * page - 1) / page * page;
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        abort();
    char *data = memcpy(start + size - page - slack - contents.size, contents.data, contents.size);
    CHECK(!mprotect(start, size, PROT_READ) && !mprotect(start + size - page, page, PROT_NONE));
#endif
    return (sealed){{data, contents.size}, start, size};
}

static void unseal(sealed copy) {
#ifdef _WIN32
    free(copy.start);
#else
    munmap(copy.start, copy.size);
#endif
}

static void check_from_memory(size_t family, const char *settings, size_t slack) {
    const behaviour wanted = behaviour_of(fixture_open(family, settings));
    file_set files = files_read(fixture_folder(family)), view = files;
    sealed copies[MOST_FILES];
    for (size_t i = 0; i < files.count; i++) {
        copies[i] = seal(files.blobs[i], slack);
        view.blobs[i] = copies[i].contents;
    }
    loopcd_options *options = fixture_options(family, NULL, settings);
    loopcd_model *model = NULL;
    OK(files_open(&view, options, &model));
    CHECKF(behaves_as(model, &wanted), "%s %s", families[family], settings);
    loopcd_options_free(options);
    for (size_t i = 0; i < files.count; i++)
        unseal(copies[i]);
    files_free(&files);
}

static void a_folder_opens_from_read_only_memory_at_any_alignment(void) {
    for (size_t family = 0; family < N_FAMILIES; family++) {
        for (size_t slack = 0; slack < 2; slack++) {
            check_from_memory(family, "weights=exact", slack);
            check_from_memory(family, "weights=int8", slack);
        }
    }
}

static const char *packed_path(void) {
    return forge_path("model.packed");
}

static blob pack(const loopcd_model *model) {
    OK(loopcd_model_pack(model, packed_path(), message));
    return blob_read("%s", packed_path());
}

static int32_t open_packed(blob file, const char *settings, loopcd_model **out) {
    const void *contents = file.data;
    loopcd_options *options = options_of("threads=1 %s", settings);
    const int32_t status =
        loopcd_model_open_memory(NULL, &contents, &file.size, 1, options, out, message);
    loopcd_options_free(options);
    return status;
}

static bool same_file(blob found, blob wanted) {
    const bool same = found.data && found.size == wanted.size &&
                      memcmp(found.data, wanted.data, wanted.size) == 0;
    free(found.data);
    return same;
}

static void check_round_trip(size_t family, const char *weights) {
    const char *isas[MOST_ISAS];
    const size_t n_isas = available_isas(isas);
    loopcd_model *model = fixture_open(family, weights);
    const blob file = pack(model);
    const behaviour wanted = behaviour_of(model);
    REQUIRE(file.data);
    CHECKF(behaves_as(model_with(packed_path(), options_of("threads=1")), &wanted), "%s %s",
           families[family], weights);
    for (size_t slack = 0; slack < 2; slack++) {
        const sealed copy = seal(file, slack);
        OK(open_packed(copy.contents, "", &model));
        CHECK(slack == 0 || same_file(pack(model), file));
        CHECK(behaves_as(model, &wanted));
        unseal(copy);
    }
    for (size_t i = 0; i + 1 < n_isas; i++) {
        loopcd_options *options =
            options_add(fixture_options(family, NULL, weights), "isa=%s", isas[i]);
        model = model_with(fixture_folder(family), options);
        CHECKF(same_file(pack(model), file), "%s %s %s", families[family], weights, isas[i]);
        loopcd_model_free(model);
    }
    free(file.data);
}

static void a_packed_file_is_its_folder_on_every_isa(void) {
    static const char *const formats[] = {"weights=int8", "weights=int4", "weights=exact"};
    for (size_t family = 0; family < N_FAMILIES; family++)
        for (size_t i = 0; i < COUNT(formats); i++)
            check_round_trip(family, formats[i]);
}

static void a_packed_file_is_used_in_place(void) {
    loopcd_model *model = fixture_open(HUGINN, "");
    const blob file = pack(model);
    size_t unpacked = 0, stated = 0;
    OK(loopcd_memory_needed(model, NULL, 1, &unpacked, NULL, message));
    const double core = model_number(model, "", "pass-bytes");
    loopcd_model_free(model);

    ledger accounts = {0};
    model = model_with(packed_path(), ledger_options(&accounts));
    OK(loopcd_memory_needed(model, NULL, 1, &stated, NULL, message));
    CHECKF((double)accounts.bytes < (double)unpacked - 2 * core, "%zu bytes, and %zu unpacked",
           accounts.bytes, unpacked);
    CHECK(fabs((double)stated - (double)accounts.bytes) <= 0.05 * (double)stated);
    GIVES(loopcd_model_pack(model, "test/nowhere/packed", message), LOOPCD_IO, "test/nowhere");
    loopcd_model_free(model);
    GIVES(open_packed(file, "weights=int4", &model), LOOPCD_BAD_ARGUMENT, "weights");
    free(file.data);
}

/* A flipped bit may fall in padding, and must then change nothing. */
static void damaged_packed_files_are_refused(void) {
    loopcd_model *model = fixture_open(QWEN3, "");
    const blob file = pack(model);
    const behaviour wanted = behaviour_of(model);
    REQUIRE(file.data);
    uint64_t state = 1;
    for (size_t trial = 0; trial < 120; trial++) {
        const size_t at = random_below(&state, trial % 2 ? file.size : 8000);
        const char bit = (char)(1 << trial % 7);
        GIVES(open_packed((blob){file.data, at}, "", &model), LOOPCD_CORRUPT, "");
        file.data[at] = (char)(file.data[at] ^ bit);
        const int32_t status = open_packed(file, "", &model);
        CHECKF(status == LOOPCD_CORRUPT || status == LOOPCD_UNSUPPORTED ||
                   (status == LOOPCD_OK && behaves_as(model, &wanted)),
               "byte %zu: status %d", at, status);
        file.data[at] = (char)(file.data[at] ^ bit);
    }
    free(file.data);
}

static void paths_may_be_in_any_script(void) {
    file_set files = files_read(fixture_folder(OURO));
    const behaviour wanted = behaviour_of(fixture_open(OURO, ""));
#define SCRIPTS "\xD0\xBC\xD0\xB8\xD1\x80 \xE6\xA8\xA1 \xD9\x86 \xF0\x9F\xA6\x80 %s"
    loopcd_model *model = model_with(files_write(&files, SCRIPTS), NULL);
    const char *packed = forge_path(SCRIPTS ".packed");
    OK(loopcd_model_pack(model, packed, message));
    CHECK(behaves_as(model, &wanted) && behaves_as(model_with(packed, NULL), &wanted));
    files_free(&files);
}

/* The tokenizer is read while other threads are at the weights. */
static void a_broken_tokenizer_fails_the_opening_on_any_threads(void) {
    file_set files = files_read(fixture_folder(QWEN3));
    files_find(&files, "tokenizer.json")->data[0] = '?';
    static const char *const settings[] = {"threads=1", "threads=4"};
    for (size_t i = 0; i < COUNT(settings); i++) {
        loopcd_options *options = options_of(settings[i]);
        loopcd_model *model = NULL;
        GIVES(files_open(&files, options, &model), LOOPCD_CORRUPT, "tokenizer.json");
        CHECK(!model);
        loopcd_options_free(options);
    }
    files_free(&files);
}

int main(void) {
    RUN(a_folder_opens_from_read_only_memory_at_any_alignment);
    RUN(a_packed_file_is_its_folder_on_every_isa);
    RUN(a_packed_file_is_used_in_place);
    RUN(damaged_packed_files_are_refused);
    RUN(a_broken_tokenizer_fails_the_opening_on_any_threads);
    RUN(paths_may_be_in_any_script);
    return check_finish();
}
