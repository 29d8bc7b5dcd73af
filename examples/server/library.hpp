// loopcd.h in C++ terms: handles that free themselves, and exceptions for statuses.
#pragma once

#include <loopcd.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

template <auto release> struct Deleter {
    template <class Handle> void operator()(Handle *handle) const {
        release(handle);
    }
};

using Options = std::unique_ptr<loopcd_options, Deleter<loopcd_options_free>>;
using Session = std::unique_ptr<loopcd_session, Deleter<loopcd_session_free>>;
using Tokens = std::vector<int32_t>;

// Option names with their spellings. Only `stop` occurs more than once.
using Settings = std::multimap<std::string, std::string>;

// Throws an Error unless `status` is LOOPCD_OK.
void check(int32_t status, const char *message);

// Calls a library function whose last parameter is its error buffer.
template <class Function, class... Arguments> void call(Function function, Arguments... arguments) {
    char message[LOOPCD_ERROR_MAX] = "";
    check(function(arguments..., message), message);
}

// A row of the library's option table.
struct OptionInfo {
    std::string name, type, values, fallback, scope, help;
};

const std::vector<OptionInfo> &option_table();
const OptionInfo *find_option(const std::string &name);
Options make_options(const Settings &settings);

// Returns the first `length` tokens of a session as a new one, which shares their cache.
Session copy_prefix(const loopcd_session *session, size_t length);

// The present value of a session's option.
double session_number(const loopcd_session *session, const char *name);
std::string session_choice(const loopcd_session *session, const char *name);

struct Message {
    std::string role, content;
};

// A model with its tokenizer. Any thread may use it.
class Model {
  public:
    Model(const std::string &path, const Settings &settings);

    Session new_session(const Settings &settings) const;
    size_t vocab_size() const;

    // The value of an option in a session made with `options`.
    size_t count(const Options &options, const char *name) const;
    std::string choice(const Options &options, const char *name) const;
    size_t session_bytes(const Options &options, size_t n_tokens) const;

    Tokens encode(const std::string &text, bool special) const;
    Tokens encode_chat(const std::vector<Message> &messages, const Options &options) const;
    std::string decode(const Tokens &tokens, bool special) const;

  private:
    std::unique_ptr<loopcd_model, Deleter<loopcd_model_free>> model_;
    const loopcd_tokenizer *tokenizer_;
};
