#include "install/diagnosis.hpp"

#include <unistd.h>

#include "backend/backends.hpp"
#include "base/atomic_file.hpp"
#include "base/process.hpp"
#include "check/loader_limits.hpp"
#include "check/stack_check.hpp"
#include "environment/link_record.hpp"
#include "environment/python_environment.hpp"
#include "hub/hub.hpp"
#include "install/build_checker.hpp"
#include "install/inventory.hpp"
#include "install/python_depends.hpp"
#include "install/this_machine.hpp"
#include "source/local_sources.hpp"
#include "store/staging.hpp"

namespace khub {
namespace {

void look_at_settings(Services& services, Diagnosis& result) {
    const Settings& settings = services.settings();
    result.findings.push_back(
        {"config", path_exists(settings.config_file()) ? settings.config_file().native() : "none"});
    result.findings.push_back(
        {"project", settings.project() ? settings.project()->file.native() : "none"});
    services.catalog();
    services.trust();
}

void look_at_devices(Services& services, Diagnosis& result) {
    for (const Probe& probe : services.backends().probe_all(ProbeMode::fresh)) {
        for (const Target& device : probe.devices) {
            std::string text = device.to_string();
            for (const char* attribute : {"driver", "glibc"}) {
                if (const Value* value = device.find(attribute);
                    value != nullptr && value->is_string()) {
                    text += fmt::format(", {} {}", attribute, value->as_string());
                }
            }
            result.findings.push_back({probe.backend, text});
        }
        if (probe.status == ProbeStatus::absent) {
            result.findings.push_back({probe.backend, "absent: " + probe.reason});
        } else if (probe.status == ProbeStatus::unusable || !probe.reason.empty()) {
            result.problems.push_back({probe.backend, probe.reason, probe.fix});
        }
    }
}

std::string source_of_python(Services& services, const PythonEnvironment& python) {
    if (services.settings().options().python) {
        return services.flags().python ? "--python" : "KHUB_PYTHON";
    }
    for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
        std::error_code absent;
        if (fs::equivalent(get_variable(variable).value_or(""), python.prefix(), absent)) {
            return variable;
        }
    }
    return python.prefix().filename() == ".venv" ? ".venv" : "PATH";
}

void look_at_python(Services& services, Diagnosis& result) {
    const PythonEnvironment& python = services.require_python();
    result.findings.push_back({"python",
                               fmt::format("{}{} ({}), {}", python.version().to_string(),
                                           python.free_threaded() ? " free-threaded" : "",
                                           to_string(python.kind()), python.interpreter().native()),
                               source_of_python(services, python)});
    const auto& torch = python.torch();
    std::string torch_text = "none";
    if (torch) {
        const auto cxx11 = python.torch_cxx11_abi();
        torch_text = fmt::format("{} for {}{}{}", torch->full_version, torch->backend,
                                 torch->toolkit ? " " + torch->toolkit->to_string() : "",
                                 !cxx11   ? ""
                                 : *cxx11 ? ", C++11 ABI"
                                          : ", pre-C++11 ABI");
    }
    result.findings.push_back({"torch", torch_text});
    result.findings.push_back(
        {"tvm-ffi", python.tvm_ffi() ? python.tvm_ffi()->full_version : "none"});
    if (!torch && !python.tvm_ffi()) {
        result.problems.push_back({"python",
                                   "it has neither Torch nor tvm-ffi, so no compiled kernel fits",
                                   fmt::format("run `{}`, or choose another with `--python`",
                                               shell_join(python.install_command({"torch"})))});
    }
}

/// Checks that Torch was built for the devices that are present.
void look_at_pairing(Services& services, Diagnosis& result) {
    const PythonEnvironment* python = services.python();
    const Backends& backends = services.backends();
    const Machine machine = find_destination(services).machine;
    const GlobalOptions& options = services.settings().options();
    result.findings.push_back({"builds for", machine.to_string(),
                               !options.targets.empty() ? "--target"
                               : options.backend        ? "--backend"
                                                        : ""});
    if (python == nullptr || !python->torch() || !options.targets.empty()) {
        return;
    }
    const InstalledTorch& torch = *python->torch();
    const bool torch_has_no_gpu =
        torch.backend == host_kind || backends.probe(torch.backend).devices.empty();
    for (const Probe& probe : backends.probe_all()) {
        if (probe.backend == torch.backend && probe.status == ProbeStatus::absent) {
            result.problems.push_back(
                {"torch",
                 fmt::format("it is built for {}, but no such device is visible: {}", torch.backend,
                             probe.reason),
                 "in an image build this is expected; `--target` names the GPU that the image is "
                 "for"});
        } else if (torch_has_no_gpu && !probe.devices.empty() && probe.devices.front().has_host() &&
                   !probe.devices.front().boolean("integrated").value_or(false)) {
            result.problems.push_back(
                {"torch",
                 fmt::format("it is built for {}, so {} is not used", torch.backend,
                             probe.devices.front().to_string()),
                 fmt::format("install a Torch that is built for {}", probe.backend)});
        }
    }
    const std::size_t known = result.problems.size();
    // To check Torch against the driver, ask the plugin about a made-up build with Torch's toolkit.
    const Target& device = machine.devices.front();
    const VariantName twin{.framework_version = torch.version,
                           .backend = machine.kind.name,
                           .toolkit = device.version(machine.kind.toolkit_attribute),
                           .machine = device.host().string("machine").value_or(""),
                           .os = device.host().string("os").value_or("")};
    for (const std::string& obstacle :
         twin.toolkit ? backends.judge(twin.to_string(), {}, device).judgement.texts(Verdict::no)
                      : Strings()) {
        result.problems.push_back(
            {"torch", obstacle,
             "upgrade the driver, or install a Torch that is built for an older toolkit"});
    }
    const Backend& backend = backends.require(machine.kind.name);
    for (const Target& each :
         result.problems.size() == known ? machine.devices : std::vector<Target>()) {
        for (const std::string& text : check_torch_code(*python, backend, each).judgement.texts()) {
            result.problems.push_back({"torch", text, ""});
        }
    }
}

void look_at_hub(Services& services, Diagnosis& result) {
    const Settings& settings = services.settings();
    const HubSetting setting = settings.hub();
    const TokenSetting token = settings.token_for(setting);
    result.findings.push_back({"hub", setting.endpoint, setting.source});
    result.findings.push_back(
        {"token", token.value.empty() ? "none" : "set", token.value.empty() ? "" : token.source});
    if (token.value.empty() && !token.source.empty()) {
        result.problems.push_back({"token", token.source, "use HTTPS for this hub"});
    }
    if (const auto source = settings.offline()) {
        result.findings.push_back({"offline", "yes", *source});
        return;
    }
    const Hub& hub = services.hub();
    if (hub.has_token()) {
        result.findings.push_back({"account", hub.whoami().get().name});
    } else {
        hub.search("", default_owner, 1).get();
    }
}

void look_at_cache(Services& services, Diagnosis& result) {
    const Setting cache = services.settings().cache();
    const std::string choose_another = "choose another with `--cache` or `HF_HUB_CACHE`";
    fs::path nearest = cache.value;
    while (!path_exists(nearest) && nearest.has_relative_path()) {
        nearest = nearest.parent_path();
    }
    result.findings.push_back(
        {"cache",
         fmt::format("{} ({} free)", cache.value, format_size(fs::space(nearest).available)),
         cache.source});
    if (!is_folder(nearest) || access(nearest.c_str(), W_OK) != 0) {
        result.problems.push_back(
            {"cache",
             fmt::format("`{}` is not a folder that you can write, so nothing new can be installed",
                         nearest.native()),
             choose_another});
    } else if (const TempDir trial(nearest);
               symlink("target", (trial.path() / "link").c_str()) != 0 && lacks_symlinks(errno)) {
        result.problems.push_back({"cache",
                                   "its file system has no symlinks, so nothing can be installed",
                                   choose_another});
    }
    if (is_on_noexec_mount(nearest)) {
        result.problems.push_back({"cache", "it is on a noexec mount, from which no library loads",
                                   choose_another + ", or install with `--link-mode copy`"});
    }
}

/// Reports what would go wrong if a linked build were imported or launched now.
void look_at_import(Services& services, const Destination& here, const Link& link,
                    const Build& build, const std::string& repair, Diagnosis& result) {
    const fs::path folder = folder_of(link);
    const Machine& machine = here.machine;
    const Examination examination =
        link.fingerprint == check_fingerprint(here.python, folder, true) &&
                !link.stamps.first_changed() &&
                link.details.at("examination").optional_string("devices") ==
                    devices_key(machine.devices)
            ? Examination::from_value(link.details.at("examination"))
            : examine(build, link.build.repo.name(), folder,
                      {services.backends().require(machine.kind.name), machine.devices, here.python,
                       [&services]() -> const Catalog& { return services.catalog(); }, folder});
    Judgement judgement = examination.links;
    judgement.merge(examination.device_code);
    // Report these topics even if only `unproven`: the user can fix them, and the reasons say how.
    const Strings curable{"package", "triton", "framework-library"};
    for (const Reason& reason : judgement.reasons) {
        if (reason.verdict == Verdict::no || contains(curable, reason.topic)) {
            result.problems.push_back(
                {link.build.release().to_string(), reason.text,
                 reason.verdict == Verdict::no ? "restore what it needs, or " + repair : ""});
        }
    }
}

void look_at_kernels(Services& services, Diagnosis& result) {
    const std::vector<InventoryEntry> inventory = take_inventory(services);
    result.findings.push_back({"kernels", fmt::format("{} installed", inventory.size())});
    const Destination here = find_destination(services);
    for (const InventoryEntry& entry : inventory) {
        const std::string name = entry.build.release().to_string();
        const bool is_projects = entry.link && !contains(entry.link->owners, plain_install);
        const Strings arguments = entry.link ? entry.link->install_arguments : Strings();
        const std::string repair =
            is_projects ? "run `khub sync` in its project"
                        : fmt::format("run `khub install {}`",
                                      arguments.empty() ? name : shell_join(arguments));
        const std::size_t known = result.problems.size();
        const bool needs_cache = !entry.link || entry.link->mode == LinkMode::cache;
        if (needs_cache && (!entry.receipt || !entry.store->check(*entry.receipt).empty())) {
            result.problems.push_back(
                {name, "its files in the cache are missing or changed", repair});
        }
        const auto release = entry.link ? release_of(*entry.link) : std::nullopt;
        if (!release) {
            continue;
        }
        const Build& build = release->builds.front();
        for (const std::string& obstacle :
             judge_build(build, here.machine, plugin_judge(services.backends()))
                 .judgement.texts(Verdict::no)) {
            result.problems.push_back(
                {name, fmt::format("{} no longer fits: {}", build.variant, obstacle), repair});
        }
        if (result.problems.size() == known && here.python != nullptr &&
            is_folder(folder_of(*entry.link))) {
            look_at_import(services, here, *entry.link, build, repair, result);
        }
        Strings needed = build.needs.python_depends;
        if (!entry.link->alias.empty()) {
            add_depends_of_alias(needed, services, entry.build.repo);
        }
        if (const Strings missing = missing_python_packages(services, *services.python(), needed);
            !missing.empty()) {
            result.problems.push_back(
                {name, "it needs " + join(missing, ", "),
                 fmt::format("run `{}`", shell_join(services.python()->install_command(missing)))});
        }
    }
}

}  // namespace

Diagnosis diagnose(Services& services) {
    Diagnosis result;
    Strings said;
    for (const auto& [subject, look] : {std::pair("settings", &look_at_settings),
                                        {"devices", &look_at_devices},
                                        {"python", &look_at_python},
                                        {"target", &look_at_pairing},
                                        {"hub", &look_at_hub},
                                        {"cache", &look_at_cache},
                                        {"kernels", &look_at_kernels}}) {
        try {
            look(services, result);
        } catch (const Error& error) {
            // One bad file fails every part that needs the file, so report each message once.
            if (!contains(said, error.message())) {
                said.push_back(error.message());
                result.problems.push_back({subject, error.message(), error.hint()});
            }
        }
    }
    return result;
}

}  // namespace khub
