#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "base/value.hpp"

namespace khub {

/// A place where a project's wheels are published.
struct WheelPlace {
    enum class Kind : std::uint8_t { index, links };

    Kind kind = Kind::index;
    /// May contain `{torch}`, and `{major}` and `{minor}` for the version of Torch's toolkit.
    std::string url;
    /// Empty if the place has wheels for every backend.
    std::string backend;
    /// Whether to also try the URL with the other minor versions of Torch's toolkit.
    bool any_minor = false;

    friend auto operator<=>(const WheelPlace&, const WheelPlace&) = default;
};

/// What `khub pick` knows about one project. Every list is sorted.
struct WheelMakers {
    /// Throws `Errc::invalid_input`.
    static WheelMakers parse(const Value& entry);

    /// Merges the lists of `other` into these.
    void join(const WheelMakers& other);

    std::vector<WheelPlace> places;
    /// Patterns for the local part of the project's versions, which follows the `+`:
    /// `{backend}torch{torch}cxx11abi{cxx11_abi}`.
    Strings spellings;
    /// Kernels on the Hub that do the same job.
    Strings kernels;
    /// Distributions that must have the same version as this project.
    Strings same_version_as;
};

/// Writes the entry in the catalog file's form, without the entry's name.
Value entry_json(const WheelMakers& makers);

}  // namespace khub
