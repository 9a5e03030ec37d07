#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace khub {

inline constexpr std::size_t max_schema_bytes = 8192;
inline constexpr std::size_t max_schema_depth = 16;

struct SchemaType {
    enum class Kind : std::uint8_t {
        tensor,
        integer,
        real,
        boolean,
        string,
        /// Any number.
        scalar,
        data_type,
        device,
        /// What only Torch can make: `Generator`, `Dict(...)`, a class.
        opaque,
        optional,
        list,
        tuple,
    };

    Kind kind = Kind::opaque;
    /// For example `SymInt` or `Dict`. Empty for an optional, a list or a tuple.
    std::string name;
    std::vector<SchemaType> elements;
    /// The 2 of `int[2]`.
    std::optional<std::int64_t> size;
    /// The alias mark, without spaces: `!`, `(a!)`, `(a->*)`.
    std::string alias;

    /// Whether the operation writes to a value of this type, or to one of its elements.
    [[nodiscard]] bool is_written() const;
    [[nodiscard]] std::string to_string() const;
};

struct SchemaParameter {
    SchemaType type;
    /// May be empty for a result.
    std::string name;
    /// Null for `None`. A named constant, such as `Mean`, is an object whose `name` has its text.
    std::optional<Value> default_value;
    bool keyword_only = false;

    [[nodiscard]] std::string to_string() const;
};

/// An operation's signature in Torch's notation: `name(type parameter[=default], ...) -> results`.
/// The parser accepts the same syntax as `torch.library`.
struct Schema {
    /// The namespace; may be empty.
    std::string space;
    /// Includes the overload's name, if any: `add.out`.
    std::string name;
    std::vector<SchemaParameter> parameters;
    std::vector<SchemaParameter> results;
    /// Whether each list ends with `...`.
    bool more_parameters = false;
    bool more_results = false;

    /// Throws `Errc::invalid_input`.
    static Schema parse(std::string_view text);
    static std::optional<Schema> try_parse(std::string_view text);

    /// The canonical spelling of the signature, without the namespace.
    [[nodiscard]] std::string to_string() const;
};

/// For comparing two schemas: `Schema::to_string`, or the text itself if it is no schema.
std::string normalize_schema(std::string_view text);

}  // namespace khub
