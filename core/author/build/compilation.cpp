#include "author/build/compilation.hpp"

#include <algorithm>

#include "base/process.hpp"

namespace khub {
namespace {

/// The backend's kernel tables, followed by the framework's table converted to a kernel table.
std::vector<KernelTable> tables_of(const Manifest& manifest, const std::string& backend) {
    require_compilable_tables(manifest, backend);
    std::vector<KernelTable> tables;
    for (const KernelTable& table : manifest.kernels) {
        if (table.backend == backend) {
            tables.push_back(table);
        }
    }
    KernelTable& binding = tables.emplace_back();
    binding.name = manifest.framework.table_name();
    binding.src = manifest.framework.src;
    binding.include = manifest.framework.include;
    binding.cxx_flags = manifest.framework.cxx_flags;
    return tables;
}

class CompilationPlanner {
public:
    CompilationPlanner(const CompilationContext& context, const std::string& backend,
                       const std::vector<Target>& devices)
        : context_(context),
          manifest_(context.source.manifest),
          devices_(devices),
          kind_(context.backends.require(backend).kind()),
          tables_(tables_of(manifest_, backend)) {
        plan_.backend = backend;
    }

    Compilation plan() {
        plan_.framework =
            FrameworkSetup::find(manifest_.framework, plan_.backend, *context_.python);
        const Target host = context_.backends.probe_host();
        check_devices(host);
        plan_.toolchain = Toolchain::ask(context_.backends, plan_.backend, toolchain_request());
        check_toolkit();

        VariantName name = plan_.framework.variant;
        name.backend = plan_.backend;
        name.toolkit = plan_.toolchain.toolkit;
        name.machine = host.string("machine").value_or("");
        name.os = host.string("os").value_or("");
        plan_.variant = name.to_string();

        add_tables();
        plan_.ninja = find_ninja();
        return std::move(plan_);
    }

    Compilation plan_pinned(const PinnedCompilers& pinned) {
        plan_.framework = pinned.framework;
        plan_.variant = pinned.variant.to_string();
        plan_.toolchain = Toolchain::ask(context_.backends, plan_.backend,
                                         toolchain_request().set("pinned", pinned.programs));
        if (plan_.toolchain.toolkit != pinned.variant.toolkit) {
            throw Error(Errc::failure,
                        fmt::format("the pinned compiler for `{}` is of version {}", plan_.variant,
                                    plan_.toolchain.toolkit.value_or(Version()).to_string()));
        }
        add_tables();
        return std::move(plan_);
    }

private:
    /// Throws unless each target's CPU, OS and framework version match this machine and
    /// environment.
    void check_devices(const Target& host) const {
        const FrameworkSetup& framework = plan_.framework;
        for (const Target& device : devices_) {
            for (const char* key : {"machine", "os"}) {
                const auto wanted = device.host().string(key);
                if (wanted && wanted != host.string(key)) {
                    throw Error(
                        Errc::usage,
                        fmt::format("cannot build for {} on {}: khub does not cross-compile",
                                    *wanted, host.string(key).value_or("this machine")));
                }
            }
            const auto version = device.version(replace_all(framework.name, "-", "_"));
            if (version && version->major_minor() != framework.installed.version) {
                throw Error(Errc::usage,
                            fmt::format("the target names {} {}, but the environment has {}",
                                        framework.name, version->to_string(),
                                        framework.installed.full_version))
                    .with_hint("choose another environment with `--python`");
            }
        }
    }

    [[nodiscard]] std::optional<Version> wanted_toolkit() const {
        for (const Target& device : devices_) {
            if (const auto version = device.version(kind_.toolkit_attribute)) {
                return version->major_minor();
            }
        }
        return plan_.framework.toolkit;
    }

    [[nodiscard]] Value toolchain_request() const {
        Value kernels = Value::array();
        for (const KernelTable& table : tables_) {
            kernels.push_back(
                Value::object({{"archs", table.archs}, {"flags", table.device_flags}}));
        }
        Value targets = Value::array();
        for (const Target& device : devices_) {
            targets.push_back(device.to_json());
        }
        Value python;
        if (const PythonEnvironment* found = context_.python) {
            const std::vector<fs::path>& sites = found->site_folders();
            python = Value::object({{"interpreter", found->interpreter().string()},
                                    {"prefix", found->prefix().string()},
                                    {"site_folders", Strings(sites.begin(), sites.end())}});
        }
        const FrameworkSetup& framework = plan_.framework;
        const auto toolkit = wanted_toolkit();
        return Value::object(
            {{"framework", Value::object({{"name", framework.name},
                                          {"folder", framework.installed.folder.string()},
                                          {"headers", framework.headers.string()}})},
             {"python", python},
             {"toolkit", toolkit ? Value(toolkit->to_string()) : Value()},
             {"cxx_standard", framework.cxx_standard},
             {"targets", targets},
             {"kernels", kernels}});
    }

    void check_toolkit() const {
        const auto& found = plan_.toolchain.toolkit;
        if (!found) {
            return;
        }
        const std::string have = fmt::format("{} {}", plan_.backend, found->to_string());
        const VersionBounds bounds = manifest_.backend_table(plan_.backend).toolkit;
        if (!bounds.allows(*found)) {
            throw Error(Errc::failure,
                        fmt::format("this kernel needs {} {}, and the compiler is {}",
                                    plan_.backend, bounds.to_string(), have));
        }
        const auto wanted = wanted_toolkit();
        if (!wanted || *wanted == *found) {
            return;
        }
        const std::string mismatch = fmt::format(
            "the compiler is {}, but {} {}", have,
            wanted == plan_.framework.toolkit ? "Torch was built with" : "the target has",
            wanted->to_string());
        if (wanted->major() != found->major()) {
            throw Error(Errc::failure, mismatch)
                .with_hint(fmt::format("install toolkit {}, and put its compiler first in PATH",
                                       wanted->to_string()));
        }
        if (*found > *wanted || kind_.toolkit_rule == ToolkitRule::equal) {
            context_.reporter.warning(mismatch + ", so this build will not be chosen there");
        }
    }

    void add_tables() {
        bool fits = false;
        Strings offered;
        for (std::size_t index = 0; index < tables_.size(); ++index) {
            const KernelTable& table = tables_[index];
            if (table.toolkit_minver && plan_.toolchain.toolkit < table.toolkit_minver) {
                context_.reporter.note(fmt::format("leaving out `{}`, which needs {} {}",
                                                   table.name, plan_.backend,
                                                   table.toolkit_minver->to_string()));
                continue;
            }
            const TableCode& code = plan_.toolchain.kernels[index];
            if (add_units(table, code)) {
                fits = fits || code.fits;
                append(offered, table.archs.value_or(code.archs));
            }
            for (const std::string& name : table.depends) {
                if (name != "torch") {
                    add_unique(plan_.libraries, name);
                }
            }
        }
        if (plan_.units.empty()) {
            throw Error(Errc::invalid_input,
                        fmt::format("the manifest has no sources for {}", plan_.backend));
        }
        if (!offered.empty() && !fits) {
            throw Error(Errc::no_matching_build,
                        fmt::format("this kernel has no code for {}",
                                    devices_.empty() ? "this toolkit" : devices_[0].to_string()))
                .with_note("its tables are for " + join(offered, ", "));
        }
    }

    [[nodiscard]] Strings usable(const Strings& flags) const {
        const FrameworkSetup& framework = plan_.framework;
        return framework.demands_standard ? with_standard_at_least(flags, framework.cxx_standard)
                                          : flags;
    }

    /// Returns whether the table has device code.
    bool add_units(const KernelTable& table, const TableCode& code) {
        bool has_device_code = false;
        for (const std::string& listed : table.src) {
            const std::string path = normal_path(listed);
            const Language* language = plan_.toolchain.language_of(path);
            if (language == nullptr) {
                continue;
            }
            // A file that several tables list is compiled once, with the flags of all.
            auto unit = std::ranges::find(plan_.units, path, &CompileUnit::path);
            if (unit == plan_.units.end()) {
                unit = plan_.units.insert(unit, {path, *language, {}, {}});
            }
            for (const std::string& folder : table.include) {
                add_unique(unit->includes, normal_path(folder));
            }
            if (language->flags == Language::Flags::cxx) {
                append(unit->flags, usable(table.cxx_flags));
            } else if (language->flags == Language::Flags::device) {
                append(unit->flags, usable(code.flags));
                has_device_code = true;
            }
        }
        if (has_device_code) {
            add_archs(table, code);
        }
        return has_device_code;
    }

    void add_archs(const KernelTable& table, const TableCode& code) {
        if (code.archs.empty() && table.archs) {
            throw Error(Errc::failure,
                        fmt::format("this compiler knows none of the archs of `{}`", table.name))
                .with_note("they are " + join(*table.archs, ", "));
        }
        for (const std::string& arch : code.archs) {
            add_unique(plan_.archs, arch);
        }
    }

    [[nodiscard]] fs::path find_ninja() const {
        for (const std::string& name :
             {std::string("ninja"), (context_.python->prefix() / "bin/ninja").string()}) {
            if (const auto program = find_program(name)) {
                return fs::absolute(*program);
            }
        }
        throw Error(Errc::failure, "building needs `ninja`, which is not in PATH")
            .with_hint("install Debian's `ninja-build`, or the Python package `ninja`");
    }

    const CompilationContext& context_;
    const Manifest& manifest_;
    const std::vector<Target>& devices_;
    const TargetKind& kind_;
    std::vector<KernelTable> tables_;
    Compilation plan_;
};

}  // namespace

void require_compilable_tables(const Manifest& manifest, const std::string& backend) {
    for (const KernelTable& table : manifest.kernels) {
        if (table.backend == backend && !table.language.empty()) {
            throw Error(Errc::failure,
                        fmt::format("the kernel `{}` is in `{}`, which khub cannot compile",
                                    table.name, table.language))
                .with_hint("build it with kernel-builder; `khub publish` takes its output");
        }
    }
}

Compilation plan_compilation(const CompilationContext& context, const std::string& backend,
                             const std::vector<Target>& devices, const PinnedCompilers* pinned) {
    CompilationPlanner planner(context, backend, devices);
    return pinned != nullptr ? planner.plan_pinned(*pinned) : planner.plan();
}

Strings with_standard_at_least(Strings flags, int standard) {
    for (std::size_t index = 0; index < flags.size(); ++index) {
        std::string& flag = flags[index];
        // nvcc also accepts the value as the next argument, and inside lists for the host compiler.
        const bool is_value =
            index > 0 && (flags[index - 1] == "-std" || flags[index - 1] == "--std");
        if (!is_value && (!contains(flag, "-std=") || flag.starts_with("-D"))) {
            continue;
        }
        for (const auto& [old, year] : {std::pair("11", 11), {"14", 14}, {"17", 17}, {"1z", 17}}) {
            if (year < standard) {
                flag = replace_all(flag, fmt::format("++{}", old), fmt::format("++{}", standard));
            }
        }
    }
    return flags;
}

}  // namespace khub
