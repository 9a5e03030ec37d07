#pragma once

#include <doctest/doctest.h>

#include <functional>

#include "format/project_file.hpp"
#include "format/release.hpp"

// RapidCheck's templates are slow to compile, so only `generators.cpp` includes them.

namespace khub {

/// Runs `property` with new choices each time, and shrinks those that make it false or throw.
/// `RC_PARAMS=seed=N` fixes them.
bool always(const std::function<bool()>& property);
/// Gives `text` back, and shows it if the property fails.
std::string shown(std::string text);

// These may be called within a property.

/// From `low` up to and including `high`.
int any_number(int low, int high);
bool any_flag();
std::string any_of(const Strings& choices);
std::string any_bytes();
/// UTF-8 with quotes, controls and the signs of JSON and TOML.
std::string any_text();
std::string any_hex(std::size_t digits);
/// A lower-case name that a kernel, a target or a branch may have.
std::string any_name();
/// A safe relative path that ends in `.py`; its folders do not.
std::string any_path();
Version any_version();
RepoId any_repo();
VersionRange any_range();
Requirement any_kernel_dependency();
Request any_request();
/// With all that a lock holds of it, and no kernel dependencies.
Build any_build();

/// Up to three.
template <typename Make>
auto some(const Make& make) {
    std::vector<decltype(make())> items;
    for (int count = any_number(0, 3); count > 0; --count) {
        items.push_back(make());
    }
    return items;
}

template <typename Make>
auto maybe(const Make& make) {
    return any_flag() ? std::optional(make()) : std::nullopt;
}

}  // namespace khub
