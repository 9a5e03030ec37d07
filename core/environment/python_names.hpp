#pragma once

#include <string_view>

namespace khub {

/// Whether some Python from 3.9 on has this public module in its standard library.
bool is_listed_standard_module(std::string_view name);

/// A name that no kernel may take, whether it is installed or not.
bool is_reserved_module(std::string_view name);

/// Whether `import NAME` is valid Python, and `khub-kernel-NAME` a valid distribution's name.
bool is_linkable_name(std::string_view name);

/// A package's name with optional extras and versions: not an option, a path or a URL.
bool is_package_requirement(std::string_view text);

}  // namespace khub
