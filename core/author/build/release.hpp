#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "author/build/build.hpp"
#include "base/error.hpp"

namespace khub {

struct ReleaseRequest {
    BuildRequest build;
    /// Patterns of variant names; none means all.
    Strings variants;
};

struct ReleasePreview {
    /// Each has `variant`, and the names of its `tools`.
    std::vector<Value> builds;
    std::uint64_t download_bytes = 0;
};

struct FailedVariant {
    std::string variant;
    Error error;
};

struct ReleaseOutcome {
    std::vector<BuildOutcome> builds;
    std::vector<FailedVariant> failures;

    /// Throws an error that names every failure, if there is one.
    void require_success() const;
};

/// What `build_release` would build. It fetches and writes nothing.
ReleasePreview preview_release(Services& services, const KernelSource& source,
                               const ReleaseRequest& request);

/// Builds every variant that the manifest, the catalog and the targets allow, with pinned tools.
/// Throws before compiling if anything is missing. A variant's failure is returned, not thrown.
ReleaseOutcome build_release(Services& services, const KernelSource& source,
                             const ReleaseRequest& request);

struct VerifiedVariant {
    std::string variant;
    /// Empty when the rebuild is the same.
    Strings differences;
};

/// Rebuilds a published release or a folder of builds from `source`, with the tools that the builds
/// record, and compares the results. The kernel's own `build/` is not changed.
std::vector<VerifiedVariant> verify_release(Services& services, const KernelSource& source,
                                            const ReleaseRequest& request, const std::string& spec);

}  // namespace khub
