#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/version.hpp"

namespace khub {

/// Maps a backend's abbreviation in a version, such as `cu`, to the backend's name.
using BackendWords = std::map<std::string, std::string>;

/// What the local part of a wheel's version says that it was built for.
struct WheelLabel {
    /// Decodes the normalised `local` with the first of the catalog's `spellings` that matches all
    /// of it. If none matches, the label is empty.
    static WheelLabel decode(std::string_view local, const Strings& spellings,
                             const BackendWords& backends);

    std::string backend;
    std::optional<int> toolkit_major;
    std::optional<int> toolkit_minor;
    /// Major and minor.
    std::optional<Version> torch;
    std::optional<int> torch_patch;
    /// The year and month of NVIDIA's container, which has a Torch of its own.
    std::optional<Version> container;
    std::optional<bool> cxx11_abi;
};

}  // namespace khub
