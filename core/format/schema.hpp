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
    /// `SymInt`, `Dict`; empty for the last three kinds.
    std::string name;
    std::vector<SchemaType> elements;
    /// The 2 of `int[2]`.
    std::optional<std::int64_t> size;
    /// The alias mark, without spaces: `!`, `(a!)`, `(a->*)`.
    std::string alias;

    /// Whether the operation writes to it, or to something in it.
    [[nodiscard]] bool is_written() const;
    [[nodiscard]] std::string to_string() const;
};

struct SchemaParameter {
    SchemaType type;
    /// A result may have none.
    std::string name;
    /// Null for `None`. A named constant, such as `Mean`, is an object whose `name` has its text.
    std::optional<Value> default_value;
    bool keyword_only = false;

    [[nodiscard]] std::string to_string() const;
};

/// An operation's signature in Torch's notation: `name(type parameter[=default], ...) -> results`.
/// It takes what `torch.library` takes.
struct Schema {
    /// The namespace; may be empty.
    std::string space;
    /// With the overload's, if any: `add.out`.
    std::string name;
    std::vector<SchemaParameter> parameters;
    std::vector<SchemaParameter> results;
    /// Whether each list ends with `...`.
    bool more_parameters = false;
    bool more_results = false;

    /// Throws `Errc::invalid_input`.
    static Schema parse(std::string_view text);
    static std::optional<Schema> try_parse(std::string_view text);

    /// One spelling for each signature, without the namespace.
    [[nodiscard]] std::string to_string() const;
};

/// For comparing two schemas: `Schema::to_string`, or the text itself if it is no schema.
std::string normalize_schema(std::string_view text);

}  // namespace khub
