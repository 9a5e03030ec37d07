#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/link.hpp"
#include "format/release.hpp"
#include "install/this_machine.hpp"

namespace khub {

/// What a build's files showed, beyond its name and metadata.
struct Examination {
    /// The plugin's, about the destination's devices.
    Judgement device_code;
    /// The link check's, about its environment.
    Judgement links;
    bool symbols_checked = false;
    std::optional<Strings> archs;
    Strings preload;
    /// It holds while these stay as they are.
    Stamps stamps;

    static Examination from_value(const Value& value);
    /// Without the stamps, which a link keeps by itself.
    [[nodiscard]] Value to_value() const;
};

/// Has the plugin look at a build, then checks its links. Nothing is loaded.
Examination examine(const Backends& backends, const Destination& destination, const Build& build,
                    const fs::path& folder, bool check_its_links);

/// A build's verdict by name and metadata, with what its files showed.
Candidate with_examination(Candidate candidate, const Examination& examination);
/// The verdict with all that is now known.
Candidate judge_examined(const Backends& backends, const Machine& machine, Build build,
                         const Examination& examination);

// A user's memo of examinations. It spares a build that has no link a second examination, and one
// that was refused a second download. `key` names all that the examination depended on.

std::optional<Examination> recall_examination(const std::string& key, StampChecker& checker);
/// Failing to write is no error.
void remember_examination(const std::string& key, const Examination& examination);

}  // namespace khub
