#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "format/release.hpp"

namespace khub {

/// Counts dependencies, and the kernels that they lead to. One counts from when it is named, so
/// that too many are refused before they are fetched. Any thread may add.
class KernelCensus {
public:
    /// Counts the release's repository, and those that this build depends on. Throws beyond a
    /// limit.
    void add_names(const Release& release, const Build& build);
    /// Counts a release that was taken, since one repository may give several.
    void add_taken(const Release& release);

private:
    std::set<std::string>& revisions_of(const RepoId& repo);
    void require_within_limits(const Release& last) const;

    std::mutex mutex_;
    /// By repository. One whose release is not known yet counts as one kernel.
    std::map<std::string, std::set<std::string>> revisions_;
    std::size_t count_ = 0;
    /// Who asks for what.
    std::set<std::pair<std::string, std::string>> dependencies_;
};

Error too_many_kernels_error(const Release& last);

}  // namespace khub
