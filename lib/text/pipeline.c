#include "text/pipeline.h"

#include "base/error.h"
#include "text/search.h"

#define PIPELINE_REFUSE(error, path, found, expected)                                              \
    LOOPCD_BAD_FIELD(error, LOOPCD_UNSUPPORTED, path, found, expected)

#define PIPELINE_KNOWN "that of Qwen3, Huginn or Parcae"

static const struct {
    loopcd_split_kind split;
    bool discards; /* what the pattern does not match */
    const char *pattern;
} pipeline_patterns[] = {
    {LOOPCD_SPLIT_QWEN, false,
     "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
     " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"},
    {LOOPCD_SPLIT_PARCAE, false,
     "'(?i:[sdmt]|ll|ve|re)|[^\\r\\n\\p{L}\\p{N}]?+\\p{L}+|\\p{N}{1,2}|"
     " ?[^\\s\\p{L}\\p{N}]++[\\r\\n]*|\\s*[\\r\\n]|\\s+(?!\\S)|\\s+"},
    {LOOPCD_SPLIT_HUGINN, true,
     "(\\\\n(?:e(?:wcommand|wenvironment|wline|wpage|wtheorem)|abla|e|eq|geq|gtr|leq|exists|"
     "ocite|oindent|olinebreak|onumber|opagebreak|ormalsize|ot(?!(?:ag\\b|\\b)))\\b|\\n+|"
     "\\\\n(?!\\b)|[ \\t]?(?:==|!=|<=|>=|<<|>>|\\*\\*|//|\\+=|-=|\\*=|/=|%=|&=|\\|=|\\^=|<<=|"
     ">>=|\\*\\*=|//=|:=|\\+\\+|--|[\\p{L}]+['\xE2\x80\x99\xCA\xBC](?:\\p{L}+)\\b|\\\\[a-zA-Z]+|"
     "\\\\{|\\\\}|{|}|\\\\\\[|\\\\\\]|\\[|\\]|\\(|\\)|_+|\\||\\+|-|\\*|\xE2\x80\x94|-|=|"
     "[.,!?;()]|\\$\\$?|`+|\\\"+|\\#+|\\p{N}+(?:st|nd|rd|th)|\\p{N}{1,1}|"
     "[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|[\\p{P}\\p{S}]+)|\\s+|\\p{So})"}};

/* What to call a step in a message: its type, if it has one. */
static const loopcd_json *pipeline_name(const loopcd_json *step) {
    const loopcd_json *type = loopcd_json_get(step, "type");
    return type ? type : step;
}

static bool pipeline_is(const loopcd_json *step, const char *type) {
    return loopcd_json_is(loopcd_json_get(step, "type"), type);
}

static size_t pipeline_length(const loopcd_json *list) {
    return list && list->type == LOOPCD_JSON_ARRAY ? list->size : 0;
}

/* Checks a setting that is `usual` when absent. */
static int32_t pipeline_expect(const loopcd_json *step, const char *key, bool usual, bool expected,
                               char *error) {
    const loopcd_json *flag = loopcd_json_get(step, key);
    if (flag ? flag->type == (expected ? LOOPCD_JSON_TRUE : LOOPCD_JSON_FALSE) : usual == expected)
        return LOOPCD_OK;
    return PIPELINE_REFUSE(error, key, flag, expected ? "true" : "false");
}

static int32_t pipeline_check_model(const loopcd_json *model, char *error) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    if (!model)
        return LOOPCD_BAD_FIELD(error, LOOPCD_CORRUPT, "model", model, "an object");
    if (!pipeline_is(model, "BPE"))
        return PIPELINE_REFUSE(error, "model", pipeline_name(model), "BPE");
    for (size_t i = 0; i < LOOPCD_COUNT(affixes); i++) {
        const loopcd_json *affix = loopcd_json_get(model, affixes[i]);
        if (affix && !loopcd_json_is(affix, ""))
            return PIPELINE_REFUSE(error, affixes[i], affix, "none");
    }
    const loopcd_json *dropout = loopcd_json_get(model, "dropout");
    int64_t zero = 0;
    if (dropout && !loopcd_json_integer(dropout, 0, 0, &zero))
        return PIPELINE_REFUSE(error, "dropout", dropout, "none");
    return LOOPCD_OK;
}

/* A byte without a token is dropped. The other ways to treat it matter only if there is one. */
static int32_t pipeline_check_fallback(const loopcd_json *model, const loopcd_merges *merges,
                                       char *error) {
    bool complete = true;
    for (size_t byte = 0; byte < LOOPCD_COUNT(merges->bytes); byte++)
        complete = complete && merges->bytes[byte] >= 0;
    if (complete)
        return LOOPCD_OK;
    const loopcd_json *unknown = loopcd_json_get(model, "unk_token");
    if (unknown)
        return PIPELINE_REFUSE(error, "unk_token", unknown, "none");
    return pipeline_expect(model, "byte_fallback", false, false, error);
}

static int32_t pipeline_read_pattern(loopcd_text_pipeline *pipeline, const loopcd_json *step,
                                     char *error) {
    const loopcd_json *pattern = loopcd_json_get(loopcd_json_get(step, "pattern"), "Regex");
    const loopcd_json *behavior = loopcd_json_get(step, "behavior");
    for (size_t i = 0; i < LOOPCD_COUNT(pipeline_patterns); i++) {
        if (!loopcd_json_is(pattern, pipeline_patterns[i].pattern))
            continue;
        const bool discards = pipeline_patterns[i].discards;
        const char *expected = discards ? "Removed" : "Isolated";
        if (!loopcd_json_is(behavior, expected))
            return PIPELINE_REFUSE(error, "the Split step's behavior", behavior, expected);
        pipeline->split = pipeline_patterns[i].split;
        return pipeline_expect(step, "invert", false, discards, error);
    }
    if (loopcd_text_has(loopcd_string_bytes(pattern), "\\p{N}{1,3}"))
        return LOOPCD_FAIL(
            error, LOOPCD_UNSUPPORTED,
            "tokenizer.json: the Split step's regex takes digits in threes, as Llama 3's "
            "does, which is not supported; expected " PIPELINE_KNOWN);
    return PIPELINE_REFUSE(error, "the Split step's regex", pattern, PIPELINE_KNOWN);
}

static int32_t pipeline_read_splitter(loopcd_text_pipeline *pipeline, const loopcd_json *splitter,
                                      char *error) {
    const loopcd_json *steps = loopcd_json_get(splitter, "pretokenizers");
    if (!pipeline_is(splitter, "Sequence") || pipeline_length(steps) != 2)
        return PIPELINE_REFUSE(error, "pre_tokenizer", pipeline_name(splitter),
                               "a Sequence of two steps: Digits or Split, then ByteLevel");
    const loopcd_json *first = steps + 1;
    const loopcd_json *second = loopcd_json_next(first);
    const bool digits = pipeline_is(first, "Digits");
    if (!digits && !pipeline_is(first, "Split"))
        return PIPELINE_REFUSE(error, "the first step of pre_tokenizer", pipeline_name(first),
                               "Digits or Split");
    if (!pipeline_is(second, "ByteLevel"))
        return PIPELINE_REFUSE(error, "the second step of pre_tokenizer", pipeline_name(second),
                               "ByteLevel");
    LOOPCD_TRY(pipeline_expect(second, "add_prefix_space", true, false, error));
    LOOPCD_TRY(pipeline_expect(second, "use_regex", true, digits, error));
    if (!digits)
        return pipeline_read_pattern(pipeline, first, error);
    pipeline->split = LOOPCD_SPLIT_SMOLLM;
    return pipeline_expect(first, "individual_digits", false, true, error);
}

/* The post-processor may put one special token before the text, and add nothing else. */
static int32_t pipeline_read_start(loopcd_text_pipeline *pipeline, const loopcd_json *step,
                                   char *error) {
    pipeline->start = -1;
    if (!step || pipeline_is(step, "ByteLevel"))
        return LOOPCD_OK;
    const loopcd_json *parts = loopcd_json_get(step, "single");
    const size_t n_parts = pipeline_is(step, "TemplateProcessing") ? pipeline_length(parts) : 0;
    if (n_parts == 1 && loopcd_json_get(parts + 1, "Sequence"))
        return LOOPCD_OK;
    if (n_parts == 2 && loopcd_json_get(loopcd_json_next(parts + 1), "Sequence")) {
        const loopcd_json *name = loopcd_json_get(loopcd_json_get(parts + 1, "SpecialToken"), "id");
        pipeline->start = loopcd_special_token(&pipeline->vocabulary, loopcd_string_bytes(name));
    }
    if (pipeline->start >= 0)
        return LOOPCD_OK;
    return PIPELINE_REFUSE(error, "post_processor", pipeline_name(step),
                           "one that adds nothing, or only a special token before the text");
}

int32_t loopcd_pipeline_read(loopcd_text_pipeline *pipeline, const loopcd_json *root,
                             loopcd_arena *arena, loopcd_arena *scratch, char *error) {
    const loopcd_json *model = loopcd_json_get(root, "model");
    const loopcd_json *normalizer = loopcd_json_get(root, "normalizer");
    const loopcd_json *decoder = loopcd_json_get(root, "decoder");
    LOOPCD_TRY(pipeline_check_model(model, error));
    pipeline->nfc = pipeline_is(normalizer, "NFC");
    if (normalizer && !pipeline->nfc)
        return PIPELINE_REFUSE(error, "normalizer", pipeline_name(normalizer), "NFC or none");
    LOOPCD_TRY(pipeline_read_splitter(pipeline, loopcd_json_get(root, "pre_tokenizer"), error));
    /* After the splitter, which tells more about whose tokenizer this is. */
    LOOPCD_TRY(pipeline_expect(model, "ignore_merges", false, false, error));
    if (!pipeline_is(decoder, "ByteLevel"))
        return PIPELINE_REFUSE(error, "decoder", pipeline_name(decoder), "ByteLevel");
    LOOPCD_TRY(loopcd_vocabulary_read(&pipeline->vocabulary, root, arena, scratch, error));
    LOOPCD_TRY(pipeline_check_fallback(model, &pipeline->vocabulary.merges, error));
    return pipeline_read_start(pipeline, loopcd_json_get(root, "post_processor"), error);
}
