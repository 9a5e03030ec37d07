#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "author/gate/build_check.hpp"
#include "base/parallel.hpp"
#include "format/python_source.hpp"
#include "store/bundle_archive.hpp"

namespace khub {
namespace {

/// Returns the zip's `__init__.py`; nothing if it is missing or too large, or the zip is damaged.
std::optional<std::string> read_zipped_package_file(std::string_view zip) {
    auto files = read_zip_members(
        zip, [](std::string_view name) { return name == "__init__.py"; }, max_python_source_bytes);
    return files && !files->empty() ? std::optional(files->begin()->second) : std::nullopt;
}

using Severity = GateProblem::Severity;

constexpr std::size_t reads_at_once = 16;

/// The public API and operations that a build's users rely on.
struct Interface {
    std::string variant;
    PublicNames api;
    std::map<std::string, std::string> operations;
};

/// The oldest builds have their package one folder down.
std::optional<std::string> package_file(const Strings& files) {
    std::optional<std::string> found;
    for (const std::string& path : files) {
        if (path == "__init__.py") {
            return path;
        }
        if (path.ends_with("/__init__.py") && std::count(path.begin(), path.end(), '/') == 1) {
            found = found.value_or(path);
        }
    }
    return found;
}

/// A package that cannot be read is treated as if its `__all__` were computed.
PublicNames read_api(const Strings& files,
                     const std::function<std::string(const std::string&)>& read) {
    const auto path = package_file(files);
    const auto zip = std::ranges::find_if(files, [](const std::string& file) {
        return file.ends_with(".zip") && !contains(file, "/");
    });
    const std::optional<std::string> source = path != "__init__.py" && zip != files.end()
                                                  ? read_zipped_package_file(read(*zip))
                                                  : std::optional(path ? read(*path) : "");
    if (!source || source->size() > max_python_source_bytes) {
        return {Strings{}, true};
    }
    return read_public_names(*source);
}

std::vector<Interface> read_interfaces(const PublishedRelease& release) {
    std::vector<Interface> interfaces;
    for (const auto& [variant, files] : release.files) {
        interfaces.push_back({variant});
    }
    parallel_for(interfaces.size() * 2, reads_at_once, [&](std::size_t job) {
        Interface& interface = interfaces[job / 2];
        const Strings& files = release.files.at(interface.variant);
        const auto read = [&](const std::string& path) {
            return release.read(interface.variant, path);
        };
        if (job % 2 == 0) {
            interface.api = read_api(files, read);
        } else if (contains(files, metadata_file)) {
            const std::string text = read(std::string(metadata_file));
            try {
                interface.operations = operations_in(Metadata::parse(text, metadata_file));
            } catch (const Error&) {
                // Ignore unreadable metadata, so that the broken build can still be replaced.
                interface.operations.clear();
            }
        }
    });
    return interfaces;
}

/// Reports each problem once, with the builds that have it.
class Comparison {
public:
    Comparison(std::vector<Interface> published, const LocalBuilds& builds, int version)
        : published_(std::move(published)), version_(version) {
        for (const Interface& interface : published_) {
            if (interface.api.names && !interface.api.computed &&
                std::ranges::none_of(builds.builds, [&](const auto& build) {
                    return build.variant == interface.variant;
                })) {
                staying_.push_back(interface.variant);
            }
        }
    }

    void compare(const Interface& local) {
        const std::vector<const Interface*> baseline = baseline_of(local.variant);
        compare_api(local, baseline);
        for (const auto& [name, schema] : baseline.front()->operations) {
            const auto now = local.operations.find(name);
            if (now == local.operations.end()) {
                refuse(local, "operations",
                       fmt::format("the operation `{}` is no longer declared", name));
            } else if (normalize_schema(now->second) != normalize_schema(schema)) {
                refuse(local, "operations",
                       fmt::format("the signature `{}` changes to `{}`", schema, now->second));
            }
        }
    }

    void report_to(GateReport& report) {
        for (auto& [problem, variants] : found_) {
            problem.variant = variants.size() == 1 ? variants.front() : "";
            report.add(problem);
        }
    }

private:
    /// The published build that this variant replaces, else those of its backend, else all of them.
    [[nodiscard]] std::vector<const Interface*> baseline_of(const std::string& variant) const {
        const auto backend_of = [](const std::string& name) {
            return VariantName::parse(name).value_or(VariantName{}).backend;
        };
        std::vector<const Interface*> same_backend;
        std::vector<const Interface*> all;
        for (const Interface& interface : published_) {
            if (interface.variant == variant) {
                return {&interface};
            }
            if (backend_of(interface.variant) == backend_of(variant)) {
                same_backend.push_back(&interface);
            }
            all.push_back(&interface);
        }
        return same_backend.empty() ? all : same_backend;
    }

    static bool has_name(const Interface* interface, const std::string& name) {
        return interface->api.names &&
               std::binary_search(interface->api.names->begin(), interface->api.names->end(), name);
    }

    void compare_api(const Interface& local, const std::vector<const Interface*>& baseline) {
        Strings removed;
        for (const std::string& name : baseline.front()->api.names.value_or(Strings{})) {
            if (!has_name(&local, name) &&
                std::ranges::all_of(baseline,
                                    [&](const Interface* each) { return has_name(each, name); })) {
                removed.push_back(name);
            }
        }
        Strings added;
        for (const std::string& name : local.api.names.value_or(Strings{})) {
            if (std::ranges::none_of(
                    published_, [&](const Interface& each) { return has_name(&each, name); })) {
                added.push_back(name);
            }
        }
        if (local.api.computed) {
            note(local, {Severity::warning, "api", "",
                         "`__all__` cannot be read without running the package, so "
                         "the public API was not compared with the published one"});
        } else if (!removed.empty()) {
            refuse(local, "api", fmt::format("`__all__` loses {}", list_some(removed)));
        }
        if (!added.empty() && !staying_.empty()) {
            refuse(local, "api",
                   fmt::format("`__all__` gains {} while published builds without it stay ({})",
                               list_some(added), list_some(staying_)));
        }
    }

    void refuse(const Interface& local, std::string rule, const std::string& change) {
        note(local, {Severity::error, std::move(rule), "",
                     fmt::format("{}; that needs a new major version, so publish it as version {} "
                                 "and not {}",
                                 change, version_ + 1, version_)});
    }

    void note(const Interface& local, GateProblem problem) {
        for (auto& [known, variants] : found_) {
            if (known.message == problem.message) {
                variants.push_back(local.variant);
                return;
            }
        }
        found_.emplace_back(std::move(problem), Strings{local.variant});
    }

    std::vector<Interface> published_;
    int version_;
    /// The published variants that this upload leaves as they are, and whose API is known.
    Strings staying_;
    std::vector<std::pair<GateProblem, Strings>> found_;
};

/// A build without compiled code covers every machine, and a universal one every backend too.
bool covers(const VariantName& build, const VariantName& platform) {
    return (build.backend.empty() || build.backend == platform.backend) &&
           (!build.is_compiled() || (build.machine == platform.machine && build.os == platform.os));
}

std::string platform_of(const VariantName& name) {
    return fmt::format("{} on {}", name.backend.empty() ? "any backend" : name.backend,
                       name.is_compiled() ? name.machine + "-" + name.os : "any machine");
}

void compare_platforms(GateReport& report, const LocalBuilds& builds,
                       const PublishedRelease* current, const PublishedRelease& previous) {
    std::vector<VariantName> offered;
    for (const LocalBuild& build : builds.builds) {
        offered.push_back(build.name);
    }
    if (current != nullptr) {
        for (const auto& [variant, files] : current->files) {
            if (const auto name = VariantName::parse(variant)) {
                offered.push_back(*name);
            }
        }
    }
    std::map<std::string, Strings> dropped;
    for (const auto& [variant, files] : previous.files) {
        const auto name = VariantName::parse(variant);
        if (name && std::ranges::none_of(
                        offered, [&](const VariantName& build) { return covers(build, *name); })) {
            dropped[platform_of(*name)].push_back(variant);
        }
    }
    for (const auto& [platform, variants] : dropped) {
        report.add({Severity::warning, "platforms", "",
                    fmt::format("this release drops {}, which version {} has ({})", platform,
                                previous.version, list_some(variants))});
    }
}

}  // namespace

void compare_with_published(GateReport& report, const LocalBuilds& builds,
                            const KernelSource* source, int version,
                            const PublishedRelease* current, const PublishedRelease* previous) {
    // Version 0 promises no stable interface.
    if (version != 0 && current != nullptr && !current->files.empty()) {
        Comparison comparison(read_interfaces(*current), builds, version);
        for (const LocalBuild& build : builds.builds) {
            const auto read = [&](const std::string& path) {
                return read_file(build.folder / path);
            };
            comparison.compare(
                {build.variant, read_api(build.files, read), declared_operations(build, source)});
        }
        comparison.report_to(report);
    }
    if (previous != nullptr) {
        compare_platforms(report, builds, current, *previous);
    }
}

}  // namespace khub
