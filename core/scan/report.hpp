#pragma once

#include <string>
#include <vector>

#include "base/value.hpp"
#include "base/verdict.hpp"

namespace khub {

struct LibraryReport {
    /// Relative to the site folder, or to the kernel's.
    std::string path;
    Judgement judgement;
};

struct PackageReport {
    std::string name;
    std::string version;
    /// The prefix of the environment that it is in, as that environment spells it.
    std::string environment;
    /// The plainest cause comes first.
    Judgement judgement;
    /// What to do about it; empty if khub has no advice.
    std::string fix;
    std::vector<LibraryReport> libraries;

    /// As `khub scan --json` prints it.
    [[nodiscard]] Value to_value() const;
    /// As it is kept between runs, with each reason's verdict and topic.
    [[nodiscard]] Value to_memo() const;
    static PackageReport from_memo(const Value& memo);
};

}  // namespace khub
