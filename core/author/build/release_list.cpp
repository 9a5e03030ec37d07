#include "author/build/release_list.hpp"

#include <algorithm>

#include "author/build/compilation.hpp"

namespace khub {
namespace {

/// Flags that only the compiler for one CPU architecture accepts.
struct MachineFlags {
    std::string_view machine;
    Strings patterns;
};

const std::vector<MachineFlags>& machine_flags() {
    static const std::vector<MachineFlags> flags = {
        {"x86_64",
         {"-mavx*", "-msse*", "-mssse3", "-mamx*", "-mf16c", "-mfma", "-mbmi*", "-mpopcnt",
          "-march=x86-64*", "-march=*well", "-march=*lake*", "-march=*rapids", "-march=znver*"}},
        {"aarch64", {"-march=armv*", "-mcpu=neoverse*", "-mcpu=cortex*", "-msve*"}}};
    return flags;
}

bool is_compiled_for(const KernelTable& table, const VariantName& variant) {
    return table.backend == variant.backend &&
           !(table.toolkit_minver && variant.toolkit < table.toolkit_minver);
}

class ReleaseLister {
public:
    ReleaseLister(const Manifest& manifest, const ByName<PinnedTool>& tools,
                  const std::vector<ReleaseTarget>& targets)
        : manifest_(manifest), targets_(targets), is_served_(targets.size()) {
        for (const auto& [name, tool] : tools) {
            newest_first_.push_back(&tool);
        }
        std::ranges::stable_sort(newest_first_, std::greater(), &PinnedTool::version);
    }

    ReleaseList list() {
        for (const std::string& backend : manifest_.backends) {
            if (targets_.empty() ||
                std::ranges::count(targets_, backend, &ReleaseTarget::backend) > 0) {
                add_backend(backend);
            }
        }
        std::ranges::sort(list_.variants, {},
                          [](const ReleaseVariant& each) { return each.name.to_string(); });
        for (std::size_t index = 0; index < targets_.size(); ++index) {
            if (!is_served_[index]) {
                throw no_variant(" for " + targets_[index].to_string());
            }
        }
        if (list_.variants.empty()) {
            throw no_variant("");
        }
        return std::move(list_);
    }

private:
    [[nodiscard]] Error no_variant(const std::string& for_what) const {
        return Error(Errc::no_matching_build,
                     fmt::format("a release of `{}` has no variant{}", manifest_.name, for_what))
            .with_notes(list_.left_out)
            .with_hint("`khub catalog list toolchains` shows the versions that can be built for");
    }

    void leave_out(const std::string& what, const std::string& why) {
        add_unique(list_.left_out, fmt::format("leaving out {}: {}", what, why));
    }

    void add_backend(const std::string& backend) {
        bool has_toolchain = false;
        for (const PinnedTool* framework : newest_first_) {
            if (framework->tool != manifest_.framework.table_name()) {
                continue;
            }
            if (backend == host_kind) {
                has_toolchain = true;
                consider(*framework, backend, std::nullopt);
            } else if (framework->toolkits.contains(backend)) {
                has_toolchain = true;
                for (const Version& toolkit : framework->toolkits.at(backend)) {
                    consider(*framework, backend, toolkit);
                }
            }
        }
        if (!has_toolchain) {
            leave_out(backend, "the catalog pins no toolchain for it");
        }
    }

    void consider(const PinnedTool& framework, const std::string& backend,
                  const std::optional<Version>& toolkit) {
        ReleaseVariant variant{.name = framework_variant(manifest_.framework, backend,
                                                         framework.version.major_minor())};
        variant.name.backend = backend;
        variant.name.toolkit = toolkit;
        variant.name.machine = framework.machine;
        variant.name.os = "linux";
        variant.tools["framework"] = &framework;

        std::vector<std::size_t> askers;
        for (std::size_t index = 0; index < targets_.size(); ++index) {
            const ReleaseTarget& target = targets_[index];
            if (target.asks_for(variant.name) &&
                (framework.current || target.framework == framework.version.major_minor())) {
                askers.push_back(index);
            }
        }
        // The newest framework comes first, so a stable-ABI variant is made with its headers.
        if ((targets_.empty() ? !framework.current : askers.empty()) ||
            std::ranges::count(list_.variants, variant.name, &ReleaseVariant::name) > 0 ||
            !allows_versions(variant.name, framework) || !allows_machine(variant.name) ||
            !find_tools(variant)) {
            return;
        }
        bool wants_all_archs = false;
        for (const std::size_t index : askers) {
            is_served_[index] = true;
            wants_all_archs = wants_all_archs || !targets_[index].arch;
            add_unique(variant.archs, targets_[index].arch.value_or(""));
        }
        std::ranges::sort(variant.archs);
        if (wants_all_archs) {
            variant.archs.clear();
        }
        list_.variants.push_back(std::move(variant));
    }

    bool allows_versions(const VariantName& name, const PinnedTool& framework) {
        const Version version = framework.version.major_minor();
        if (const VersionBounds bounds = framework_bounds(manifest_.framework, name.backend);
            !bounds.allows(version)) {
            leave_out(fmt::format("{} {}", framework.tool, version.to_string()),
                      "the manifest needs " + bounds.to_string());
            return false;
        }
        if (!name.toolkit) {
            return true;
        }
        const std::string toolkit = fmt::format("{} {}", name.backend, name.toolkit->to_string());
        if (const VersionBounds bounds = manifest_.backend_table(name.backend).toolkit;
            !bounds.allows(*name.toolkit)) {
            leave_out(toolkit, "the manifest needs " + bounds.to_string());
            return false;
        }
        const auto& tables = manifest_.kernels;
        if (std::ranges::count(tables, name.backend, &KernelTable::backend) > 0 &&
            std::ranges::none_of(tables,
                                 [&](const auto& table) { return is_compiled_for(table, name); })) {
            leave_out(toolkit, "every kernel table needs a newer one");
            return false;
        }
        return true;
    }

    bool allows_machine(const VariantName& name) {
        Strings flags = manifest_.framework.cxx_flags;
        for (const KernelTable& table : manifest_.kernels) {
            append(flags, is_compiled_for(table, name) ? table.cxx_flags : Strings{});
        }
        for (const auto& [machine, patterns] : machine_flags()) {
            const auto flag = std::ranges::find_first_of(
                flags, patterns,
                [](const auto& each, const auto& pattern) { return glob_match(pattern, each); });
            if (machine != name.machine && flag != flags.end()) {
                leave_out(fmt::format("{} on {}", name.backend, name.machine),
                          fmt::format("the manifest's `{}` is for {}", *flag, machine));
                return false;
            }
        }
        return true;
    }

    /// Picks the newest tool that fits for each role.
    bool find_tools(ReleaseVariant& variant) {
        const VariantName& name = variant.name;
        const std::string what =
            fmt::format("{}{} on {}", name.backend,
                        name.toolkit ? " " + name.toolkit->to_string() : "", name.machine);
        const auto take = [&](const char* role, const std::string& tool, const auto& fits,
                              const std::string& which = "") {
            const auto found = std::ranges::find_if(newest_first_, [&](const PinnedTool* each) {
                return each->tool == tool && fits(*each) &&
                       (each->machine.empty() || each->machine == name.machine);
            });
            if (found == newest_first_.end()) {
                leave_out(what, fmt::format("the catalog pins no `{}`{} for it", tool, which));
                return false;
            }
            variant.tools[role] = *found;
            return true;
        };
        const auto any = [](const PinnedTool& /*tool*/) { return true; };
        const auto is_of_toolkit = [&](const PinnedTool& tool) {
            return tool.version.major_minor() == name.toolkit;
        };
        if (name.toolkit && !take("toolkit", name.backend, is_of_toolkit)) {
            return false;
        }
        const auto newest = name.toolkit ? variant.tools.at("toolkit")->newest_gcc : std::nullopt;
        const auto is_old_enough = [&](const PinnedTool& gcc) {
            return !newest || gcc.version.major() <= newest->major();
        };
        const bool is_torch = name.framework != Framework::tvm_ffi;
        // Without Torch, the library includes the toolkit's runtime. A toolkit has the runtime only
        // for its own CPU, so cross-compiling needs a separate runtime.
        const bool needs_runtime = name.toolkit && !is_torch && name.machine != toolchain_machine;
        return take("gcc", "gcc", is_old_enough, newest ? " up to " + newest->to_string() : "") &&
               take("libstdcxx", "libstdcxx", any) &&
               (!is_torch || take("python", "python", any)) &&
               (!needs_runtime || take("runtime", name.backend + "-runtime", is_of_toolkit));
    }

    const Manifest& manifest_;
    const std::vector<ReleaseTarget>& targets_;
    std::vector<bool> is_served_;
    PinnedTools newest_first_;
    ReleaseList list_;
};

}  // namespace

bool ReleaseTarget::asks_for(const VariantName& variant) const {
    const auto allows = [](const auto& wanted, const auto& value) {
        return !wanted || wanted == value;
    };
    const bool serves_framework =
        allows(framework, variant.framework_version) ||
        (variant.framework == Framework::torch_stable_abi && framework > variant.framework_version);
    return backend == variant.backend &&
           (!variant.is_compiled() || (serves_framework && allows(machine, variant.machine) &&
                                       allows(os, variant.os) && allows(toolkit, variant.toolkit)));
}

std::string ReleaseTarget::to_string() const {
    Strings parts = {toolkit ? backend + " " + toolkit->to_string() : backend};
    if (framework) {
        parts.push_back("framework " + framework->to_string());
    }
    for (const auto& part : {machine, os}) {
        if (part) {
            parts.push_back(*part);
        }
    }
    return join(parts, ", ");
}

ReleaseList list_release(const Manifest& manifest, const ByName<PinnedTool>& tools,
                         const std::vector<ReleaseTarget>& targets) {
    return ReleaseLister(manifest, tools, targets).list();
}

Strings libraries_of(const Manifest& manifest, const VariantName& variant) {
    Strings names;
    for (const KernelTable& table : manifest.kernels) {
        for (const std::string& name :
             is_compiled_for(table, variant) ? table.depends : Strings{}) {
            if (name != "torch") {
                add_unique(names, name);
            }
        }
    }
    return names;
}

}  // namespace khub
