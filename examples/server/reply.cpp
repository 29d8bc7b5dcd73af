#include "reply.hpp"

#include <algorithm>
#include <ctime>
#include <random>

namespace {

std::string new_id(const char *prefix) {
    std::random_device random;
    std::string id = prefix;
    for (int i = 0; i < 3; i++) {
        id += std::to_string(random());
    }
    return id;
}

// JSON has no infinity, and the protocol writes this for a token that cannot occur.
float finite(float logprob) {
    return std::max(logprob, -9999.0F);
}

size_t n_characters(const std::string &text) {
    return static_cast<size_t>(
        std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; }));
}

// An end token counts as generated, but is no part of the text.
bool has_visible_token(const Piece &piece) {
    return piece.chosen.token >= 0 && piece.stop != LOOPCD_STOP_END;
}

// Adds a token to the `logprobs` of a completion.
void list_token(Json &logprobs, const std::string &token, Json logprob, Json top, size_t offset) {
    logprobs["tokens"].push_back(token);
    logprobs["token_logprobs"].push_back(std::move(logprob));
    logprobs["top_logprobs"].push_back(std::move(top));
    logprobs["text_offset"].push_back(offset);
}

Json finish_reason(int32_t stop) {
    if (stop == LOOPCD_STOP_NONE) {
        return nullptr;
    }
    return stop == LOOPCD_STOP_END || stop == LOOPCD_STOP_STRING ? "stop" : "length";
}

Json or_null(const std::string &text) {
    return text.empty() ? Json() : Json(text);
}

} // namespace

std::string to_text(const Json &json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json error_json(const Error &error) {
    const char *type = error.status >= internal_error      ? "server_error"
                       : error.status == too_many_requests ? "rate_limit_error"
                                                           : "invalid_request_error";
    return {{"error",
             {{"message", error.what()},
              {"type", type},
              {"param", or_null(error.param)},
              {"code", or_null(error.code)}}}};
}

Reply::Reply(const Model &model, std::string model_name, const Job &job, const Style &style)
    : model_(model), model_name_(std::move(model_name)), job_(job), style_(style),
      id_(new_id(is_chat() ? "chatcmpl-" : "cmpl-")), created_(std::time(nullptr)),
      drafts_(job.work.n_choices()) {
    if (is_chat() || !(style.echo || style.logprobs)) {
        return;
    }
    for (size_t i = 0; i < drafts_.size(); i++) {
        const Tokens &prompt = job.work.prompt_of(i).tokens;
        const std::string text = model.decode(prompt, false);
        drafts_[i].unsent.text = style.echo ? text : "";
        if (job.work.scores_prompts) {
            add_prompt_token(drafts_[i], prompt, nullptr); // nothing predicts the first
        } else {
            drafts_[i].offset = n_characters(text);
        }
    }
}

bool Reply::is_chat() const {
    return style_.endpoint == Endpoint::chat;
}

void Reply::add(const Piece &piece) {
    Draft &draft = drafts_[piece.choice];
    if (piece.in_prompt) {
        add_prompt_token(draft, job_.work.prompt_of(piece.choice).tokens, &piece);
        return;
    }
    draft.unsent.stop = piece.stop;
    n_tokens_ += piece.chosen.token >= 0 ? 1 : 0;
    if (is_chat()) {
        add_chat(draft, piece);
    } else {
        add_completion(draft, piece);
    }
}

void Reply::add_chat(Draft &draft, const Piece &piece) {
    const bool is_answer = piece.part == LOOPCD_PART_ANSWER;
    n_reasoning_tokens_ += piece.chosen.token >= 0 && !is_answer ? 1 : 0;
    if (piece.part != LOOPCD_PART_MARKER) {
        (is_answer ? draft.unsent.text : draft.unsent.reasoning) += piece.text;
    }

    if (style_.logprobs && is_answer && has_visible_token(piece)) {
        Json entry = describe(piece.chosen);
        Json &alternatives = entry["top_logprobs"] = Json::array();
        for (const Candidate &candidate : piece.alternatives) {
            alternatives.push_back(describe(candidate));
        }
        draft.unsent.logprobs["content"].push_back(std::move(entry));
    }
}

Json Reply::describe(const Candidate &candidate) const {
    const std::string text = model_.decode({candidate.token}, true);
    // A token that is part of a character decodes to U+FFFD, whose bytes are not the token's.
    const bool whole = text.find("\xEF\xBF\xBD") == std::string::npos;
    return {{"token", text},
            {"logprob", finite(candidate.logprob)},
            {"bytes", whole ? Json(std::vector<uint8_t>(text.begin(), text.end())) : Json()}};
}

void Reply::add_completion(Draft &draft, const Piece &piece) {
    const size_t before = draft.offset;
    draft.unsent.text += piece.text;
    draft.offset += n_characters(piece.text);
    // A client that scores finds the prompt's end by counting back from the last token.
    if (!style_.logprobs || !(style_.echo ? piece.chosen.token >= 0 : has_visible_token(piece))) {
        return;
    }

    list_token(draft.unsent.logprobs, model_.decode({piece.chosen.token}, true),
               finite(piece.chosen.logprob), top_logprobs(piece), before);
}

void Reply::add_prompt_token(Draft &draft, const Tokens &prompt, const Piece *score) {
    const size_t index = draft.n_echoed++;
    list_token(draft.unsent.logprobs, model_.decode({prompt[index]}, true),
               score != nullptr ? Json(finite(score->chosen.logprob)) : Json(),
               score != nullptr ? top_logprobs(*score) : Json(), draft.offset);

    // The token may go on with a character that up to three before it began.
    Tokens recent(&prompt[index - std::min<size_t>(index, 3)], &prompt[index]);
    const size_t before = n_characters(model_.decode(recent, false));
    recent.push_back(prompt[index]);
    draft.offset += n_characters(model_.decode(recent, false)) - before;
}

// Parts of characters are all spelled U+FFFD. The likeliest keeps that key, so that the greatest
// value is always the best token's.
Json Reply::top_logprobs(const Piece &piece) const {
    Json top = Json::object();
    for (const Candidate &candidate : piece.alternatives) {
        top.emplace(model_.decode({candidate.token}, true), finite(candidate.logprob));
    }
    top.emplace(model_.decode({piece.chosen.token}, true), finite(piece.chosen.logprob));
    return top;
}

Json Reply::take_choice(size_t index) {
    Draft &draft = drafts_[index];
    Unsent unsent = std::exchange(draft.unsent, {});
    Json choice = {{"index", index}, {"finish_reason", finish_reason(unsent.stop)}};

    choice["logprobs"] = nullptr;
    if (style_.logprobs) {
        const auto lists =
            is_chat() ? std::vector{"content"}
                      : std::vector{"tokens", "token_logprobs", "top_logprobs", "text_offset"};
        for (const char *name : lists) {
            unsent.logprobs.emplace(name, Json::array());
        }
        choice["logprobs"] = std::move(unsent.logprobs);
    }

    if (!is_chat()) {
        choice["text"] = unsent.text;
        return choice;
    }
    Json &message = choice[job_.work.stream ? "delta" : "message"] = Json::object();
    if (!draft.announced) {
        message["role"] = "assistant";
    }
    if (!draft.announced || !unsent.text.empty()) {
        message["content"] = unsent.text;
    }
    if (!unsent.reasoning.empty()) {
        message["reasoning_content"] = unsent.reasoning;
    }
    draft.announced = true;
    return choice;
}

Json Reply::whole() {
    Json choices = Json::array();
    for (size_t i = 0; i < drafts_.size(); i++) {
        choices.push_back(take_choice(i));
    }
    Json reply = envelope(std::move(choices));
    reply["usage"] = usage();
    return reply;
}

std::vector<Json> Reply::chunks() {
    std::vector<Json> list;
    for (size_t i = 0; i < drafts_.size(); i++) {
        const Unsent &unsent = drafts_[i].unsent;
        if (!unsent.text.empty() || !unsent.reasoning.empty() || !unsent.logprobs.empty() ||
            unsent.stop != LOOPCD_STOP_NONE) {
            list.push_back(envelope(Json::array({take_choice(i)})));
        }
    }
    return list;
}

std::vector<Json> Reply::last_chunks() const {
    if (!style_.stream_usage) {
        return {};
    }
    Json chunk = envelope(Json::array());
    chunk["usage"] = usage();
    return std::vector<Json>(1, chunk);
}

Json Reply::envelope(Json choices) const {
    const char *chat_object = job_.work.stream ? "chat.completion.chunk" : "chat.completion";
    Json reply = {{"id", id_},
                  {"object", is_chat() ? chat_object : "text_completion"},
                  {"created", created_},
                  {"model", model_name_},
                  {"system_fingerprint", std::string("loopcd-") + loopcd_version()},
                  {"choices", std::move(choices)}};
    if (style_.stream_usage) {
        reply["usage"] = nullptr;
    }
    return reply;
}

Json Reply::usage() const {
    size_t n_prompt = 0;
    for (const Prompt &prompt : job_.work.prompts) {
        n_prompt += prompt.tokens.size();
    }
    return {{"prompt_tokens", n_prompt},
            {"completion_tokens", n_tokens_},
            {"total_tokens", n_prompt + n_tokens_},
            {"prompt_tokens_details", {{"cached_tokens", job_.cached_tokens.load()}}},
            {"completion_tokens_details", {{"reasoning_tokens", n_reasoning_tokens_}}}};
}
