#include "base/value.hpp"

#include <algorithm>
#include <array>

namespace khub {
namespace {

std::string_view describe(Value::Type type) {
    constexpr std::array names = {"null",     "true or false", "an integer", "a number",
                                  "a string", "a list",        "a table"};
    return names.at(static_cast<std::size_t>(type));
}

Error error_at(const ValueSource* source, Position ValueSource::* place, std::string_view message) {
    Error error(Errc::invalid_input, std::string(message));
    if (source == nullptr) {
        return error;
    }
    const Position position = (source->*place).line != 0 ? source->*place : source->begin;
    if (position.line == 0) {
        return error.with_context(source->origin);
    }
    return error.with_context(
        fmt::format("{}:{}:{}", source->origin, position.line, position.column));
}

const std::vector<Value>& no_values() {
    static const std::vector<Value> none;
    return none;
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

// Both assignments go through a temporary, because `other` may be a part of this value.
Value& Value::operator=(const Value& other) {
    if (this != &other) {
        *this = Value(other);
    }
    return *this;
}

Value& Value::operator=(Value&& other) noexcept {
    Value taken(std::move(other));
    type_ = taken.type_;
    integer_ = taken.integer_;
    real_ = taken.real_;
    text_.swap(taken.text_);
    key_.swap(taken.key_);
    children_.swap(taken.children_);
    source_.swap(taken.source_);
    return *this;
}

Value::Value(Type type, std::int64_t integer) : type_(type), integer_(integer) {}
Value::Value(double number) : type_(Type::real), real_(number) {}
Value::Value(const char* text) : Value(std::string(text)) {}
Value::Value(std::string text) : type_(Type::string), text_(std::move(text)) {}
Value::Value(std::string_view text) : Value(std::string(text)) {}
Value::Value(const Strings& items) : type_(Type::array), children_(items.begin(), items.end()) {}

Value Value::array(std::vector<Value> items) {
    Value result(Type::array, 0);
    result.children_ = std::move(items);
    return result;
}

Value Value::object() {
    return {Type::object, 0};
}

Value Value::object(std::initializer_list<std::pair<std::string_view, Value>> members) {
    Value result = object();
    for (const auto& [name, value] : members) {
        result.set(name, value);
    }
    return result;
}

void Value::expect(Type type) const {
    if (type_ != type) {
        throw error(fmt::format("expected {}{}, found {}", describe(type),
                                key_.empty() ? "" : fmt::format(" for `{}`", key_),
                                describe(type_)));
    }
}

bool Value::as_bool() const {
    expect(Type::boolean);
    return integer_ != 0;
}

std::int64_t Value::as_integer() const {
    expect(Type::integer);
    return integer_;
}

std::uint64_t Value::as_size() const {
    if (as_integer() < 0) {
        throw error(fmt::format("`{}` cannot be negative, but is {}", key_, integer_));
    }
    return static_cast<std::uint64_t>(integer_);
}

double Value::as_real() const {
    if (is_integer()) {
        return static_cast<double>(integer_);
    }
    expect(Type::real);
    return real_;
}

const std::string& Value::as_string() const {
    expect(Type::string);
    return text_;
}

Strings Value::as_strings() const {
    Strings strings;
    for (const Value& item : items()) {
        if (!item.is_string()) {
            throw item.error(fmt::format("expected only strings in {}, found {}",
                                         key_.empty() ? "the list" : fmt::format("`{}`", key_),
                                         describe(item.type_)));
        }
        strings.push_back(item.text_);
    }
    return strings;
}

const std::vector<Value>& Value::items() const {
    expect(Type::array);
    return children_;
}

const std::vector<Value>& Value::members() const {
    expect(Type::object);
    return children_;
}

const Value* Value::find(std::string_view key) const {
    for (const Value& member : members()) {
        if (member.key_ == key) {
            return member.is_null() ? nullptr : &member;
        }
    }
    return nullptr;
}

const Value& Value::at(std::string_view key) const {
    if (const Value* member = find(key)) {
        return *member;
    }
    throw error(
        fmt::format("`{}` is missing{}", key, key_.empty() ? "" : fmt::format(" from `{}`", key_)));
}

std::optional<std::string> Value::optional_string(std::string_view key) const {
    const Value* member = find(key);
    return member != nullptr ? std::optional(member->as_string()) : std::nullopt;
}

std::optional<std::int64_t> Value::optional_integer(std::string_view key) const {
    const Value* member = find(key);
    return member != nullptr ? std::optional(member->as_integer()) : std::nullopt;
}

std::optional<bool> Value::optional_bool(std::string_view key) const {
    const Value* member = find(key);
    return member != nullptr ? std::optional(member->as_bool()) : std::nullopt;
}

Strings Value::strings_or_empty(std::string_view key) const {
    const Value* member = find(key);
    return member != nullptr ? member->as_strings() : Strings();
}

const std::vector<Value>& Value::items_or_empty(std::string_view key) const {
    const Value* member = find(key);
    return member != nullptr ? member->items() : no_values();
}

const std::vector<Value>& Value::members_or_empty(std::string_view key) const {
    const Value* member = find(key);
    return member != nullptr ? member->members() : no_values();
}

void Value::refuse_unknown_keys(const Strings& known) const {
    for (const Value& member : members()) {
        if (!contains(known, member.key_)) {
            throw member
                .key_error(fmt::format("unknown key `{}`{}", member.key_,
                                       key_.empty() ? "" : fmt::format(" in `{}`", key_)))
                .with_note(fmt::format("known keys: {}", join(known, ", ")))
                .with_hint(did_you_mean(member.key_, known));
        }
    }
}

Value& Value::set(std::string_view key, Value value) {
    expect(Type::object);
    for (Value& member : children_) {
        if (member.key_ == key) {
            value.key_ = key;
            member = std::move(value);
            return *this;
        }
    }
    return append(std::string(key), std::move(value));
}

Value& Value::append(std::string key, Value value) {
    expect(Type::object);
    value.key_ = std::move(key);
    if (children_.empty()) {
        // Without a reserve, adding the first four members would allocate three times.
        constexpr std::size_t usual_size = 4;
        children_.reserve(usual_size);
    }
    children_.push_back(std::move(value));
    return *this;
}

void Value::erase(std::string_view key) {
    expect(Type::object);
    std::erase_if(children_, [key](const Value& member) { return member.key_ == key; });
}

Value& Value::push_back(Value item) {
    expect(Type::array);
    children_.push_back(std::move(item));
    return *this;
}

void Value::set_source(std::shared_ptr<const ValueSource> source) {
    source_ = std::move(source);
}

Error Value::error(std::string_view message) const {
    return error_at(source(), &ValueSource::begin, message);
}

Error Value::key_error(std::string_view message) const {
    return error_at(source(), &ValueSource::key, message);
}

bool Value::operator==(const Value& other) const {
    if (type_ != other.type_ || integer_ != other.integer_ || real_ != other.real_ ||
        text_ != other.text_ || children_.size() != other.children_.size()) {
        return false;
    }
    if (!is_object()) {
        return children_ == other.children_;
    }
    // Objects from the same source usually have their keys in the same order, and need no sorting.
    if (std::equal(children_.begin(), children_.end(), other.children_.begin(),
                   [](const Value& a, const Value& b) { return a.key_ == b.key_; })) {
        return children_ == other.children_;
    }
    const auto by_key = [](const Value& object) {
        std::vector<const Value*> sorted;
        for (const Value& member : object.children_) {
            sorted.push_back(&member);
        }
        std::sort(sorted.begin(), sorted.end(),
                  [](const Value* a, const Value* b) { return a->key_ < b->key_; });
        return sorted;
    };
    const auto ours = by_key(*this);
    return std::equal(
        ours.begin(), ours.end(), by_key(other).begin(),
        [](const Value* a, const Value* b) { return a->key_ == b->key_ && *a == *b; });
}

}  // namespace khub
