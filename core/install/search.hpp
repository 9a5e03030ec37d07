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
    /// Only kernels that offer it: by the catalog, or by their own metadata. May be empty.
    std::string operation;
    /// Judging a kernel takes several requests, which the Hub counts.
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

/// The hub's kernels that match, those that run on the machine first.
std::vector<SearchHit> search_kernels(Services& services, const SearchQuery& query,
                                      const Destination& destination);

}  // namespace khub
