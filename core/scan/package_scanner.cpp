#include "scan/package_scanner.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/parallel.hpp"
#include "base/process.hpp"

namespace khub {

std::vector<PackageVerdict> scan_packages(Services& services,
                                          const std::vector<NativePackage>& packages,
                                          const LibraryExaminer& examiner,
                                          const std::optional<fs::path>& interpreter) {
    struct Job {
        std::size_t package;
        std::size_t library;
        std::uint64_t bytes;
    };
    std::vector<Job> jobs;
    std::vector<std::vector<LibraryFinding>> findings;
    std::uint64_t total = packages.size();
    for (const NativePackage& package : packages) {
        for (std::size_t index = 0; index < package.libraries.size(); ++index) {
            const auto stamp =
                stamp_of(examiner.root().follow(package.folder / package.libraries[index]));
            jobs.push_back({findings.size(), index, stamp ? stamp->size : 0});
            total += jobs.back().bytes;
        }
        findings.emplace_back(package.libraries.size());
    }
    // Start with the largest libraries, so that the other cores do not idle while one finishes.
    std::ranges::sort(jobs, std::greater(), &Job::bytes);

    const unsigned cores = std::thread::hardware_concurrency();
    std::atomic<std::uint64_t> done = 0;
    const auto advance = [&](std::uint64_t more) {
        services.reporter().progress("Scanning", done += more, total);
    };
    parallel_for(jobs.size(), cores, [&](std::size_t index) {
        const auto [package, library, bytes] = jobs[index];
        findings[package][library] =
            examiner.read(packages[package], packages[package].libraries[library]);
        advance(bytes);
    });
    std::vector<bool> is_after_torch;
    for (std::size_t index = 0; index < packages.size(); ++index) {
        is_after_torch.push_back(loads_after_frameworks(packages[index], findings[index]));
    }
    parallel_for(jobs.size(), cores, [&](std::size_t index) {
        const auto [package, library, bytes] = jobs[index];
        examiner.link(packages[package], findings[package][library], is_after_torch[package]);
    });

    std::vector<PackageVerdict> verdicts(packages.size());
    parallel_for(packages.size(), cores, [&](std::size_t index) {
        const NativePackage& package = packages[index];
        verdicts[index] =
            judge_package(package, std::move(findings[index]),
                          services.catalog().habits_of(package.name), examiner, interpreter);
        advance(1);
    });
    return verdicts;
}

std::optional<fs::path> find_reading_python(const PythonEnvironment* preferred,
                                            const fs::path& scanned) {
    std::vector<fs::path> candidates;
    if (preferred != nullptr && !preferred->root().is_foreign()) {
        candidates.push_back(preferred->base_interpreter());
    }
    for (const std::string& folder : split(get_variable("PATH").value_or("") + ":/usr/bin", ':')) {
        if (folder.starts_with('/')) {
            candidates.push_back(fs::path(folder) / "python3");
        }
    }
    const Root here;
    const fs::path avoided = scanned.empty() ? scanned : here.resolve(scanned) / "";
    for (const fs::path& candidate : candidates) {
        const fs::path real = here.resolve(candidate);
        if (is_file(real) &&
            (avoided.empty() || avoided == "/" || !real.native().starts_with(avoided.native()))) {
            return real.filename().native().starts_with("python") ? real : candidate;
        }
    }
    return std::nullopt;
}

}  // namespace khub
