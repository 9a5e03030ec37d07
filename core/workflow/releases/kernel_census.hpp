#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/error.hpp"
#include "format/release.hpp"

namespace khub {

/// Counts the kernels that dependencies lead to. One counts from when it is named, so that too many
/// are refused before they are fetched. Any thread may add.
class KernelCensus {
public:
    /// Counts the release, and what this build of it depends on. Throws beyond the limit.
    void add(const Release& release, const Build& build);

private:
    std::set<std::string>& revisions_of(const RepoId& repo);

    std::mutex mutex_;
    /// By repository. One whose release is not known yet counts as one kernel.
    std::map<std::string, std::set<std::string>> revisions_;
    std::size_t count_ = 0;
};

Error too_many_kernels_error(const Release& last);

}  // namespace khub
