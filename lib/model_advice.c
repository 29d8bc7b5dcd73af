/* What a checkpoint says about generating: its end tokens, and how to sample. */
#include "model.h"

#include "base/error.h"
#include "tokenizer.h"

static int32_t add_end_token(loopcd_model *model, int32_t token, char *error) {
    for (size_t i = 0; i < model->n_end_tokens; i++)
        if (model->end_tokens[i] == token)
            return LOOPCD_OK;
    if (model->n_end_tokens == LOOPCD_MAX_END_TOKENS)
        return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED, "eos_token_id names more than %d end tokens",
                           LOOPCD_MAX_END_TOKENS);
    model->end_tokens[model->n_end_tokens++] = token;
    return LOOPCD_OK;
}

static int32_t read_end_tokens(loopcd_model *model, const loopcd_json *config, const char *file,
                               char *error) {
    const loopcd_json *value = loopcd_json_get(config, "eos_token_id");
    if (!value)
        return LOOPCD_OK;
    const loopcd_json *end = loopcd_json_next(value);
    for (value += value->type == LOOPCD_JSON_ARRAY; value < end; value = loopcd_json_next(value)) {
        char found[LOOPCD_JSON_BRIEF];
        int64_t token;
        if (!loopcd_json_integer(value, 0, INT32_MAX, &token))
            return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s: eos_token_id has %s; expected token ids",
                               file, loopcd_json_brief(value, found));
        LOOPCD_TRY(add_end_token(model, (int32_t)token, error));
    }
    return LOOPCD_OK;
}

static int32_t read_sampling(loopcd_model *model, const loopcd_json *generation, char *error) {
    /* What Transformers assumes where the file is silent. */
    float top_k = 50;
    model->advice = (loopcd_advice){.temperature = 1, .top_p = 1};
    const struct {
        const char *key;
        float *value;
        double most;
    } keys[] = {
        {"temperature", &model->advice.temperature, 100},
        {"top_p", &model->advice.top_p, 1},
        {"min_p", &model->advice.min_p, 1},
        {"top_k", &top_k, 1e9},
    };
    for (size_t i = 0; i < LOOPCD_COUNT(keys); i++) {
        const loopcd_json *value = loopcd_json_get(generation, keys[i].key);
        char found[LOOPCD_JSON_BRIEF];
        if (!value)
            continue;
        if (value->type != LOOPCD_JSON_NUMBER || value->number < 0 || value->number > keys[i].most)
            return LOOPCD_FAIL(error, LOOPCD_CORRUPT,
                               "generation_config.json: %s is %s; expected a number from 0 to %g",
                               keys[i].key, loopcd_json_brief(value, found), keys[i].most);
        *keys[i].value = (float)value->number;
    }
    model->advice.top_k = (size_t)top_k;
    return LOOPCD_OK;
}

int32_t loopcd_model_read_advice(loopcd_model *model, const loopcd_json *config,
                                 const loopcd_json *generation, char *error) {
    if (model->tokenizer) {
        const loopcd_tokenizer_facts *facts = loopcd_tokenizer_describe(model->tokenizer);
        model->thinks = facts->thinks;
        for (size_t i = 0; i < facts->n_ends; i++)
            LOOPCD_TRY(add_end_token(model, facts->ends[i], error));
    }
    LOOPCD_TRY(read_end_tokens(model, config, "config.json", error));
    LOOPCD_TRY(read_end_tokens(model, generation, "generation_config.json", error));

    const loopcd_json *samples = loopcd_json_get(generation, "do_sample");
    char found[LOOPCD_JSON_BRIEF];
    if (samples && samples->type == LOOPCD_JSON_TRUE)
        return read_sampling(model, generation, error);
    if (samples && samples->type != LOOPCD_JSON_FALSE)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT,
                           "generation_config.json: do_sample is %s; expected true or false",
                           loopcd_json_brief(samples, found));
    const loopcd_advice *advice = &model->network.shape.family->thinking_advice;
    const bool advised = !samples && model->thinks && advice->temperature > 0;
    model->advice = advised ? *advice : (loopcd_advice){.top_p = 1};
    return LOOPCD_OK;
}
