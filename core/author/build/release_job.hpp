#pragma once

#include <atomic>
#include <optional>

#include "author/build/build_steps.hpp"
#include "author/build/header_libraries.hpp"
#include "author/build/job_pool.hpp"
#include "author/build/package.hpp"
#include "author/build/release_list.hpp"
#include "base/file_lock.hpp"

namespace khub {

inline constexpr int toolchain_record_format = 1;

/// Numbers the steps of a whole release as they start.
class StepCounter {
public:
    explicit StepCounter(Reporter& reporter) : reporter_(reporter) {}

    /// Wraps `step` so that it reports its start and any failure.
    std::function<void()> counted(const std::string& variant, const std::string& what,
                                  std::function<void()> step);

private:
    Reporter& reporter_;
    std::size_t total_ = 0;
    std::atomic<std::size_t> started_ = 0;
};

/// Builds one variant of a release, with tools that are already in the cache.
///
/// Its commands reach the tools by relative paths, through symlinks in the work folder. This makes
/// the commands, and so the id and the library, the same on every machine.
class ReleaseJob {
public:
    struct Options {
        /// The folder in which the variant's folder is made.
        fs::path parent;
        /// Compile even what an earlier run has compiled.
        bool afresh = false;
        /// The version of khub to record.
        std::string builder;
    };

    /// Queries the compilers, and writes nothing. Throws `Errc::no_matching_build` if the kernel
    /// has no code for the variant's archs.
    ReleaseJob(Services& services, const KernelSource& source, const BuildRequest& request,
               const ReleaseVariant& variant, HeaderLibraries& libraries, Options options);

    /// Sets up the work folder, and returns what is left to do. This object must outlive the jobs.
    JobGroup prepare(StepCounter& counter);

    [[nodiscard]] const Compilation& compilation() const { return plan_; }
    /// Set by the last job.
    [[nodiscard]] const std::optional<BuildOutcome>& outcome() const { return outcome_; }

private:
    [[nodiscard]] std::string link_to(const std::string& role) const;
    [[nodiscard]] PinnedCompilers pinned_compilers() const;
    void use_relative_paths();
    void add_portable_link_flags();
    void make_tool_links() const;
    [[nodiscard]] std::string stand_in(const std::string& soname) const;

    void run_command(const Strings& arguments, const std::string& action) const;
    void compile(const BuildStep& step);
    void finish();

    Services& services_;
    const KernelSource& source_;
    const ReleaseVariant& variant_;
    Options options_;
    fs::path folder_;
    std::string work_;
    /// The symlinks in the work folder, each with the tool or library that it points to.
    std::map<std::string, fs::path> links_;
    Value record_;
    Compilation plan_;
    /// The sonames of the libraries that the kernel's library depends on.
    Strings needed_;

    std::optional<FileLock> lock_;
    std::optional<Package> package_;
    std::vector<BuildStep> steps_;
    std::atomic<std::size_t> compiled_ = 0;
    std::optional<BuildOutcome> outcome_;
};

}  // namespace khub
