#include <algorithm>

#include "author/build/release_run.hpp"
#include "author/inspection.hpp"
#include "base/atomic_file.hpp"
#include "install/spec_planner.hpp"
#include "store/layout.hpp"
#include "store/local_builds.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

/// The parts of a build that are compared.
struct BuildContents {
    Metadata metadata;
    /// Computed from the files, and not taken from the metadata.
    Digest digest;

    static BuildContents of(const fs::path& folder) {
        const auto text = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
        return {Metadata::parse(text.value_or("{}"), metadata_file), compute_digest(folder)};
    }

    /// Returns nullptr unless `khub build --release` made the build.
    [[nodiscard]] const Value* toolchain() const {
        const Value* ours = metadata.document.find("khub");
        return ours != nullptr ? ours->find("toolchain") : nullptr;
    }
};

bool is_asked_for(const VariantName& name, const std::vector<ReleaseTarget>& targets) {
    return targets.empty() || std::ranges::any_of(targets, [&](const ReleaseTarget& target) {
               return target.asks_for(name);
           });
}

std::map<std::string, BuildContents> read_published(Services& services, const Manifest& manifest,
                                                    const ReleaseRequest& request,
                                                    const std::string& spec) {
    const std::vector<ReleaseTarget> targets = release_targets(services, manifest);
    Strings all;
    const auto is_wanted = [&](const std::string& variant) {
        all.push_back(variant);
        const auto name = VariantName::parse(variant);
        return name && is_wanted_variant(request, variant) && is_asked_for(*name, targets);
    };
    std::map<std::string, BuildContents> builds;
    if (Spec::parse(spec).is_folder) {
        for (const LocalBuild& build : require_local_builds(spec).builds) {
            if (is_wanted(build.variant)) {
                builds.emplace(build.variant, BuildContents::of(build.folder));
            }
        }
    } else {
        const Choice choice =
            newest_release(services, requirement_of(services, Spec::parse(spec)), true);
        for (const Build& build : choice.release().builds) {
            if (is_wanted(build.variant)) {
                visit_build(services, choice.release(), build, [&](const fs::path& folder) {
                    builds.emplace(build.variant, BuildContents::of(folder));
                });
            }
        }
    }
    if (builds.empty()) {
        throw Error(Errc::no_matching_build, fmt::format("`{}` has no such build", spec))
            .with_note(all.empty() ? "it has no builds" : "it has " + join(all, ", "));
    }
    return builds;
}

/// The record is untrusted, so it may only select tools that the catalog pins.
ReleaseVariant recorded_variant(const Catalog& catalog, const VariantName& name,
                                const Value& record) {
    require_known_format(record, toolchain_record_format, name.to_string());
    constexpr std::size_t most_devices = 64;
    require_at_most(most_devices, record, {"devices"});
    ReleaseVariant variant{.name = name, .archs = record.strings_or_empty("devices")};
    const bool is_torch = name.framework != Framework::tvm_ffi;
    std::map<std::string, std::string> roles = {
        {"gcc", "gcc"}, {"libstdcxx", "libstdcxx"}, {"framework", is_torch ? "torch" : "tvm-ffi"}};
    if (is_torch) {
        roles["python"] = "python";
    }
    if (name.toolkit) {
        roles["toolkit"] = name.backend;
    }
    if (record.at("tools").find("runtime") != nullptr) {
        roles["runtime"] = name.backend + "-runtime";
    }
    for (const auto& [role, kind] : roles) {
        const Value& entry = record.at("tools").at(role);
        const auto found = catalog.toolchains().find(entry.at("name").as_string());
        if (found == catalog.toolchains().end() || found->second.tool != kind ||
            digest_of_files(found->second) != entry.at("sha256").as_string()) {
            throw Error(Errc::failure,
                        fmt::format("`{}` was built with a `{}` that the catalog does not pin",
                                    name.to_string(), entry.at("name").as_string()))
                .with_hint(fmt::format("use khub {}, with the catalogs that the publisher used",
                                       record.at("khub").as_string()));
        }
        variant.tools[role] = &found->second;
    }
    return variant;
}

Strings differences_between(const BuildContents& published, const BuildContents& rebuilt) {
    Strings differences;
    if (published.metadata.id != rebuilt.metadata.id) {
        differences.push_back(fmt::format(
            "its id is `{}`, and the rebuild's is `{}`, so the sources or the flags differ",
            published.metadata.id.value_or(""), rebuilt.metadata.id.value_or("")));
    }
    for (const auto& [path, hash] : published.digest.files) {
        const auto other = rebuilt.digest.files.find(path);
        if (other == rebuilt.digest.files.end()) {
            differences.push_back(fmt::format("the rebuild has no `{}`", path));
        } else if (other->second != hash) {
            differences.push_back(fmt::format("`{}` differs", path));
        }
    }
    for (const auto& [path, hash] : rebuilt.digest.files) {
        if (!published.digest.files.contains(path)) {
            differences.push_back(fmt::format("only the rebuild has `{}`", path));
        }
    }
    BuildNeeds needs = published.metadata.needs;
    // Publishing measures these in the libraries, whose bytes were compared above.
    needs.floors = rebuilt.metadata.needs.floors;
    needs.without_machine_code = rebuilt.metadata.needs.without_machine_code;
    if (!rebuilt.metadata.needs.archs) {
        needs.archs.reset();
    }
    if (needs != rebuilt.metadata.needs) {
        differences.push_back(
            fmt::format("`{}` states other archs, requirements or dependencies", metadata_file));
    }
    return differences;
}

}  // namespace

std::vector<VerifiedVariant> verify_release(Services& services, const KernelSource& source,
                                            const ReleaseRequest& request,
                                            const std::string& spec) {
    check_build_inputs(services, source, request.build);
    const auto published = read_published(services, source.manifest, request, spec);
    const TempDir scratch(make_work_folder(source, "release"));
    std::vector<BuildOutcome> rebuilt;
    std::vector<VariantOrder> orders;
    for (const auto& [variant, contents] : published) {
        const VariantName name = VariantName::parse(variant).value();
        const Value* record = contents.toolchain();
        if (!name.is_compiled() && !source.manifest.framework.is_compiled()) {
            rebuilt.push_back(Package(source, variant, name.backend, "")
                                  .write_in(scratch.path(), services.python()));
        } else if (record == nullptr) {
            services.reporter().warning(fmt::format(
                "`{}` is not verified: it was not made by `khub build --release`", variant));
        } else if (!source.manifest.framework.is_compiled() || name.to_string() != variant) {
            throw Error(Errc::integrity,
                        fmt::format("these sources cannot give the build `{}`", variant));
        } else {
            orders.push_back({recorded_variant(services.catalog(), name, *record),
                              {scratch.path(), true, record->at("khub").as_string()}});
        }
    }
    if (!orders.empty()) {
        const ReleaseOutcome outcome = run_release(services, source, request.build, orders);
        outcome.require_success();
        rebuilt.insert(rebuilt.end(), outcome.builds.begin(), outcome.builds.end());
    }
    if (rebuilt.empty()) {
        throw Error(Errc::failure, fmt::format("no build of `{}` records its toolchain", spec));
    }
    std::vector<VerifiedVariant> results;
    results.reserve(rebuilt.size());
    for (const BuildOutcome& build : rebuilt) {
        results.push_back({build.variant, differences_between(published.at(build.variant),
                                                              BuildContents::of(build.folder))});
    }
    return results;
}

}  // namespace khub
