#include "project/export/built_wheels.hpp"

#include <algorithm>
#include <tuple>

#include "environment/import_path.hpp"
#include "project/export/kernel_wheel.hpp"
#include "source/local_sources.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

/// Whether `text` is a normalised PEP 440 version without an epoch or a local part: `1.2`,
/// `1.2rc1`, `1.2.post1.dev3`.
bool is_public_version(std::string_view text) {
    const auto take = [&text](std::string_view prefix) {
        const std::size_t end =
            std::min(text.find_first_not_of("0123456789", prefix.size()), text.size());
        const bool matches = text.starts_with(prefix) && end > prefix.size() &&
                             (text[prefix.size()] != '0' || end == prefix.size() + 1);
        text.remove_prefix(matches ? end : 0);
        return matches;
    };
    const bool starts_with_number = take("");
    while (take(".")) {
    }
    static_cast<void>(take("a") || take("b") || take("rc"));
    take(".post");
    take(".dev");
    return starts_with_number && text.empty();
}

void require_whole(const LocalBuild& build, const LocalBuild& first) {
    if (!build.metadata) {
        return;
    }
    if (build.metadata->digest) {
        require_no_violations(digest_violations(*build.metadata->digest, build.folder),
                              build.variant);
    }
    if (first.metadata && (build.metadata->name != first.metadata->name ||
                           build.metadata->version != first.metadata->version)) {
        throw Error(Errc::invalid_input, fmt::format("{} and {} are not of one kernel and version",
                                                     first.variant, build.variant))
            .with_hint("remove the builds that are left over, or build all again");
    }
    if (!build.metadata->needs.kernel_depends.empty()) {
        throw Error(
            Errc::invalid_input,
            fmt::format("{} depends on `{}`, which a folder of builds does not have", build.variant,
                        build.metadata->needs.kernel_depends.front().to_string()))
            .with_hint("publish it, add it to a project, and export that project's wheels");
    }
}

/// Puts the most specific build first, because the loader takes the first that its Torch can load.
bool is_tried_before(const LocalBuild& one, const LocalBuild& other) {
    const auto rank = [](const VariantName& name) {
        return std::tuple(name.is_compiled(), !name.backend.empty(), name.framework_version,
                          name.framework != Framework::torch_stable_abi, name.toolkit);
    };
    return rank(one.name) > rank(other.name);
}

}  // namespace

std::vector<fs::path> export_built_wheels(Services& services, const fs::path& builds,
                                          const fs::path& folder,
                                          const BuiltWheelOptions& options) {
    std::vector<LocalBuild> found = require_local_builds(builds).builds;
    std::ranges::stable_sort(found, is_tried_before);
    const RepoId repo = local_repo_id(builds);
    const auto major = found.front().metadata ? found.front().metadata->version : std::nullopt;
    const KernelWheel empty{normalized_distribution_name(options.name.value_or(repo.name())),
                            options.version.value_or(std::to_string(major.value_or(0))),
                            python_name(repo.name())};
    if (!is_linkable_name("a" + replace_all(empty.distribution, "-", "_")) ||
        empty.distribution.starts_with('-') || empty.distribution.empty()) {
        throw Error(Errc::usage, fmt::format("`{}` cannot name a wheel", empty.distribution))
            .with_note("a name has letters and digits, with `-`, `_` or `.` between them");
    }
    if (!is_public_version(empty.version)) {
        throw Error(Errc::usage, fmt::format("`{}` is not a public version", empty.version))
            .with_hint("write it as in `1.4.0`, `1.4.0rc1` or `1.4.0.post1`");
    }
    // Pure Python builds sort last, so they are added to every platform's wheel and also get a
    // wheel of their own.
    std::map<std::string, KernelWheel> wheels;
    for (const LocalBuild& build : found) {
        require_whole(build, found.front());
        const VariantName& name = build.name;
        const std::string platform = name.machine + name.os + (name.abi3t ? "t" : "");
        wheels.try_emplace(platform, empty);
        for (auto& [its_platform, wheel] : wheels) {
            if (its_platform == platform || !name.is_compiled()) {
                wheel.choices.push_back(
                    {.build = {repo, major, "", "", build.variant, fs::absolute(build.folder)}});
            }
        }
    }
    std::vector<fs::path> files;
    files.reserve(wheels.size());
    for (const auto& [platform, wheel] : wheels) {
        files.push_back(wheel.write(folder, services.catalog(), services.reporter()));
    }
    return files;
}

}  // namespace khub
