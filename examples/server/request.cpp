#include "request.hpp"

#include "prompts.hpp"
#include "settings.hpp"

#include <charconv>
#include <random>

namespace {

constexpr size_t max_held_logprobs = 1000000;

uint64_t read_seed(const Field &field, const RequestRules &rules) {
    if (!field) {
        return rules.seed ? *rules.seed : std::random_device()();
    }
    if (!field.json().is_number_integer()) {
        field.expected("a 64-bit integer");
    }
    return field.json().get<uint64_t>(); // a negative seed wraps
}

Bias read_bias(Object &body, size_t n_vocab) {
    const auto penalty = [&](const char *name) {
        const Field field = body.take(name);
        return field ? static_cast<float>(field.number(-2, 2)) : 0;
    };
    Bias bias{{}, penalty("presence_penalty"), penalty("frequency_penalty")};
    if (const Field field = body.take("logit_bias")) {
        for (const auto &[key, amount] : Object(field).rest()) {
            size_t token = n_vocab;
            const char *end = key.data() + key.size();
            if (std::from_chars(key.data(), end, token).ptr != end || token >= n_vocab) {
                const Json found = key;
                Field(found, field.path())
                    .expected("keys that are token ids below " + std::to_string(n_vocab));
            }
            bias.by_token.emplace_back(token, amount.number(-100, 100));
        }
    }
    return bias;
}

// The endpoints spell this differently. Returns how many alternatives each token is to have.
size_t read_logprobs(Object &body, Style &style) {
    const Field logprobs = body.take("logprobs");
    if (style.endpoint == Endpoint::completions) {
        style.logprobs = logprobs && logprobs.json() != false;
        return style.logprobs ? logprobs.count(0, max_alternatives) : 0;
    }
    style.logprobs = logprobs.boolean();
    const Field top = body.take("top_logprobs");
    const size_t n_alternatives = top ? top.count(0, max_alternatives) : 0;
    if (n_alternatives > 0 && !style.logprobs) {
        logprobs.expected("true, since top_logprobs is given");
    }
    return n_alternatives;
}

bool read_stream_usage(const Field &field) {
    if (!field) {
        return false;
    }
    Object options(field);
    const bool usage = options.take("include_usage").boolean();
    options.take("include_obfuscation");
    options.refuse_rest();
    return usage;
}

// Clients send the defaults of features that they do not use. Any other value is left to be
// refused.
void skip_idle_fields(Object &body, size_t n_samples) {
    static const Json neutral_values = Json::parse(R"({
        "tools": [[]], "tool_choice": ["none", "auto"], "parallel_tool_calls": [true, false],
        "functions": [[]], "function_call": ["none", "auto"], "modalities": [["text"]],
        "response_format": [{"type": "text"}], "verbosity": ["medium"], "suffix": [""],
        "repetition_penalty": [1]
    })");
    for (const auto &[name, field] : body.rest()) {
        const Json values = neutral_values.value(name, Json::array());
        if (std::find(values.begin(), values.end(), field.json()) != values.end() ||
            (name == "best_of" && field.json() == n_samples)) {
            body.take(name);
        }
    }
    for (const char *name : {"model", "metadata", "store", "service_tier", "safety_identifier",
                             "prediction", "prompt_cache_options", "prompt_cache_retention"}) {
        body.take(name);
    }
}

std::string read_owner(Object &body) {
    Json names = Json::array();
    for (const char *name : {"prompt_cache_key", "user"}) {
        const Field field = body.take(name);
        names.push_back(field ? field.string() : "");
    }
    return names.dump();
}

struct Limit {
    size_t max_tokens;
    bool given; // by the client; any other is lowered until it fits the cache
};

// Gives a prompt its share of the context and of the cache.
Prompt plan(Tokens tokens, const Model &model, const Options &options, Limit limit,
            const RequestRules &rules) {
    const size_t context = model.count(options, "context");
    if (tokens.size() >= context) {
        throw Error(bad_request,
                    "the prompt has " + std::to_string(tokens.size()) +
                        " tokens, which leaves no room in a context of " + std::to_string(context),
                    {}, "context_length_exceeded");
    }
    size_t max_tokens = std::min(limit.max_tokens, context - tokens.size());
    size_t bytes = 0;
    while ((bytes = model.session_bytes(options, tokens.size() + max_tokens)) > rules.cache_bytes) {
        if (limit.given || max_tokens <= 1) {
            throw Error(bad_request,
                        "a prompt of " + std::to_string(tokens.size()) + " tokens and a reply of " +
                            std::to_string(max_tokens) + " need " +
                            std::to_string((bytes >> 20) + 1) +
                            " MiB of cache, and --cache-memory allows " +
                            std::to_string(rules.cache_bytes >> 20),
                        {}, "context_length_exceeded");
        }
        max_tokens = max_tokens * 7 / 8;
    }
    return {std::move(tokens), max_tokens, bytes};
}

// Unless it is streamed, a reply is built in memory, where a log-probability takes a lot of it.
void check_logprobs_held(const Work &work, size_t per_token) {
    size_t held = 0;
    for (const Prompt &prompt : work.prompts) {
        const size_t n_scored = work.scores_prompts ? prompt.tokens.size() : 0;
        held += (n_scored + prompt.max_tokens) * work.n_samples * per_token;
    }
    if (held > max_held_logprobs) {
        throw Error(bad_request,
                    "the reply could hold " + std::to_string(held) +
                        " log-probabilities, and the limit is " +
                        std::to_string(max_held_logprobs) + "; stream it, or lower max_tokens",
                    "logprobs");
    }
}

} // namespace

Request read_request(Endpoint endpoint, const std::string &text, const Model &model,
                     const RequestRules &rules) {
    const Json json = parse_json(text);
    Object body(Field(json, ""));
    Work work;
    Style style{endpoint};

    const Field input = body.take(endpoint == Endpoint::chat ? "messages" : "prompt");
    const Field n = body.take("n");
    work.n_samples = n ? n.count(1, max_choices) : 1;
    work.seed = read_seed(body.take("seed"), rules);
    work.bias = read_bias(body, model.vocab_size());
    work.stream = body.take("stream").boolean();
    work.key.owner = read_owner(body);
    style.stream_usage = read_stream_usage(body.take("stream_options"));
    const size_t n_alternatives = read_logprobs(body, style);
    bool special = false;
    if (endpoint == Endpoint::completions) {
        special = body.take("special").boolean();
        style.echo = body.take("echo").boolean();
    }
    work.scores_prompts = style.echo && style.logprobs;
    const bool only_scores = work.scores_prompts && json.value("max_tokens", Json()) == 0;
    if (only_scores) {
        body.take("max_tokens"); // the library's option begins at 1
    }
    skip_idle_fields(body, work.n_samples);

    work.settings = read_settings(body);
    work.settings.emplace("top-logprobs", std::to_string(n_alternatives));
    const Options options = make_options(work.settings);
    work.key.shape = cache_shape(work.settings, model.choice(options, "guidance"));
    const bool limit_given = work.settings.erase("max-tokens") > 0;
    const Limit limit{only_scores ? 0 : model.count(options, "max-tokens"), limit_given};
    if (work.scores_prompts) {
        work.key.scoring = work.settings;
    }

    std::vector<Tokens> prompts;
    if (endpoint == Endpoint::chat) {
        prompts.push_back(read_messages(input, model, options));
    } else {
        prompts = read_prompts(input, model, special, max_choices / work.n_samples);
    }
    for (Tokens &tokens : prompts) {
        work.prompts.push_back(plan(std::move(tokens), model, options, limit, rules));
    }
    if (style.logprobs && !work.stream) {
        check_logprobs_held(work, n_alternatives + 1);
    }
    return {std::move(work), style};
}
