#include "author/gate/gate.hpp"

#include <algorithm>
#include <set>

#include "author/build/kernel_source.hpp"
#include "author/build/source_record.hpp"
#include "author/gate/build_check.hpp"
#include "backend/backends.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

using Severity = GateProblem::Severity;

std::string relative_message(const Error& error, const LocalBuild& build) {
    return replace_all(error.message(), (build.folder / "").string(), "");
}

void read_libraries(BuildCheck& check, const Backend* backend) {
    const auto backends = backend ? std::vector{backend} : std::vector<const Backend*>{};
    for (const std::string& name : check.code.libraries()) {
        const bool imported = check.code.reach_of(name) == Reach::always;
        try {
            auto inspected = inspect_library(check.build.folder / name, name, backends);
            if (inspected && inspected->library.is_shared_library) {
                check.inspection.libraries.push_back(std::move(*inspected));
                continue;
            }
            const bool is_pointer = is_lfs_pointer(MappedFile(check.build.folder / name).bytes());
            check.problem(imported || is_pointer, "binary",
                          fmt::format("`{}` {}", name,
                                      is_pointer ? lfs_pointer_fault : "is not a shared library"));
        } catch (const Error& error) {
            check.error("binary", relative_message(error, check.build));
        }
        check.has_unread_library = true;
    }
    if (check.code.libraries().empty() && check.build.name.is_compiled()) {
        check.warning("binary", "it is named as a compiled build, but has no library");
    }
}

/// The rule `machine` reports a wrong CPU, so callers drop the plugins' reports of it.
bool is_for_another_machine(const BuildCheck& check) {
    return std::ranges::any_of(check.inspection.libraries, [&](const InspectedLibrary& inspected) {
        return !contains(inspected.library.machines, check.build.name.machine);
    });
}

/// Reports the plugin's findings on the toolkit, and returns the vendor libraries that the plugin
/// expects the build to need.
Strings check_toolkit(BuildCheck& check, const Backend& backend) {
    try {
        // Without declared archs the plugin judges only the name; the archs have their own rule.
        const InstallPlan plan =
            backend.install(check.build.variant, {}, check.build.folder, Target(backend.kind()));
        for (const Reason& reason : plan.judgement.reasons) {
            if (reason.topic == "label" && !is_for_another_machine(check)) {
                check.problem(reason.verdict == Verdict::no, "toolkit", reason.text);
            }
        }
        Strings libraries = plan.needs_first;
        libraries.insert(libraries.end(), plan.driver_libraries.begin(),
                         plan.driver_libraries.end());
        return libraries;
    } catch (const Error& error) {
        if (!check.has_unread_library) {
            check.error("binary", relative_message(error, check.build));
        }
        return {};
    }
}

/// Such files come from publishing a working folder in place of a build.
void check_private_files(const BuildCheck& check) {
    static const Strings private_names{".env",   ".envrc",  ".git", ".git-credentials",
                                       ".netrc", ".pypirc", ".ssh", ".aws"};
    Strings found;
    for (const std::string& path : check.build.files) {
        std::string prefix;
        for (const std::string& part : split(path, '/')) {
            prefix += (prefix.empty() ? "" : "/") + part;
            if (contains(private_names, part) || part.starts_with(".env.")) {
                add_unique(found, prefix);
                break;
            }
        }
    }
    if (!found.empty()) {
        check.error("private", fmt::format("it holds {}, which may have secrets and belongs in no "
                                           "build",
                                           list_some(found)));
    }
}

void check_build(BuildCheck& check, Services& services) {
    const Backends& backends = services.backends();
    const std::string& backend_name = check.build.name.backend;
    const bool has_libraries = !check.code.libraries().empty();
    const Backend* backend =
        has_libraries && !backend_name.empty() ? backends.find(backend_name) : nullptr;
    check_declarations(check);
    check_private_files(check);
    check_python_code(check, services.python(), services.catalog());
    read_libraries(check, backend);
    Strings vendor_libraries;
    if (!check.inspection.libraries.empty() && check.build.name.is_compiled()) {
        if (backend != nullptr) {
            vendor_libraries = check_toolkit(check, *backend);
        } else {
            check.warning("backend", fmt::format("its device code was not checked, since there is "
                                                 "no plugin for `{}`",
                                                 backend_name));
        }
    }
    check_abi(check, vendor_libraries);
    check_linking(check, backend, services.python(), vendor_libraries);
    check_cpu_flags(check);
    if (backend != nullptr) {
        check_device_code(check);
    }
    check_operations(check);

    const Strings archs = check.inspection.archs();
    check.report.measured[check.build.variant] = {
        check.inspection.floors(), archs.empty() ? std::nullopt : std::optional(archs),
        archs_without_machine_code(check.inspection)};
}

void check_one_version(GateReport& report, const LocalBuilds& builds) {
    std::set<int> versions;
    for (const LocalBuild& build : builds.builds) {
        if (build.metadata && build.metadata->version) {
            versions.insert(*build.metadata->version);
        }
    }
    if (versions.size() > 1) {
        report.add(
            {Severity::error, "version", "",
             fmt::format("the builds have different versions: {}", fmt::join(versions, ", "))});
    }
}

}  // namespace

std::string GateProblem::to_string() const {
    return variant.empty() ? message : fmt::format("{}: {}", variant, message);
}

Value GateProblem::to_value() const {
    return Value::object({{"severity", severity == Severity::error ? "error" : "warning"},
                          {"rule", rule},
                          {"variant", variant.empty() ? Value() : Value(variant)},
                          {"message", message}});
}

void GateReport::add(GateProblem problem) {
    if (strict) {
        problem.severity = Severity::error;
    }
    problems.push_back(std::move(problem));
}

void GateReport::enforce(Reporter& reporter) const {
    Strings errors;
    for (const GateProblem& problem : problems) {
        if (problem.severity == Severity::error) {
            errors.push_back(problem.to_string());
        } else {
            reporter.warning(problem.to_string());
        }
    }
    if (!errors.empty()) {
        throw Error(
            Errc::publish_check,
            fmt::format("the builds cannot be published: {}{}", count_of(errors.size(), "problem"),
                        strict ? ", with warnings counted by `--strict`" : ""))
            .with_notes(errors);
    }
}

void BuildCheck::problem(bool is_error, std::string rule, std::string message) const {
    report.add({is_error ? Severity::error : Severity::warning, std::move(rule), build.variant,
                std::move(message)});
}

void BuildCheck::error(std::string rule, std::string message) const {
    problem(true, std::move(rule), std::move(message));
}

void BuildCheck::warning(std::string rule, std::string message) const {
    problem(false, std::move(rule), std::move(message));
}

std::string list_some(const Strings& names) {
    const std::size_t count = std::min(names.size(), max_names_listed);
    return fmt::format(
        "`{}`{}", fmt::join(names.data(), names.data() + count, "`, `"),
        names.size() > count ? fmt::format(" and {} more", names.size() - count) : "");
}

GateReport check_builds(const LocalBuilds& builds, const KernelSource* source, Services& services,
                        bool strict) {
    GateReport report;
    report.strict = strict;
    for (const std::string& variant :
         source != nullptr ? outdated_variants(builds, *source) : Strings()) {
        report.add({Severity::warning, "sources", variant, std::string(outdated_build_warning)});
    }
    for (const LocalBuild& build : builds.builds) {
        BuildCheck check{build, source, report,
                         BuildCode(build.folder, source != nullptr ? source->manifest.name : "")};
        check_build(check, services);
    }
    // If the manifest has a version, each build that differs from it was already reported.
    if (source == nullptr || !source->manifest.version) {
        check_one_version(report, builds);
    }
    return report;
}

void require_loadable(const fs::path& folder, const KernelSource& source, Services& services) {
    const LocalBuilds builds = find_local_builds(folder);
    Strings errors;
    for (const GateProblem& problem : check_builds(builds, &source, services, false).problems) {
        if (problem.rule == "links") {
            problem.severity == Severity::error ? errors.push_back(problem.message)
                                                : services.reporter().warning(problem.to_string());
        }
    }
    if (!errors.empty()) {
        throw Error(Errc::link_check, fmt::format("`{}` was built, but cannot be loaded",
                                                  folder.lexically_normal().string()))
            .with_notes(errors)
            .with_hint(fmt::format("a source file may be missing from `src` in {}", manifest_file));
    }
}

}  // namespace khub
