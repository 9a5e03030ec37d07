#pragma once

#include <string>
#include <string_view>

namespace khub {

/// A C++ symbol as its source spells it. Any other name comes back unchanged, and so does one that
/// could expand beyond reason.
std::string demangle(std::string_view symbol);

/// The outermost namespaces or classes of a mangled name, joined by `::`, up to `depth` of them:
/// `c10::cuda` for a function in it, and for the vtable or type information of a class in it.
/// Empty for a C name.
std::string outer_scope(std::string_view symbol, int depth);

}  // namespace khub
