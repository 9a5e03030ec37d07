#include "wheel/find_stack.hpp"

#include <algorithm>

#include "backend/backends.hpp"
#include "base/process.hpp"
#include "environment/python_environment.hpp"
#include "install/this_machine.hpp"

namespace khub {
namespace {

/// The version itself if it has a patch number, else the version with every plausible patch number.
std::vector<PackageVersion> with_each_patch(const Version& version, const Strings& local = {}) {
    constexpr int most_patches = 30;
    const bool has_patch = split(version.to_string(), '.').size() > 2;
    std::vector<PackageVersion> versions;
    for (int patch = version.part(2); patch <= (has_patch ? version.part(2) : most_patches);
         ++patch) {
        versions.push_back({.release = {version.major(), version.minor(), patch}, .local = local});
    }
    return versions;
}

std::vector<PackageVersion> versions_of_interpreter(const PythonEnvironment& python) {
    const ProcessResult result =
        run_process({.arguments = {python.base_interpreter(), "-I", "-S", "-c",
                                   "import sys; print(*sys.version_info[:3], sep='.')"},
                     .time_limit = std::chrono::minutes(1)});
    const auto version = Version::try_parse(trim(result.out));
    return with_each_patch(
        version && version->major_minor() == python.version() ? *version : python.version());
}

/// `2.9.0a0+145a3a7bda.nv25.10` is from the container 25.10.
std::optional<Version> container_of(std::string_view torch) {
    const std::size_t mark = torch.find("nv", torch.find('+'));
    const auto version = mark != std::string_view::npos
                             ? Version::parse_prefix(torch.substr(mark + 2))
                             : std::nullopt;
    return version ? std::optional(version->major_minor()) : std::nullopt;
}

/// The local version as Torch's own index spells it: `cu130`, `rocm7.2`, `cpu`.
Strings local_part_for(const TargetKind& kind, const std::optional<Version>& toolkit) {
    const std::string word = kind.variant_token.empty() ? kind.name : kind.variant_token;
    if (!toolkit) {
        return {word};
    }
    return word == kind.name
               ? split(word + toolkit->major_minor().to_string(), '.')
               : Strings{fmt::format("{}{}{}", word, toolkit->major(), toolkit->minor())};
}

void add_backend_names(WheelStack& stack, const Backends& backends) {
    for (const Backend* backend : backends.all()) {
        const TargetKind& kind = backend->kind();
        stack.backend_words[kind.name] = kind.name;
        if (!kind.variant_token.empty()) {
            stack.backend_words[kind.variant_token] = kind.name;
        }
        const Value* toolkit = backend->description().find("toolkit");
        stack.toolkit_titles[kind.name] =
            toolkit != nullptr ? toolkit->optional_string("title").value_or(kind.name)
            : kind.is_host     ? "the CPU"
                               : kind.name;
    }
}

}  // namespace

std::optional<PackageVersion> installed_torch_version(const PythonEnvironment& python) {
    if (!python.torch()) {
        return std::nullopt;
    }
    const Version& minor = python.torch()->version;
    const auto distribution = python.find_distribution("torch");
    return PackageVersion::try_parse(distribution ? distribution->version
                                                  : python.torch()->full_version)
        .value_or(PackageVersion{.release = {minor.major(), minor.minor()}});
}

WheelStack find_wheel_stack(Services& services, const ScanTarget& target,
                            const Neighbourhood& around) {
    const PythonEnvironment* python = services.python();
    const Machine machine = target.machine_for(services.backends(), around.python, around.cpu);
    const Target& device = machine.devices.front();
    WheelStack stack{.platform = around.platform, .backend = machine.kind.name};
    add_backend_names(stack, services.backends());

    if (around.python == nullptr && device.version("python")) {
        stack.pythons = with_each_patch(*device.version("python"));
    } else if (python != nullptr) {
        stack.platform.python = python->version();
        stack.platform.free_threaded =
            device.boolean("free_threaded").value_or(python->free_threaded());
        stack.pythons = versions_of_interpreter(*python);
    } else {
        throw Error(Errc::usage, "no Python environment was found, and the target names no Python")
            .with_hint("activate one, name it with `--python`, or add `python=3.12` to `--target`");
    }

    const std::string& toolkit = machine.kind.toolkit_attribute;
    stack.toolkit = toolkit.empty() ? std::nullopt : device.version(toolkit);
    const auto named = device.version("torch");
    const InstalledTorch* torch =
        python != nullptr && python->torch() ? &*python->torch() : nullptr;
    if (torch != nullptr && (around.python != nullptr || !named)) {
        stack.torches = {*installed_torch_version(*python)};
        stack.backend = target.backend.value_or(torch->backend);
        stack.toolkit =
            !stack.toolkit && stack.backend == torch->backend ? torch->toolkit : stack.toolkit;
        stack.cxx11_abi = python->torch_cxx11_abi();
        stack.container = container_of(torch->full_version);
    } else if (named) {
        stack.torches = with_each_patch(*named, local_part_for(machine.kind, stack.toolkit));
        stack.cxx11_abi = device.boolean("cxx11_abi");
    }
    // Every release from Torch 2.7 on uses the C++11 ABI.
    if (!stack.cxx11_abi && !stack.torches.empty() &&
        minor_release_of(stack.torches.front()) >= Version{2, 7}) {
        stack.cxx11_abi = true;
    }
    return stack;
}

}  // namespace khub
