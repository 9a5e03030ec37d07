#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/verdict.hpp"
#include "base/version.hpp"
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

/// `no` if the tags in a wheel's file name rule out this CPU, Linux, or this Python, which need not
/// be known. A name without tags rules out nothing.
Judgement judge_wheel_tags(std::string_view file_name, const std::string& cpu,
                           const std::optional<Version>& python, bool free_threaded);

}  // namespace khub
