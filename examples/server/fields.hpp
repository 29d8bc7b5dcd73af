// Checked access to the JSON of a request. Every complaint names the field, what was found and what
// was expected.
#pragma once

#include <nlohmann/json.hpp>

#include <set>
#include <string>
#include <vector>

using Json = nlohmann::json;

Json parse_json(const std::string &text);

// A value with its path in the request, such as messages[2].role. Null counts as absent.
class Field {
  public:
    Field(const Json &value, std::string path);

    explicit operator bool() const;
    const Json &json() const;
    const std::string &path() const;

    bool boolean() const;
    const std::string &string() const;
    double number(double least, double most) const;
    size_t count(size_t least, size_t most) const;

    size_t size() const; // of an array
    Field at(size_t index) const;

    [[noreturn]] void expected(const std::string &what) const;
    [[noreturn]] void unsupported(const std::string &advice = {}) const;

  private:
    const Json *value_;
    std::string path_;
};

// An object that remembers which members were asked for, so that none is ignored by accident.
class Object {
  public:
    explicit Object(const Field &field);

    Field take(const std::string &name);

    // The members that are neither taken nor null.
    std::vector<std::pair<std::string, Field>> rest() const;
    void refuse_rest() const;

  private:
    Field member(const std::string &name) const;

    Field field_;
    std::set<std::string> taken_;
};
