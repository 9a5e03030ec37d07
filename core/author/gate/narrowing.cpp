#include <fmt/format.h>

#include <algorithm>

#include "author/build/kernel_source.hpp"
#include "author/gate/build_check.hpp"
#include "backend/backends.hpp"
#include "base/parallel.hpp"
#include "catalog/catalog.hpp"

namespace khub {
namespace {

constexpr std::size_t metadata_reads_at_once = 16;

/// A published build whose users would get one of the local builds instead.
struct Predecessor {
    const LocalBuild* local = nullptr;
    const PublishedRelease* release = nullptr;
    std::string variant;
    /// Whether the local build overwrites the published build.
    bool is_replaced = false;
    std::optional<Metadata> metadata;
};

/// The published build of the same name, or else a build that differs only in its framework.
std::optional<std::string> find_counterpart(const LocalBuild& build,
                                            const PublishedRelease& release) {
    if (release.files.contains(build.variant)) {
        return build.variant;
    }
    std::optional<std::string> found;
    for (const auto& [variant, files] : release.files) {
        const auto name = VariantName::parse(variant);
        if (name && name->backend == build.name.backend && name->toolkit == build.name.toolkit &&
            name->machine == build.name.machine && name->os == build.name.os) {
            found = variant;
        }
    }
    return found;
}

void read_metadata(Predecessor& predecessor) {
    if (!contains(predecessor.release->files.at(predecessor.variant), metadata_file)) {
        return;
    }
    const std::string text =
        predecessor.release->read(predecessor.variant, std::string(metadata_file));
    try {
        predecessor.metadata = Metadata::parse(text, metadata_file);
    } catch (const Error&) {
        // Ignore unreadable metadata, so that the broken build can still be replaced.
        predecessor.metadata.reset();
    }
}

/// The catalog's devices of this backend, and those that `archs` name directly.
std::vector<Target> known_devices(Services& services, const Backend& backend,
                                  const VariantName& name, const Strings& archs) {
    const TargetParser parser = services.target_parser();
    std::vector<Target> devices;
    const auto add = [&](const Value& description) {
        try {
            for (Target& device : parser.read(description)) {
                if (device.kind() == backend.name() && device.find("arch") != nullptr &&
                    (!name.is_compiled() ||
                     device.host().string("machine").value_or(name.machine) == name.machine)) {
                    devices.push_back(std::move(device));
                }
            }
        } catch (const Error& error) {
            // Skip an arch that is not a device's: some backends spell builds' archs differently.
            error.rethrow_unless(Errc::invalid_input);
        }
    };
    for (const auto& [tag, description] : services.catalog().tags()) {
        if (description.is_object() && description.optional_string("kind") == backend.name()) {
            add(tag);
        }
    }
    for (const std::string& arch : archs) {
        add(Value::object({{"kind", backend.name()}, {"arch", arch}}));
    }
    return devices;
}

struct LostDevices {
    Strings archs;
    /// One device for each architecture.
    Strings examples;
};

/// The `old` archs that support a device that no arch in `now` supports.
LostDevices find_lost_devices(Services& services, const Backend& backend, const LocalBuild& build,
                              const Strings& old, const Strings& now) {
    const std::vector<Target> devices = known_devices(services, backend, build.name, old);
    const auto runs = [&](const Strings& archs, const Target& device) {
        return backend.judge(build.variant, {.archs = archs}, device).judgement.verdict() !=
               Verdict::no;
    };
    const auto has_ptx = [](const std::string& arch) { return arch.ends_with("+PTX"); };
    LostDevices lost;
    Strings shown;
    for (const std::string& arch : old) {
        if (contains(now, arch) || contains(now, arch + "+PTX")) {
            continue;
        }
        bool is_known = false;
        // PTX also supports future devices, which the catalog cannot list.
        bool is_lost = has_ptx(arch) && std::ranges::none_of(now, has_ptx);
        for (const Target& device : devices) {
            if (!runs({arch}, device)) {
                continue;
            }
            is_known = true;
            if (!runs(now, device)) {
                is_lost = true;
                if (const std::string its = device.string("arch").value_or("");
                    !contains(shown, its)) {
                    shown.push_back(its);
                    lost.examples.push_back(device.to_string());
                }
            }
        }
        if (is_lost || !is_known) {
            lost.archs.push_back(arch);
        }
    }
    return lost;
}

class NarrowingCheck {
public:
    NarrowingCheck(GateReport& report, const KernelSource* source, Services& services)
        : report_(report), source_(source), services_(services) {}

    void compare(const Predecessor& before) {
        const LocalBuild& build = *before.local;
        const MeasuredBuild& measured = report_.measured.at(build.variant);
        const std::optional<Strings> now = archs_of(build, measured);
        const std::optional<Strings> old =
            before.metadata ? before.metadata->needs.archs : std::nullopt;
        const Backend* backend = now && !build.name.backend.empty()
                                     ? services_.backends().find(build.name.backend)
                                     : nullptr;
        if (backend != nullptr && old) {
            compare_archs(before, find_lost_devices(services_, *backend, build, *old, *now), *now);
        } else if (now && !old && before.is_replaced) {
            add(build, false,
                fmt::format("it has code only for {}, and replaces a build that does not say "
                            "which devices it serves",
                            join(*now, ", ")));
        }
        if (before.is_replaced && before.metadata) {
            compare_floors(build, before.metadata->needs.floors, measured.floors);
        }
    }

private:
    /// The archs that the build's metadata will have on the hub.
    [[nodiscard]] std::optional<Strings> archs_of(const LocalBuild& build,
                                                  const MeasuredBuild& measured) const {
        std::optional<Strings> archs = build.metadata ? build.metadata->needs.archs : std::nullopt;
        if (!archs && source_ != nullptr) {
            archs = metadata_from_manifest(source_->manifest, source_->package, build.name.backend)
                        .needs.archs;
        }
        return archs ? archs : measured.archs;
    }

    void compare_archs(const Predecessor& before, const LostDevices& lost, const Strings& now) {
        if (lost.archs.empty()) {
            return;
        }
        const std::string other =
            before.is_replaced
                ? "the build that it replaces"
                : fmt::format("the published {}{}", before.variant,
                              before.release->version > 0
                                  ? fmt::format(" of version {}", before.release->version)
                                  : "");
        add(*before.local, before.is_replaced,
            fmt::format("it has code for {}, and lacks the {} of {}{}", join(now, ", "),
                        join(lost.archs, ", "), other,
                        lost.examples.empty()
                            ? ""
                            : ", so it does not run on " + join(lost.examples, ", ")));
    }

    /// Floors within manylinux_2_28 are ignored: any edit can move them, and they exclude no
    /// supported system.
    void compare_floors(const LocalBuild& build, const Floors& old, const Floors& now) {
        static const Floors portable{
            {"glibc", Version{2, 28}}, {"glibcxx", Version{3, 4, 24}}, {"macos", Version()}};
        for (const auto& [name, limit] : portable) {
            if (old.contains(name) && now.contains(name) &&
                now.at(name) > std::max(limit, old.at(name))) {
                add(build, false,
                    fmt::format("it needs {} {}, and the build that it replaces only {}", name,
                                now.at(name).to_string(), old.at(name).to_string()));
            }
        }
    }

    void add(const LocalBuild& build, bool is_error, const std::string& text) {
        using Severity = GateProblem::Severity;
        report_.add({is_error ? Severity::error : Severity::warning, "narrowing", build.variant,
                     text + "; if that is meant, pass `--allow-narrowing`"});
    }

    GateReport& report_;
    const KernelSource* source_;
    Services& services_;
};

}  // namespace

void check_narrowing(GateReport& report, const LocalBuilds& builds, const KernelSource* source,
                     Services& services, const PublishedRelease* current,
                     const PublishedRelease* previous) {
    std::vector<Predecessor> predecessors;
    for (const LocalBuild& build : builds.builds) {
        for (const PublishedRelease* release : {current, previous}) {
            if (auto variant = release ? find_counterpart(build, *release) : std::nullopt) {
                const bool is_replaced = release == current && variant == build.variant;
                predecessors.push_back({&build, release, std::move(*variant), is_replaced, {}});
                break;
            }
        }
    }
    parallel_for(predecessors.size(), metadata_reads_at_once,
                 [&](std::size_t index) { read_metadata(predecessors[index]); });
    NarrowingCheck check(report, source, services);
    for (const Predecessor& predecessor : predecessors) {
        check.compare(predecessor);
    }
}

}  // namespace khub
