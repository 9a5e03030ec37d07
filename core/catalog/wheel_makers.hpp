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
    /// May hold `{torch}`, and the `{major}` and `{minor}` of Torch's toolkit.
    std::string url;
    /// Empty if it has wheels for any.
    std::string backend;
    /// Its places for the other minors of Torch's toolkit are asked too.
    bool any_minor = false;

    friend auto operator<=>(const WheelPlace&, const WheelPlace&) = default;
};

/// What `khub pick` knows about one project. Every list is sorted.
struct WheelMakers {
    /// Throws `Errc::invalid_input`.
    static WheelMakers parse(const Value& entry);

    /// Adds what `other` knows.
    void join(const WheelMakers& other);

    std::vector<WheelPlace> places;
    /// Patterns for the local part of its versions: `{backend}torch{torch}cxx11abi{cxx11_abi}`.
    Strings spellings;
    /// Kernels on the Hub that do the same job.
    Strings kernels;
    /// Distributions whose version its own must equal.
    Strings same_version_as;
};

/// As a file has it, without its name.
Value entry_json(const WheelMakers& makers);

}  // namespace khub
