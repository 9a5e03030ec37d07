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
class Target;

/// What a build's files showed, beyond its name and metadata.
struct Examination {
    /// About the machine's devices: whether the build, Torch and Triton have code for them.
    Judgement device_code;
    /// About its environment: the imports and the links.
    Judgement links;
    bool symbols_checked = false;
    std::optional<Strings> archs;
    /// As in `BuildNeeds`, for these `archs`.
    Strings without_machine_code;
    Strings preload;
    Namespaces namespaces;
    /// The `devices_key` of those that `device_code` is about.
    std::string devices;
    /// It holds while these stay as they are, unless `is_lasting` is false: then it is not kept.
    Stamps stamps;
    bool is_lasting = true;

    static Examination from_value(const Value& value);
    /// Without the stamps, which a link keeps by itself.
    [[nodiscard]] Value to_value() const;
};

/// Where a build would run.
struct Surroundings {
    const Backend& backend;
    std::span<const Target> devices;
    /// nullptr if there is no environment to check.
    const PythonEnvironment* python = nullptr;
    /// Asked only for a build that has `python-depends`.
    std::function<const Catalog&()> catalog;
    /// Where the build's files will lie when they are imported.
    fs::path final_place;
    /// False leaves only the plugin's look at the device code.
    bool checks_import = true;
};

/// Will these files load and launch there? None of their code is run: the environment's Python
/// only parses it. `name` is the kernel's.
Examination examine(const Build& build, const std::string& name, const fs::path& folder,
                    const Surroundings& surroundings);

/// As one text, all that an examination depends on beside the build, the devices and its stamps.
/// It starts no Python, and reads no file. `python` may be nullptr.
std::string examination_settings(const PythonEnvironment* python, const fs::path& final_place);
std::string devices_key(std::span<const Target> devices);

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
