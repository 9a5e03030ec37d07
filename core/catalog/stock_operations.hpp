#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "catalog/entries.hpp"
#include "format/schema.hpp"

namespace khub {

/// A name from one of the catalog's two closed sets.
struct StockEntry {
    std::string_view name;
    std::string_view meaning;
};

/// What `operation_shapes` may name. Each means a Torch schema without the operation's name.
std::span<const StockEntry> stock_shapes();
/// What `builtins` may name. Each means one of the shapes.
std::span<const StockEntry> builtin_operations();

/// The signatures of an operation's forms, in their order.
std::vector<Schema> signatures_of(const Operation& operation);

}  // namespace khub
