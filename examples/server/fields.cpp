#include "fields.hpp"

#include "error.hpp"

#include <cmath>
#include <sstream>

namespace {

constexpr int max_depth = 64;

std::string shorten(const std::string &text, size_t size) {
    return text.size() <= size ? text : text.substr(0, size) + "...";
}

std::string describe(const Json &value) {
    return value.is_null() ? "nothing" : shorten(value.dump(), 60);
}

// The parser takes any depth, but printing and comparing its result recurse.
void check_depth(const std::string &text) {
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size(); i++) {
        const char c = text[i];
        if (c == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += c == '\\' ? 1 : 0;
        } else if (c == ']' || c == '}') {
            depth--;
        } else if ((c == '[' || c == '{') && ++depth > max_depth) {
            throw Error(bad_request,
                        "the body nests deeper than " + std::to_string(max_depth) + " levels");
        }
    }
}

template <class Number> std::string span(const char *kind, Number least, Number most) {
    std::ostringstream text;
    text << kind << " from " << least << " to " << most;
    return text.str();
}

} // namespace

Json parse_json(const std::string &text) {
    check_depth(text);
    try {
        return Json::parse(text);
    } catch (const Json::exception &error) {
        const std::string what = error.what(); // begins with the exception's [identifier]
        throw Error(bad_request,
                    "the body is not JSON in UTF-8:" + shorten(what.substr(what.find(' ')), 200));
    }
}

Field::Field(const Json &value, std::string path) : value_(&value), path_(std::move(path)) {
}

Field::operator bool() const {
    return !value_->is_null();
}

const Json &Field::json() const {
    return *value_;
}

const std::string &Field::path() const {
    return path_;
}

bool Field::boolean() const {
    if (*this && !value_->is_boolean()) {
        expected("true or false");
    }
    return *value_ == true;
}

const std::string &Field::string() const {
    if (!value_->is_string()) {
        expected("a string");
    }
    return value_->get_ref<const std::string &>();
}

double Field::number(double least, double most) const {
    if (!value_->is_number() || value_->get<double>() < least || value_->get<double>() > most) {
        expected(span("a number", least, most));
    }
    return value_->get<double>();
}

size_t Field::count(size_t least, size_t most) const {
    const double value = value_->is_number() ? value_->get<double>() : NAN;
    if (value != std::floor(value) || value < static_cast<double>(least) ||
        value > static_cast<double>(most)) {
        expected(span("an integer", least, most));
    }
    return static_cast<size_t>(value);
}

size_t Field::size() const {
    if (!value_->is_array()) {
        expected("an array");
    }
    return value_->size();
}

Field Field::at(size_t index) const {
    return {value_->at(index), path_ + "[" + std::to_string(index) + "]"};
}

void Field::expected(const std::string &what) const {
    throw Error(bad_request,
                (path_.empty() ? "the body" : path_) + ": found " + describe(*value_) +
                    ", expected " + what,
                path_, "invalid_value");
}

void Field::unsupported(const std::string &advice) const {
    throw Error(bad_request, path_ + " is not supported" + (advice.empty() ? "" : ": " + advice),
                path_, "unsupported_parameter");
}

Object::Object(const Field &field) : field_(field) {
    if (!field.json().is_object()) {
        field.expected("an object");
    }
}

Field Object::take(const std::string &name) {
    taken_.insert(name);
    return member(name);
}

std::vector<std::pair<std::string, Field>> Object::rest() const {
    std::vector<std::pair<std::string, Field>> members;
    for (const auto &item : field_.json().items()) {
        if (!item.value().is_null() && taken_.count(item.key()) == 0) {
            members.emplace_back(item.key(), member(item.key()));
        }
    }
    return members;
}

void Object::refuse_rest() const {
    if (const auto members = rest(); !members.empty()) {
        members.front().second.unsupported();
    }
}

Field Object::member(const std::string &name) const {
    static const Json absent;
    const auto found = field_.json().find(name);
    return {found == field_.json().end() ? absent : *found,
            field_.path() + (field_.path().empty() ? "" : ".") + shorten(name, 60)};
}
