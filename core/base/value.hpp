#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {

/// A place in a text. Both count from 1, columns in code points; 0 is unknown.
struct Position {
    std::uint32_t line = 0;
    std::uint32_t column = 0;
};

/// Where a value was read. Positions are known for TOML only.
struct ValueSource {
    std::string origin;
    Position key;
    Position begin;
    Position end;
};

/// A JSON or TOML document, or a part of one. Objects keep their order.
///
/// This class keeps the two parsers' large headers out of every other file. A value remembers where
/// it was read, so an accessor that finds the wrong type throws `Errc::invalid_input` with the
/// file, the position and the key.
class Value {
public:
    enum class Type : std::uint8_t { null, boolean, integer, real, string, array, object };

    Value();
    Value(const Value& other);
    Value(Value&& other) noexcept;
    Value& operator=(const Value& other);
    Value& operator=(Value&& other) noexcept;
    ~Value();

    // Implicit, so that documents can be written as literals.
    Value(std::nullptr_t) : Value() {}
    template <std::integral T>
    Value(T number)
        : Value(std::same_as<T, bool> ? Type::boolean : Type::integer,
                static_cast<std::int64_t>(number)) {}
    Value(double number);
    Value(const char* text);
    Value(std::string text);
    Value(std::string_view text);
    Value(const Strings& items);
    template <typename T>
    Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}

    static Value array(std::vector<Value> items = {});
    static Value object();
    static Value object(std::initializer_list<std::pair<std::string_view, Value>> members);

    [[nodiscard]] Type type() const { return type_; }
    [[nodiscard]] bool is_null() const { return type_ == Type::null; }
    [[nodiscard]] bool is_bool() const { return type_ == Type::boolean; }
    [[nodiscard]] bool is_integer() const { return type_ == Type::integer; }
    [[nodiscard]] bool is_real() const { return type_ == Type::real; }
    [[nodiscard]] bool is_string() const { return type_ == Type::string; }
    [[nodiscard]] bool is_array() const { return type_ == Type::array; }
    [[nodiscard]] bool is_object() const { return type_ == Type::object; }

    [[nodiscard]] bool as_bool() const;
    [[nodiscard]] std::int64_t as_integer() const;
    /// An integer that is not negative.
    [[nodiscard]] std::uint64_t as_size() const;
    /// Takes integers too.
    [[nodiscard]] double as_real() const;
    [[nodiscard]] const std::string& as_string() const;
    [[nodiscard]] Strings as_strings() const;
    [[nodiscard]] const std::vector<Value>& items() const;
    /// An object's members; each knows its `key()`.
    [[nodiscard]] const std::vector<Value>& members() const;
    [[nodiscard]] const std::string& key() const { return key_; }

    /// A member of an object; nullptr when it is absent or null. Linear in the object's size.
    [[nodiscard]] const Value* find(std::string_view key) const;
    /// A required member.
    [[nodiscard]] const Value& at(std::string_view key) const;
    [[nodiscard]] std::optional<std::string> optional_string(std::string_view key) const;
    [[nodiscard]] std::optional<std::int64_t> optional_integer(std::string_view key) const;
    [[nodiscard]] std::optional<bool> optional_bool(std::string_view key) const;
    /// Empty when the member is absent.
    [[nodiscard]] Strings strings_or_empty(std::string_view key) const;
    [[nodiscard]] const std::vector<Value>& items_or_empty(std::string_view key) const;
    [[nodiscard]] const std::vector<Value>& members_or_empty(std::string_view key) const;
    /// Throws for the first member that is not in `known`, with a spelling suggestion.
    void refuse_unknown_keys(const Strings& known) const;

    /// Replaces or adds a member, and returns this object.
    Value& set(std::string_view key, Value value);
    /// Adds a member whose key the caller knows to be new, in constant time.
    Value& append(std::string key, Value value);
    void erase(std::string_view key);
    Value& push_back(Value item);

    /// nullptr for a value that was built in memory.
    [[nodiscard]] const ValueSource* source() const { return source_.get(); }
    void set_source(std::shared_ptr<const ValueSource> source);
    /// An `Errc::invalid_input` that begins with this value's `file:line:column`.
    [[nodiscard]] Error error(std::string_view message) const;
    /// Like `error`, but points at this member's key.
    [[nodiscard]] Error key_error(std::string_view message) const;

    /// Compares content: not the order of members, and not where it came from.
    bool operator==(const Value& other) const;

private:
    Value(Type type, std::int64_t integer);
    void expect(Type type) const;

    Type type_ = Type::null;
    std::int64_t integer_ = 0;
    double real_ = 0;
    std::string text_;
    std::string key_;
    std::vector<Value> children_;
    std::shared_ptr<const ValueSource> source_;
};

/// Calls `parse` on a string value, and adds the value's file and position to any error.
template <typename Parse>
auto parse_at(const Value& value, Parse parse) {
    const std::string& text = value.as_string();
    try {
        return parse(text);
    } catch (const Error& error) {
        throw value.error(error.message()).with_notes(error.notes()).with_hint(error.hint());
    }
}

/// Throws if one of `keys` in `table` is a list or table of more than `limit` entries. This bounds
/// the time of code that compares each entry with every other.
inline void require_at_most(std::size_t limit, const Value& table,
                            std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) {
        const Value* list = table.find(key);
        if (list != nullptr && ((list->is_array() && list->items().size() > limit) ||
                                (list->is_object() && list->members().size() > limit))) {
            throw list->key_error(fmt::format("`{}` has more than {} entries", key, limit));
        }
    }
}

}  // namespace khub
