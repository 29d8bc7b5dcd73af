/* The file spells a token in GPT-2's symbols, one printable character for each byte, except that an
 * added token is spelled as itself. */
#include "text/vocabulary.h"

#include "base/error.h"
#include "base/utf8.h"
#include "text/spellings.h"

enum {
    VOCAB_N_SYMBOLS = 256 + 68, /* the 68 unprintable bytes move to U+0100 and after */
    VOCAB_BATCH = 32            /* look-ups whose waits for memory overlap */
};

typedef struct {
    loopcd_vocabulary *out;
    const loopcd_json *vocab, *merges, *added;
    loopcd_spellings spellings;
    size_t n_spelled;                      /* bytes in all the spellings */
    int16_t symbol_bytes[VOCAB_N_SYMBOLS]; /* -1 for a character that is no symbol */
    char *error;
} vocab_reader;

/* Checks a token's spelling and id, and counts them. */
static int32_t vocab_admit(vocab_reader *reader, const loopcd_json *spelling, const loopcd_json *id,
                           size_t longest) {
    char name[LOOPCD_JSON_BRIEF];
    char found[LOOPCD_JSON_BRIEF];
    int64_t number = 0;
    if (!loopcd_json_integer(id, 0, LOOPCD_MOST_IDS - 1, &number)) {
        const bool large = loopcd_json_integer(id, 0, UINT32_MAX, &number);
        return LOOPCD_FAIL(reader->error, large ? LOOPCD_UNSUPPORTED : LOOPCD_CORRUPT,
                           "tokenizer.json: the id of %s is %s; expected 0 to %d",
                           loopcd_json_brief(spelling, name), loopcd_json_brief(id, found),
                           LOOPCD_MOST_IDS - 1);
    }
    if (spelling->size > longest)
        return LOOPCD_FAIL(reader->error, LOOPCD_UNSUPPORTED,
                           "tokenizer.json: token %d has %zu bytes; expected at most %zu",
                           (int)number, (size_t)spelling->size, longest);
    reader->out->n_ids = loopcd_max(reader->out->n_ids, (size_t)number + 1);
    reader->n_spelled += spelling->size;
    return LOOPCD_OK;
}

static int32_t vocab_admit_added(vocab_reader *reader, const loopcd_json *token) {
    static const char *const refused[] = {"single_word", "lstrip", "rstrip", "normalized"};
    const loopcd_json *content = loopcd_json_get(token, "content");
    if (loopcd_string_bytes(content).size == 0)
        return LOOPCD_BAD_FIELD(reader->error, LOOPCD_CORRUPT, "an added token's content", content,
                                "some text");
    for (size_t i = 0; i < LOOPCD_COUNT(refused); i++) {
        const loopcd_json *flag = loopcd_json_get(token, refused[i]);
        char name[LOOPCD_JSON_BRIEF];
        if (flag && flag->type != LOOPCD_JSON_FALSE)
            return LOOPCD_FAIL(reader->error, LOOPCD_UNSUPPORTED,
                               "tokenizer.json: the added token %s sets %s; expected false",
                               loopcd_json_brief(content, name), refused[i]);
    }
    const loopcd_json *special = loopcd_json_get(token, "special");
    if (!special || (special->type != LOOPCD_JSON_TRUE && special->type != LOOPCD_JSON_FALSE))
        return LOOPCD_BAD_FIELD(reader->error, LOOPCD_CORRUPT, "an added token's special", special,
                                "true or false");
    return vocab_admit(reader, content, loopcd_json_get(token, "id"), LOOPCD_LONGEST_ADDED);
}

int32_t loopcd_vocabulary_reserve(loopcd_vocabulary *vocabulary, size_t n_bytes,
                                  loopcd_arena *arena, char *error) {
    const size_t n_ids = vocabulary->n_ids;
    loopcd_merges *merges = &vocabulary->merges;
    vocabulary->pieces = loopcd_arena_alloc(arena, n_bytes + 1, 1);
    vocabulary->offsets = loopcd_arena_alloc(arena, n_ids + 1, sizeof *vocabulary->offsets);
    vocabulary->special = loopcd_arena_alloc(arena, n_ids, sizeof *vocabulary->special);
    merges->results = loopcd_arena_alloc(arena, merges->count + 1, sizeof *merges->results);
    if (!vocabulary->pieces || !vocabulary->offsets || !vocabulary->special || !merges->results)
        return LOOPCD_NO_MEMORY(error, "the vocabulary");
    memset(vocabulary->special, 0, n_ids * sizeof *vocabulary->special);
    return loopcd_pairs_init(&merges->ranks, merges->count, arena, error);
}

/* Checks every token, so that the later passes need not, and takes the memory for them. */
static int32_t vocab_prepare(vocab_reader *reader, loopcd_arena *arena, loopcd_arena *scratch) {
    const loopcd_json *key = reader->vocab + 1;
    for (size_t i = 0; i < reader->vocab->size; i++, key += 2)
        LOOPCD_TRY(vocab_admit(reader, key, key + 1, LOOPCD_LONGEST_SPELLING));
    size_t n_added_bytes = 0;
    const loopcd_json *token = reader->added + 1;
    for (size_t i = 0; i < reader->added->size; i++, token = loopcd_json_next(token)) {
        LOOPCD_TRY(vocab_admit_added(reader, token));
        n_added_bytes += loopcd_json_get(token, "content")->size;
    }
    if (n_added_bytes > LOOPCD_MOST_ADDED_BYTES)
        return LOOPCD_FAIL(reader->error, LOOPCD_UNSUPPORTED,
                           "tokenizer.json: the added tokens have %zu bytes; expected at most %d",
                           n_added_bytes, LOOPCD_MOST_ADDED_BYTES);

    loopcd_vocabulary *out = reader->out;
    LOOPCD_TRY(loopcd_spellings_init(&reader->spellings, reader->vocab->size, out->n_ids, scratch,
                                     reader->error));
    out->merges.count = reader->merges->size;
    LOOPCD_TRY(loopcd_vocabulary_reserve(out, reader->n_spelled, arena, reader->error));
    return loopcd_added_init(&out->added, reader->added->size, n_added_bytes, arena, reader->error);
}

/* Gives an id its spelling. `known` is the id that the spelling already has, or -1. */
static int32_t vocab_name(vocab_reader *reader, int32_t id, const loopcd_json *name,
                          int32_t known) {
    const loopcd_bytes text = loopcd_string_bytes(name);
    loopcd_spelling *spelling = &reader->spellings.by_id[id];
    char brief[LOOPCD_JSON_BRIEF];
    if (known == id)
        return LOOPCD_OK;
    if (known >= 0)
        return LOOPCD_FAIL(reader->error, LOOPCD_CORRUPT,
                           "tokenizer.json: %s has the ids %d and %d; expected one",
                           loopcd_json_brief(name, brief), (int)known, (int)id);
    if (spelling->text)
        return LOOPCD_FAIL(reader->error, LOOPCD_CORRUPT,
                           "tokenizer.json: %s has the id %d, which belongs to another token",
                           loopcd_json_brief(name, brief), (int)id);
    *spelling = (loopcd_spelling){text.data, (uint32_t)text.size, false};
    return LOOPCD_OK;
}

static int32_t vocab_read_entries(vocab_reader *reader) {
    for (size_t done = 0; done < reader->vocab->size; done += VOCAB_BATCH) {
        const size_t n = loopcd_min(reader->vocab->size - done, VOCAB_BATCH);
        const loopcd_json *name = reader->vocab + 1 + 2 * done;
        loopcd_spelling_key keys[VOCAB_BATCH];
        for (size_t i = 0; i < n; i++)
            keys[i] = loopcd_spellings_key(&reader->spellings, loopcd_json_bytes(name + 2 * i));
        for (size_t i = 0; i < n; i++, name += 2) {
            const int32_t id = (int32_t)name[1].number;
            loopcd_spelling_slot *slot = loopcd_spellings_slot(&reader->spellings, &keys[i]);
            if (!slot)
                return LOOPCD_CROWDED(reader->error);
            LOOPCD_TRY(vocab_name(reader, id, name, slot->id));
            *slot = (loopcd_spelling_slot){keys[i].head, name->size, id};
        }
    }
    return LOOPCD_OK;
}

static int32_t vocab_read_added(vocab_reader *reader) {
    loopcd_added *added = &reader->out->added;
    const loopcd_json *token = reader->added + 1;
    for (size_t i = 0; i < reader->added->size; i++, token = loopcd_json_next(token)) {
        const int32_t id = (int32_t)loopcd_json_get(token, "id")->number;
        const loopcd_json *content = loopcd_json_get(token, "content");
        const loopcd_bytes text = loopcd_string_bytes(content);
        const int32_t known = loopcd_spellings_find(&reader->spellings, text);
        LOOPCD_TRY(
            vocab_name(reader, id, content, known >= 0 ? known : loopcd_added_find(added, text)));
        LOOPCD_TRY(loopcd_added_insert(added, text, id, reader->error));
        reader->spellings.by_id[id].added = true;
        reader->out->special[id] = loopcd_json_get(token, "special")->type == LOOPCD_JSON_TRUE;
    }
    return LOOPCD_OK;
}

static int32_t vocab_read_symbols(vocab_reader *reader) {
    memset(reader->symbol_bytes, 0xFF, sizeof reader->symbol_bytes);
    uint32_t next_moved = 256;
    for (uint32_t byte = 0; byte < 256; byte++) {
        const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        const uint32_t symbol = printable ? byte : next_moved++;
        uint8_t text[LOOPCD_UTF8_MAX];
        const int32_t id = loopcd_spellings_find(
            &reader->spellings, (loopcd_bytes){text, loopcd_utf8_write(symbol, text)});
        if (id >= 0 && reader->out->special[id])
            return LOOPCD_FAIL(reader->error, LOOPCD_UNSUPPORTED,
                               "tokenizer.json: token %d is special, but stands for a byte",
                               (int)id);
        reader->out->merges.bytes[byte] = id;
        reader->symbol_bytes[symbol] = (int16_t)byte;
    }
    return LOOPCD_OK;
}

/* Writes the bytes that a spelling stands for, which are no more than its own. Like `tokenizers`,
 * it takes a spelling that is not all symbols as it is. */
static size_t vocab_unspell(const vocab_reader *reader, loopcd_spelling spelling, uint8_t *out) {
    if (!spelling.text)
        return 0;
    size_t n = 0;
    bool literal = spelling.added;
    for (const uint8_t *at = spelling.text; at < spelling.text + spelling.size && !literal;) {
        uint32_t code = 0;
        at = loopcd_utf8_read(at, &code);
        const int byte = code < VOCAB_N_SYMBOLS ? reader->symbol_bytes[code] : -1;
        literal = byte < 0;
        out[n++] = (uint8_t)byte;
    }
    if (literal)
        memcpy(out, spelling.text, spelling.size);
    return literal ? spelling.size : n;
}

static void vocab_write_pieces(vocab_reader *reader) {
    loopcd_vocabulary *out = reader->out;
    out->offsets[0] = 0;
    for (size_t id = 0; id < out->n_ids; id++) {
        const size_t size =
            vocab_unspell(reader, reader->spellings.by_id[id], out->pieces + out->offsets[id]);
        out->offsets[id + 1] = out->offsets[id] + (uint32_t)size;
        out->longest_piece = loopcd_max(out->longest_piece, size);
    }
}

/* A merge is written ["a", "b"] or "a b". */
static bool vocab_halves(const loopcd_json *merge, loopcd_bytes *left, loopcd_bytes *right) {
    if (merge->type == LOOPCD_JSON_ARRAY && merge->size == 2) {
        *left = loopcd_string_bytes(merge + 1);
        *right = loopcd_string_bytes(loopcd_json_next(merge + 1));
        return left->size > 0 && right->size > 0;
    }
    const loopcd_bytes both = loopcd_string_bytes(merge);
    const uint8_t *space = memchr(both.data, ' ', both.size);
    if (!space)
        return false;
    *left = (loopcd_bytes){both.data, (size_t)(space - both.data)};
    *right = (loopcd_bytes){space + 1, both.size - left->size - 1};
    return true;
}

/* The token that two spell together, or -1. Training numbers the results in the order of the
 * merges, so the id after the last result is tried before the table. */
static int32_t vocab_join(const vocab_reader *reader, loopcd_bytes left, loopcd_bytes right,
                          size_t rank) {
    const loopcd_vocabulary *out = reader->out;
    const size_t size = left.size + right.size;
    const size_t next = rank > 0 ? (size_t)out->merges.results[rank - 1] + 1 : 0;
    const loopcd_spelling *guess = next < out->n_ids ? &reader->spellings.by_id[next] : NULL;
    if (guess && guess->text && !guess->added && guess->size == size &&
        memcmp(guess->text, left.data, left.size) == 0 &&
        memcmp(guess->text + left.size, right.data, right.size) == 0)
        return (int32_t)next;
    uint8_t joined[2 * LOOPCD_LONGEST_SPELLING];
    memcpy(joined, left.data, left.size);
    memcpy(joined + left.size, right.data, right.size);
    return loopcd_spellings_find(&reader->spellings, (loopcd_bytes){joined, size});
}

typedef struct {
    loopcd_spelling_key left, right;
    int32_t first, second; /* their ids, or -1 */
} vocab_merge;

static int32_t vocab_add_merge(vocab_reader *reader, const vocab_merge *merge, size_t rank) {
    const loopcd_bytes left = merge->left.text, right = merge->right.text;
    const bool known = merge->first >= 0 && merge->second >= 0;
    const int32_t result = known ? vocab_join(reader, left, right, rank) : -1;
    if (result < 0)
        return LOOPCD_FAIL(
            reader->error, LOOPCD_CORRUPT,
            "tokenizer.json: merge %zu, of \"%.*s\" and \"%.*s\", needs a token that "
            "is not in model.vocab",
            rank, (int)left.size, (const char *)left.data, (int)right.size,
            (const char *)right.data);
    loopcd_merges *merges = &reader->out->merges;
    merges->results[rank] = result;
    if (reader->out->special[result]) /* no ordinary text may give a special token */
        return LOOPCD_OK;
    return loopcd_pairs_set(&merges->ranks, (uint32_t)merge->first, (uint32_t)merge->second,
                            (uint32_t)rank, reader->error);
}

/* Each pass over a batch starts to fetch what the next one reads. */
static int32_t vocab_read_merges(vocab_reader *reader) {
    const loopcd_spellings *spellings = &reader->spellings;
    const loopcd_json *item = reader->merges + 1;
    for (size_t done = 0; done < reader->merges->size; done += VOCAB_BATCH) {
        const size_t n = loopcd_min(reader->merges->size - done, VOCAB_BATCH);
        vocab_merge batch[VOCAB_BATCH];
        for (size_t i = 0; i < n; i++, item = loopcd_json_next(item)) {
            loopcd_bytes left, right;
            if (!vocab_halves(item, &left, &right))
                return LOOPCD_BAD_FIELD(reader->error, LOOPCD_CORRUPT, "a merge", item,
                                        "two tokens");
            batch[i].left = loopcd_spellings_key(spellings, left);
            batch[i].right = loopcd_spellings_key(spellings, right);
        }
        for (vocab_merge *merge = batch; merge < batch + n; merge++) {
            merge->first = loopcd_spellings_id(spellings, &merge->left);
            merge->second = loopcd_spellings_id(spellings, &merge->right);
            LOOPCD_PREFETCH(loopcd_pairs_home(&reader->out->merges.ranks, (uint32_t)merge->first,
                                              (uint32_t)merge->second));
        }
        for (size_t i = 0; i < n; i++)
            LOOPCD_TRY(vocab_add_merge(reader, &batch[i], done + i));
    }
    return LOOPCD_OK;
}

static int32_t vocab_check_lists(const vocab_reader *reader) {
    char *error = reader->error;
    if (!reader->vocab || reader->vocab->type != LOOPCD_JSON_OBJECT || reader->vocab->size == 0)
        return LOOPCD_BAD_FIELD(error, LOOPCD_CORRUPT, "model.vocab", reader->vocab,
                                "an object with tokens");
    if (!reader->merges || reader->merges->type != LOOPCD_JSON_ARRAY)
        return LOOPCD_BAD_FIELD(error, LOOPCD_CORRUPT, "model.merges", reader->merges, "an array");
    if (reader->added->type != LOOPCD_JSON_ARRAY)
        return LOOPCD_BAD_FIELD(error, LOOPCD_CORRUPT, "added_tokens", reader->added, "an array");
    if (reader->merges->size > LOOPCD_MOST_MERGES)
        return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED,
                           "tokenizer.json: there are %zu merges; expected at most %d",
                           (size_t)reader->merges->size, LOOPCD_MOST_MERGES);
    return LOOPCD_OK;
}

int32_t loopcd_vocabulary_read(loopcd_vocabulary *vocabulary, const loopcd_json *root,
                               loopcd_arena *arena, loopcd_arena *scratch, char *error) {
    static const loopcd_json empty = {.type = LOOPCD_JSON_ARRAY, .span = 1};
    const loopcd_json *model = loopcd_json_get(root, "model");
    const loopcd_json *added = loopcd_json_get(root, "added_tokens");
    vocab_reader reader = {.out = vocabulary,
                           .vocab = loopcd_json_get(model, "vocab"),
                           .merges = loopcd_json_get(model, "merges"),
                           .added = added ? added : &empty};
    reader.error = error;
    *vocabulary = (loopcd_vocabulary){0};
    LOOPCD_TRY(vocab_check_lists(&reader));
    LOOPCD_TRY(vocab_prepare(&reader, arena, scratch));
    LOOPCD_TRY(vocab_read_entries(&reader));
    LOOPCD_TRY(vocab_read_added(&reader));
    LOOPCD_TRY(vocab_read_symbols(&reader));
    vocab_write_pieces(&reader);
    return vocab_read_merges(&reader);
}
