#include "library.hpp"

#include "error.hpp"

#include <algorithm>

namespace {

constexpr size_t choice_size = 64;

// Runs a text function, a second time if its result needs more room than `guess`.
template <class Buffer, class Function, class... Arguments>
Buffer fill(size_t guess, Function function, Arguments... arguments) {
    char message[LOOPCD_ERROR_MAX] = "";
    Buffer buffer(guess, 0);
    size_t size = 0;
    int32_t status = function(arguments..., buffer.data(), buffer.size(), &size, message);
    if (status == LOOPCD_BUFFER_TOO_SMALL) {
        buffer.resize(size);
        status = function(arguments..., buffer.data(), buffer.size(), &size, message);
    }
    check(status, message);
    buffer.resize(size);
    return buffer;
}

} // namespace

void check(int32_t status, const char *message) {
    switch (status) {
    case LOOPCD_OK:
        return;
    case LOOPCD_BAD_ARGUMENT:
    case LOOPCD_UNSUPPORTED:
    case LOOPCD_CONTEXT_FULL:
        throw Error(bad_request, message);
    case LOOPCD_OUT_OF_MEMORY:
        throw Error(unavailable, message);
    default:
        throw Error(internal_error, message);
    }
}

const std::vector<OptionInfo> &option_table() {
    static const std::vector<OptionInfo> table = [] {
        std::vector<OptionInfo> rows;
        for (size_t i = 0; loopcd_option_info(i, "name") != nullptr; i++) {
            const auto field = [i](const char *name) { return loopcd_option_info(i, name); };
            rows.push_back({field("name"), field("type"), field("values"), field("default"),
                            field("scope"), field("help")});
        }
        return rows;
    }();
    return table;
}

const OptionInfo *find_option(const std::string &name) {
    const auto &table = option_table();
    const auto row = std::find_if(table.begin(), table.end(),
                                  [&](const OptionInfo &option) { return option.name == name; });
    return row == table.end() ? nullptr : &*row;
}

Options make_options(const Settings &settings) {
    Options options(loopcd_options_new(nullptr, nullptr, nullptr));
    if (!options) {
        throw std::bad_alloc();
    }
    for (const auto &[name, value] : settings) {
        call(loopcd_options_set, options.get(), name.c_str(), value.c_str());
    }
    return options;
}

Session copy_prefix(const loopcd_session *session, size_t length) {
    loopcd_session *handle = nullptr;
    call(loopcd_session_copy, session, &handle);
    Session copy(handle);
    call(loopcd_session_truncate, handle, length);
    return copy;
}

double session_number(const loopcd_session *session, const char *name) {
    double number = 0;
    call(loopcd_session_get, session, name, &number, nullptr, size_t{0});
    return number;
}

std::string session_choice(const loopcd_session *session, const char *name) {
    char text[choice_size];
    call(loopcd_session_get, session, name, nullptr, text, sizeof text);
    return text;
}

Model::Model(const std::string &path, const Settings &settings) {
    loopcd_model *handle = nullptr;
    call(loopcd_model_open, path.c_str(), make_options(settings).get(), &handle);
    model_.reset(handle);
    tokenizer_ = loopcd_model_tokenizer(handle);
    if (tokenizer_ == nullptr) {
        throw std::runtime_error(path + " has no tokenizer.json, which a server needs");
    }
    new_session({}); // options that do not suit the model fail now, not in every request
}

Session Model::new_session(const Settings &settings) const {
    loopcd_session *handle = nullptr;
    call(loopcd_session_new, model_.get(), make_options(settings).get(), &handle);
    return Session(handle);
}

size_t Model::vocab_size() const {
    return loopcd_model_vocab_size(model_.get());
}

size_t Model::count(const Options &options, const char *name) const {
    double number = 0;
    call(loopcd_model_get, model_.get(), options.get(), name, &number, nullptr, size_t{0});
    return static_cast<size_t>(number);
}

std::string Model::choice(const Options &options, const char *name) const {
    char text[choice_size];
    call(loopcd_model_get, model_.get(), options.get(), name, nullptr, text, sizeof text);
    return text;
}

size_t Model::session_bytes(const Options &options, size_t n_tokens) const {
    size_t bytes = 0;
    call(loopcd_memory_needed, model_.get(), options.get(), n_tokens, nullptr, &bytes);
    return bytes;
}

Tokens Model::encode(const std::string &text, bool special) const {
    const uint32_t flags = LOOPCD_TEXT_START | (special ? LOOPCD_TEXT_SPECIAL : 0);
    return fill<Tokens>(text.size() / 2, loopcd_encode, tokenizer_, text.data(), text.size(),
                        flags);
}

Tokens Model::encode_chat(const std::vector<Message> &messages, const Options &options) const {
    std::vector<const char *> roles;
    std::vector<const char *> contents;
    std::vector<size_t> sizes;
    size_t total = 0;
    for (const Message &message : messages) {
        roles.push_back(message.role.c_str());
        contents.push_back(message.content.data());
        sizes.push_back(message.content.size());
        total += message.content.size();
    }
    const uint32_t flags = 0; // without LOOPCD_TEXT_SPECIAL no message can forge a turn
    return fill<Tokens>(total / 2, loopcd_chat, tokenizer_, options.get(), roles.data(),
                        contents.data(), sizes.data(), messages.size(), flags);
}

std::string Model::decode(const Tokens &tokens, bool special) const {
    const uint32_t flags = special ? LOOPCD_TEXT_SPECIAL : 0;
    return fill<std::string>(tokens.size() * 15, loopcd_decode, tokenizer_, tokens.data(),
                             tokens.size(), flags);
}
