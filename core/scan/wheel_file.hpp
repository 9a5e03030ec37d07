#pragma once

#include <string>

#include "base/error.hpp"
#include "environment/python_environment.hpp"

namespace khub {

/// A wheel whose libraries, Python code and metadata were put where an installer would put them.
struct UnpackedWheel {
    /// Normalised as on PyPI.
    std::string name;
    std::string version;
    std::string metadata;
    /// What was written, relative to the site folder, and sorted.
    Strings files;

    /// `site` is `prefix`/`lib/pythonX.Y/site-packages` or the like. Throws `Errc::invalid_input`.
    static UnpackedWheel unpack(const fs::path& wheel, const fs::path& prefix, const fs::path& site,
                                Reporter& reporter);
};

}  // namespace khub
