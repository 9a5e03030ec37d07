#pragma once

#include <span>
#include <string_view>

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

}  // namespace khub
