// Turns a job's pieces into the protocol's JSON. A whole reply and a stream are built by the same
// steps, so they say the same.
#pragma once

#include "fields.hpp"
#include "request.hpp"

// Messages may quote bytes that are not UTF-8, which this replaces.
std::string to_text(const Json &json);
Json error_json(const Error &error);

class Reply {
  public:
    Reply(const Model &model, std::string model_name, const Job &job, const Style &style);

    void add(const Piece &piece);

    // Once every piece is added: the whole reply.
    Json whole();

    // For a stream: the chunks for what was added since the last call, and those that end it.
    std::vector<Json> chunks();
    std::vector<Json> last_chunks() const;

  private:
    // The part of a choice that is not yet sent.
    struct Unsent {
        std::string text, reasoning;
        Json logprobs = Json::object();
        int32_t stop = LOOPCD_STOP_NONE;
    };
    struct Draft {
        Unsent unsent;
        bool announced = false; // its role has been sent
        size_t offset = 0;      // in characters, from the start of the prompt
        size_t n_echoed = 0;    // prompt tokens that are listed
    };

    bool is_chat() const;
    void add_chat(Draft &draft, const Piece &piece);
    void add_completion(Draft &draft, const Piece &piece);
    void add_prompt_token(Draft &draft, const Tokens &prompt, const Piece *score);
    Json top_logprobs(const Piece &piece) const;
    Json describe(const Candidate &candidate) const;
    Json take_choice(size_t index);
    Json envelope(Json choices) const;
    Json usage() const;

    const Model &model_;
    const std::string model_name_;
    const Job &job_;
    const Style style_;
    const std::string id_;
    const int64_t created_;
    std::vector<Draft> drafts_;
    size_t n_tokens_ = 0;
    size_t n_reasoning_tokens_ = 0;
};
