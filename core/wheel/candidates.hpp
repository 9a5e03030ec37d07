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
    /// Other distributions whose versions this wheel's version must equal.
    std::map<std::string, PackageVersion> companions;
};

struct WheelCandidate {
    ListedWheel listed;
    const WheelSource* source = nullptr;
    WheelLabel label;
    /// The reasons found against the wheel so far.
    Judgement judgement;
    /// The wheel's requirement on Torch, once its metadata has been read: `torch==2.10.0`.
    std::string required_torch;
};

/// Drops the wheels of unwanted versions, judges the rest by their names, and sorts them best
/// first: by version, then by how closely the label fits. It does no I/O.
std::vector<WheelCandidate> rank_wheels(std::vector<WheelCandidate> candidates,
                                        const WantedWheel& wanted, const WheelStack& stack,
                                        const Strings& spellings);

}  // namespace khub
