#pragma once

#include <vector>

#include "base/verdict.hpp"
#include "check/build_code.hpp"
#include "format/variant.hpp"

namespace khub {

class Target;

/// A build's libraries, by whether importing the build is sure to load them.
struct LoadOrder {
    Strings at_import;
    /// Loaded by a call, inside a `try`, or never.
    Strings perhaps;

    /// `python` may be nullptr.
    static LoadOrder of(const BuildCode& code, const VariantName& variant,
                        const PythonEnvironment* python);
};

struct LinkCheck {
    /// `no` if importing the build would fail; `unproven` for what cannot be told without running
    /// it. Topics: `library`, `symbol`, `symbol-version`, `driver`, `binary`, `label`, `tls`,
    /// `noexec`, `framework-library`, `link-check`, and those of `judge_for_host`.
    Judgement judgement;
    /// Whether the symbols of some library were resolved. Only then is a `yes` meaningful for a
    /// Torch whose version does not fix its ABI, such as a nightly.
    bool symbols_checked = false;
    /// False if the answer may change even though the `consulted` files do not.
    bool is_lasting = true;
    /// The files that were read, and the folders that were searched. Some do not exist.
    std::vector<fs::path> consulted;
};

struct LinkCheckRequest {
    const BuildCode& code;
    const LoadOrder& order;
    const VariantName& variant;
    const Target& host;
    /// Sonames whose absence makes the build `unproven`, not `no`.
    const Strings& driver_libraries;
    /// Where the build's files will lie when they are imported.
    const fs::path& final_place;
};

/// Resolves a build's needed libraries, symbol versions and undefined symbols as the dynamic linker
/// would after `python` has imported its frameworks. Nothing is loaded. A malformed library is
/// reported as a reason, and does not throw.
LinkCheck check_links(const LinkCheckRequest& request, const PythonEnvironment& python);

/// The checks that need no Python environment, for the libraries that the import loads.
Judgement check_libraries_alone(const LinkCheckRequest& request);

}  // namespace khub
