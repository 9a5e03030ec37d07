#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/verdict.hpp"
#include "check/namespaces.hpp"
#include "environment/python_environment.hpp"
#include "environment/stamps.hpp"
#include "format/release.hpp"
#include "format/variant.hpp"

namespace khub {

class Backend;
class Catalog;
class HeadStart;
class Target;

/// What a build's files showed, beyond its name and metadata.
struct Examination {
    /// Whether the build, Torch and Triton have code for the machine's devices.
    Judgement device_code;
    /// Whether the build's Python imports and its libraries' symbols resolve in the environment.
    Judgement links;
    bool symbols_checked = false;
    std::optional<Strings> archs;
    /// As in `BuildNeeds`, for these `archs`.
    Strings without_machine_code;
    Strings preload;
    Namespaces namespaces;
    /// The `devices_key` of the devices that `device_code` was judged for.
    std::string devices;
    /// The examination is valid while these files are unchanged. It is not cached at all if
    /// `is_lasting` is false.
    Stamps stamps;
    bool is_lasting = true;

    static Examination from_value(const Value& value);
    /// Leaves out the stamps, which a link stores separately.
    [[nodiscard]] Value to_value() const;
};

/// Where a build would run.
struct Surroundings {
    const Backend& backend;
    std::span<const Target> devices;
    /// nullptr if there is no environment to check.
    const PythonEnvironment* python = nullptr;
    /// Called only for a build that has `python-depends`.
    std::function<const Catalog&()> catalog;
    /// Where the build's files will lie when they are imported.
    fs::path final_place;
    /// If false, only the plugin's check of the device code runs.
    bool checks_import = true;
    /// For the same environment, backend and devices; or nullptr.
    HeadStart* head_start = nullptr;
};

/// Judges whether the build's files will load and launch in `surroundings`. None of their code is
/// run: the environment's Python only parses it. `name` is the kernel's name.
Examination examine(const Build& build, const std::string& name, const fs::path& folder,
                    const Surroundings& surroundings);

/// Everything that an examination depends on besides the build, the devices and the stamps, as one
/// string. Starts no Python and reads no file. `python` may be nullptr.
std::string examination_settings(const PythonEnvironment* python, const fs::path& final_place);
std::string devices_key(std::span<const Target> devices);

// A per-user cache of examinations. It avoids examining an unlinked build again, and downloading a
// refused build again. `key` must cover everything that the examination depended on, except the
// build's files. If `files_hash` is empty, `key` must cover those files too.

std::optional<Examination> recall_examination(const std::string& key, const std::string& files_hash,
                                              StampChecker& checker);
/// Failing to write is no error.
void remember_examination(const std::string& key, const std::string& files_hash,
                          const Examination& examination);
/// A similar cache for the error with which a build's signature was refused.
std::optional<Error> recall_refusal(const std::string& key);
void remember_refusal(const std::string& key, const Error& refusal);

}  // namespace khub
