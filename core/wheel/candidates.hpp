#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wheel/listing.hpp"
#include "wheel/wheel_source.hpp"
#include "wheel/wheel_stack.hpp"

namespace khub {

/// One argument of `khub pick`.
struct WantedWheel {
    /// Throws `Errc::usage`.
    static WantedWheel parse(std::string_view text);

    /// `name[extra]`.
    [[nodiscard]] std::string with_extras() const;
    [[nodiscard]] std::string to_string() const { return name + versions_text; }

    std::string name;
    Strings extras;
    std::string versions_text;
    VersionSpecifiers versions;
    bool takes_prereleases = false;
    /// Other distributions, and their versions, which its own must equal.
    std::map<std::string, PackageVersion> companions;
};

struct WheelCandidate {
    ListedWheel listed;
    const WheelSource* source = nullptr;
    WheelLabel label;
    /// All that is known against it so far.
    Judgement judgement;
    /// The Torch that its metadata asks for, once that has been read: `torch==2.10.0`.
    std::string required_torch;
};

/// Drops the wheels of versions that are not wanted, judges the others by their names, and puts the
/// best first: by version, and within one by how closely the label fits. It does no I/O.
std::vector<WheelCandidate> rank_wheels(std::vector<WheelCandidate> candidates,
                                        const WantedWheel& wanted, const WheelStack& stack,
                                        const Strings& spellings);

}  // namespace khub
