#pragma once

#include "author/build/release.hpp"
#include "author/build/release_job.hpp"

// Code shared by building a release and verifying a release.

namespace khub {

struct VariantOrder {
    ReleaseVariant variant;
    ReleaseJob::Options options;
};

/// What `--target` and `--backend` ask for.
std::vector<ReleaseTarget> release_targets(Services& services, const Manifest& manifest);

bool is_wanted_variant(const ReleaseRequest& request, const std::string& variant);

/// Fetches the tools, plans every variant, and then compiles them all in one pool.
ReleaseOutcome run_release(Services& services, const KernelSource& source,
                           const BuildRequest& request, const std::vector<VariantOrder>& orders);

}  // namespace khub
