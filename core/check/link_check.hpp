#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/verdict.hpp"
#include "environment/python_environment.hpp"
#include "format/variant.hpp"

namespace khub {

struct LinkCheck {
    /// `no` if importing the build would fail; `unproven` for what cannot be told without running
    /// it. Topics: `library`, `symbol`, `symbol-version`, `driver`, `binary`, `label`,
    /// `link-check`.
    Judgement judgement;
    /// Whether a library's symbols were resolved. Only then does a `yes` say something about a
    /// Torch whose version promises no ABI.
    bool symbols_checked = false;
    /// False if the answer may change while `consulted` does not.
    bool is_lasting = true;
    /// All paths outside the build that the answer rests on, sorted: files that were read, and
    /// folders that were searched. Some do not exist. The answer holds while their `stamp_of`,
    /// `link_check_variables` and the build stay the same.
    std::vector<fs::path> consulted;
};

/// Resolves the needed libraries, symbol versions and undefined symbols of the build in `folder`
/// as the dynamic loader would, once `python` has imported its frameworks. Nothing is loaded, and a
/// malformed library is a reason, not an exception.
///
/// `driver_libraries` are sonames whose absence makes the build `unproven`, not `no`.
LinkCheck check_links(const fs::path& folder, const VariantName& variant,
                      const PythonEnvironment& python, const Strings& driver_libraries);

/// The environment variables that steer the loader, with their values, as one text.
std::string link_check_variables();

}  // namespace khub
