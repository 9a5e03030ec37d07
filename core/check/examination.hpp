#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/verdict.hpp"
#include "environment/stamps.hpp"
#include "format/release.hpp"

namespace khub {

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

}  // namespace khub
