#include "author/build/release.hpp"

#include <algorithm>
#include <list>

#include "author/build/release_run.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

void require_pattern_matches(const ReleaseRequest& request, const Strings& names) {
    for (const std::string& pattern : request.variants) {
        if (std::ranges::none_of(names,
                                 [&](const auto& name) { return glob_match(pattern, name); })) {
            throw Error(Errc::no_matching_build,
                        fmt::format("no variant of this release matches `{}`", pattern))
                .with_note("it has " + join(names, ", "));
        }
    }
}

/// Without compiled code there is nothing to pin, and one variant for each backend.
std::vector<ReleaseVariant> python_variants(Services& services, const Manifest& manifest) {
    const Selection selection = requested_selection(services, manifest);
    std::vector<ReleaseVariant> variants;
    for (const std::string& backend : manifest.backends) {
        if (selection.empty() || selection.contains(backend)) {
            variants.push_back({.name = python_variant(manifest, backend)});
        }
    }
    return variants;
}

std::vector<ReleaseVariant> wanted_variants(Services& services, const KernelSource& source,
                                            const ReleaseRequest& request) {
    check_build_inputs(services, source, request.build);
    const Manifest& manifest = source.manifest;
    ReleaseList list = manifest.framework.is_compiled()
                           ? list_release(manifest, services.catalog().toolchains(),
                                          release_targets(services, manifest))
                           : ReleaseList{.variants = python_variants(services, manifest)};
    for (const std::string& sentence : request.variants.empty() ? list.left_out : Strings{}) {
        services.reporter().note(sentence);
    }
    Strings names;
    for (const ReleaseVariant& variant : list.variants) {
        names.push_back(variant.name.to_string());
    }
    require_pattern_matches(request, names);
    std::erase_if(list.variants, [&](const ReleaseVariant& variant) {
        return !is_wanted_variant(request, variant.name.to_string());
    });
    return std::move(list.variants);
}

/// The header libraries and tools that a set of variants is built with.
struct ReleaseSupplies {
    ReleaseSupplies(Services& services, const Manifest& manifest, const BuildRequest& request,
                    const std::vector<ReleaseVariant>& variants)
        : libraries(services, library_names(manifest, variants), request, true),
          tools(libraries.tools()) {
        for (const ReleaseVariant& variant : variants) {
            for (const auto& [role, tool] : variant.tools) {
                tools.push_back(tool);
            }
        }
    }

    static Strings library_names(const Manifest& manifest,
                                 const std::vector<ReleaseVariant>& variants) {
        Strings names;
        for (const ReleaseVariant& variant : variants) {
            require_compilable_tables(manifest, variant.name.backend);
            for (const std::string& name : libraries_of(manifest, variant.name)) {
                add_unique(names, name);
            }
        }
        return names;
    }

    HeaderLibraries libraries;
    PinnedTools tools;
};

void require_toolchain_host() {
    const HostPlatform host = this_platform();
    if (host.machine != toolchain_machine || host.os != "linux") {
        throw Error(Errc::failure,
                    fmt::format("the pinned compilers run on {} Linux, and this is {} {}",
                                toolchain_machine, host.machine, host.os))
            .with_hint("release on such a machine; it cross-compiles for aarch64");
    }
}

Error error_in(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const Error& error) {
        return error;
    } catch (const std::exception& other) {
        return {Errc::failure, other.what()};
    }
}

/// A toolkit that cannot compile for the requested devices is not a failure if another toolkit can.
std::list<ReleaseJob> plan_jobs(Services& services, const KernelSource& source,
                                const BuildRequest& request,
                                const std::vector<VariantOrder>& orders, HeaderLibraries& libraries,
                                ReleaseOutcome& outcome) {
    std::list<ReleaseJob> jobs;
    std::vector<FailedVariant> unfit;
    Strings backends;
    Strings caveats;
    for (const auto& [variant, options] : orders) {
        try {
            const ReleaseJob& job =
                jobs.emplace_back(services, source, request, variant, libraries, options);
            backends.push_back(variant.name.backend);
            add_unique(caveats, job.compilation().toolchain.irreproducible);
        } catch (const Error& error) {
            const bool is_unfit = error.code() == Errc::no_matching_build && !options.afresh;
            (is_unfit ? unfit : outcome.failures).push_back({variant.name.to_string(), error});
        }
    }
    for (const FailedVariant& each : unfit) {
        if (contains(backends, VariantName::parse(each.variant).value().backend)) {
            services.reporter().note(
                fmt::format("leaving out {}: {}", each.variant, each.error.message()));
        } else {
            outcome.failures.push_back(each);
        }
    }
    std::erase(caveats, "");
    for (const std::string& caveat : caveats) {
        services.reporter().note(caveat + ", so a build with such a file is not reproducible");
    }
    return jobs;
}

}  // namespace

std::vector<ReleaseTarget> release_targets(Services& services, const Manifest& manifest) {
    const auto short_version = [](const std::optional<Version>& version) {
        return version ? std::optional(version->major_minor()) : std::nullopt;
    };
    const std::string framework = replace_all(manifest.framework.table_name(), "-", "_");
    std::vector<ReleaseTarget> targets;
    for (const auto& [backend, devices] : requested_selection(services, manifest)) {
        if (devices.empty()) {
            targets.push_back({.backend = backend});
        }
        for (const Target& device : devices) {
            const TargetKind& kind = services.backends().require(backend).kind();
            targets.push_back({backend, device.host().string("machine"), device.host().string("os"),
                               short_version(device.version(framework)),
                               short_version(device.version(kind.toolkit_attribute)),
                               kind.is_host ? std::nullopt : device.string("arch")});
        }
    }
    return targets;
}

bool is_wanted_variant(const ReleaseRequest& request, const std::string& variant) {
    return request.variants.empty() ||
           std::ranges::any_of(request.variants,
                               [&](const auto& pattern) { return glob_match(pattern, variant); });
}

ReleaseOutcome run_release(Services& services, const KernelSource& source,
                           const BuildRequest& request, const std::vector<VariantOrder>& orders) {
    require_toolchain_host();
    python_files(source);  // Report its errors before any download.
    if (source.manifest.build_layout == "zip") {
        services.require_python();
    }
    std::vector<ReleaseVariant> variants;
    variants.reserve(orders.size());
    for (const VariantOrder& order : orders) {
        variants.push_back(order.variant);
    }
    ReleaseSupplies supplies(services, source.manifest, request, variants);
    const std::vector<File> holds = provide_tools(services, supplies.tools);

    ReleaseOutcome outcome;
    std::list<ReleaseJob> jobs =
        plan_jobs(services, source, request, orders, supplies.libraries, outcome);
    StepCounter counter(services.reporter());
    std::vector<JobGroup> groups;
    for (ReleaseJob& job : jobs) {
        groups.push_back(job.prepare(counter));
    }
    PoolLimits limits = PoolLimits::of_this_machine();
    if (request.jobs > 0) {
        limits.jobs = static_cast<std::size_t>(request.jobs);
    }
    const std::vector<std::exception_ptr> failures = run_job_groups(groups, limits);
    for (std::size_t index = 0; const ReleaseJob& job : jobs) {
        if (const std::exception_ptr& failure = failures[index++]) {
            outcome.failures.push_back({job.compilation().variant, error_in(failure)});
        } else {
            outcome.builds.push_back(job.outcome().value());
        }
    }
    return outcome;
}

void ReleaseOutcome::require_success() const {
    if (failures.empty()) {
        return;
    }
    Strings notes;
    Strings seen;
    for (const auto& [variant, error] : failures) {
        notes.push_back(fmt::format("{}: {}", variant, error.message()));
        // One mistake in a source fails many variants in the same way, so show its details once.
        if (!contains(seen, error.message()) || error.code() == Errc::publish_check) {
            seen.push_back(error.message());
            for (const std::string& note : error.notes()) {
                notes.push_back("  " + note);
            }
        }
    }
    throw Error(failures.front().error.code(),
                fmt::format("{} of {} failed", failures.size(),
                            count_of(failures.size() + builds.size(), "variant")))
        .with_notes(notes)
        .with_hint("correct the first error above, and run this again; what was built is kept");
}

ReleasePreview preview_release(Services& services, const KernelSource& source,
                               const ReleaseRequest& request) {
    const std::vector<ReleaseVariant> variants = wanted_variants(services, source, request);
    const ReleaseSupplies supplies(services, source.manifest, request.build, variants);
    ReleasePreview preview{.download_bytes = download_size(supplies.tools)};
    for (const ReleaseVariant& variant : variants) {
        Strings tools = libraries_of(source.manifest, variant.name);
        for (const auto& [role, tool] : variant.tools) {
            tools.push_back(tool->name);
        }
        std::ranges::sort(tools);
        preview.builds.push_back(
            Value::object({{"variant", variant.name.to_string()}, {"tools", tools}}));
    }
    return preview;
}

ReleaseOutcome build_release(Services& services, const KernelSource& source,
                             const ReleaseRequest& request) {
    ReleaseOutcome outcome;
    std::vector<VariantOrder> orders;
    for (const ReleaseVariant& variant : wanted_variants(services, source, request)) {
        if (variant.name.is_compiled()) {
            orders.push_back(
                {variant,
                 {.parent = source.folder / "build", .builder = std::string(khub_version())}});
        } else {
            outcome.builds.push_back(
                Package(source, variant.name.to_string(), variant.name.backend, "")
                    .write(services.python()));
        }
    }
    return orders.empty() ? outcome : run_release(services, source, request.build, orders);
}

}  // namespace khub
