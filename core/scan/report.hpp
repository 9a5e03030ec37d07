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
    /// The prefix of the package's environment, as seen from inside that environment.
    std::string environment;
    /// The clearest cause comes first.
    Judgement judgement;
    /// How to fix the package; empty if khub has no advice.
    std::string fix;
    std::vector<LibraryReport> libraries;

    /// The form that `khub scan --json` prints.
    [[nodiscard]] Value to_value() const;
    /// The form that is cached between runs, with each reason's verdict and topic.
    [[nodiscard]] Value to_memo() const;
    static PackageReport from_memo(const Value& memo);
};

}  // namespace khub
