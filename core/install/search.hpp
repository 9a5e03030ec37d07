#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/spec.hpp"
#include "install/this_machine.hpp"
#include "source/services.hpp"

namespace khub {

struct SearchQuery {
    std::string word;
    /// If not empty, keeps only kernels that offer this operation, by the catalog or their
    /// metadata.
    std::string operation;
    /// Kept low because judging a kernel takes several requests, and the Hub limits their rate.
    int limit = 20;
};

struct SearchHit {
    RepoId repo;
    std::optional<int> version;
    Verdict verdict = Verdict::unproven;
    /// The build that `install` would take.
    std::optional<std::string> variant;
    Strings reasons;
};

/// The hub's kernels that match the query. Kernels that run on the machine come first.
std::vector<SearchHit> search_kernels(Services& services, const SearchQuery& query,
                                      const Destination& destination);

}  // namespace khub
