#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/verdict.hpp"
#include "environment/python_environment.hpp"
#include "environment/stamps.hpp"
#include "format/release.hpp"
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

class Backend;
class PythonEnvironment;
class Target;

/// What a build's files showed, beyond its name and metadata.
struct Examination {
    /// The plugin's, about the machine's devices.
    Judgement device_code;
    /// The link check's, about its environment.
    Judgement links;
    bool symbols_checked = false;
    std::optional<Strings> archs;
    Strings preload;
    /// It holds while these stay as they are, unless `is_lasting` is false: then it is not kept.
    Stamps stamps;
    bool is_lasting = true;

    static Examination from_value(const Value& value);
    /// Without the stamps, which a link keeps by itself.
    [[nodiscard]] Value to_value() const;
};

/// Will these files load and launch there? The plugin looks at the device code, and then the links
/// are checked against `python`, unless that is nullptr. Nothing is loaded.
Examination examine(const Build& build, const fs::path& folder, const Backend& backend,
                    std::span<const Target> devices, const PythonEnvironment* python);

// A user's memo of examinations. It spares a build that has no link a second examination, and one
// that was refused a second download. `key` names all that the examination depended on, but for the
// files. If `files_hash` is empty, the key must stand for those too.

std::optional<Examination> recall_examination(const std::string& key, const std::string& files_hash,
                                              StampChecker& checker);
/// Failing to write is no error.
void remember_examination(const std::string& key, const std::string& files_hash,
                          const Examination& examination);
/// The same for the refusal of a build's signature.
std::optional<Error> recall_refusal(const std::string& key);
void remember_refusal(const std::string& key, const Error& refusal);

}  // namespace khub
