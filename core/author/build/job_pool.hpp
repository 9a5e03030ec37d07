#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <vector>

#include "base/files.hpp"

namespace khub {

struct Job {
    /// The job's expected peak memory, in bytes.
    std::uint64_t memory = 0;
    std::function<void()> run;
};

/// Jobs that succeed or fail together, such as those of one variant.
struct JobGroup {
    std::vector<Job> jobs;
    /// Runs once all of `jobs` have succeeded.
    Job last;
};

struct PoolLimits {
    std::size_t jobs = 1;
    std::uint64_t memory = 0;

    /// The processors and the memory that this process may use now, within its cgroups' limits.
    /// Tests put `/proc` and `/sys` below another `root`.
    static PoolLimits of_this_machine(const fs::path& root = "/");
};

/// Runs the jobs of all groups in order, as many at once as `limits` allow. A job that needs more
/// than the memory limit runs alone. After a job throws, its group starts no more jobs, but the
/// other groups continue. Returns each group's first exception, or null.
std::vector<std::exception_ptr> run_job_groups(const std::vector<JobGroup>& groups,
                                               const PoolLimits& limits);

}  // namespace khub
