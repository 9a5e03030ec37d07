#include "backend/backends.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "backend/prober.hpp"
#include "base/parallel.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

constexpr std::string_view plugin_prefix = "khub-backend-";
constexpr std::string_view plugin_suffix = ".so";

/// Backend names also come from hubs and become part of a path, so the alphabet is narrow.
bool is_backend_name(std::string_view name) {
    return !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
                                std::string_view::npos;
}

std::string plugin_file(std::string_view name) {
    return fmt::format("{}{}{}", plugin_prefix, name, plugin_suffix);
}

std::vector<fs::path> plugin_folders(const BackendOptions& options) {
    std::vector<fs::path> folders = options.plugin_path;
    folders.push_back(options.library_folder);
    return folders;
}

std::chrono::milliseconds read_time_limit(const std::string& text) {
    constexpr std::int64_t max_seconds = 3600;
    const auto seconds = parse_integer(text);
    if (!seconds || *seconds < 1 || *seconds > max_seconds) {
        throw Error(Errc::usage,
                    fmt::format("KHUB_PROBE_TIMEOUT must be 1 to {} whole seconds, not `{}`",
                                max_seconds, text));
    }
    return std::chrono::seconds(*seconds);
}

}  // namespace

BackendOptions BackendOptions::from_environment() {
    BackendOptions options;
    options.library_folder = executable_path().parent_path().parent_path() / "lib" / "khub";
    for (const std::string& folder : split(get_variable("KHUB_PLUGIN_PATH").value_or(""), ':')) {
        // Unlike in `PATH`, an empty item does not mean the current folder, which may hold
        // untrusted code.
        if (!folder.empty()) {
            options.plugin_path.push_back(fs::absolute(folder));
        }
    }
    const auto runtime_folder = get_nonempty_variable("XDG_RUNTIME_DIR");
    options.probe_cache = runtime_folder && is_folder(*runtime_folder)
                              ? fs::path(*runtime_folder) / "khub-probes"
                              : fs::path(get_nonempty_variable("TMPDIR").value_or("/tmp")) /
                                    fmt::format("khub-probes-{}", geteuid());
    if (const auto limit = get_nonempty_variable("KHUB_PROBE_TIMEOUT")) {
        options.probe_time_limit = read_time_limit(*limit);
    }
    return options;
}

struct Backends::State {
    /// If neither member is set, the plugin's file does not exist.
    struct Plugin {
        std::optional<Backend> backend;
        std::optional<Error> problem;
    };

    const Plugin& load(std::string_view name, const BackendOptions& options) {
        static const Plugin none;
        const std::scoped_lock lock(mutex);
        if (const auto loaded = plugins.find(name); loaded != plugins.end()) {
            return loaded->second;
        }
        for (const fs::path& folder : plugin_folders(options)) {
            if (is_backend_name(name) && is_file(folder / plugin_file(name))) {
                Plugin plugin;
                try {
                    plugin.backend.emplace(std::string(name), folder / plugin_file(name));
                } catch (const Error& error) {
                    plugin.problem = error;
                }
                return plugins.emplace(name, std::move(plugin)).first->second;
            }
        }
        return none;
    }

    /// Probes one backend, without filling in the devices' hosts.
    Probe probe(std::string_view name, ProbeMode mode, const Backends& backends) {
        if (mode == ProbeMode::cached) {
            const std::scoped_lock lock(mutex);
            if (const auto known = probes.find(name); known != probes.end()) {
                return known->second;
            }
        }
        const Plugin& plugin = load(name, backends.options_);
        if (plugin.problem) {
            return failed_probe(std::string(name), *plugin.problem);
        }
        if (!plugin.backend) {
            const Error error = missing_plugin(name, backends);
            return {std::string(name), ProbeStatus::absent, {}, error.message(), error.hint()};
        }
        Probe result = run_probe(*plugin.backend, backends, backends.options_, mode);
        const std::scoped_lock lock(mutex);
        probes.insert_or_assign(std::string(name), result);
        return result;
    }

    static Error missing_plugin(std::string_view name, const Backends& backends) {
        const Strings known = backends.names();
        return Error(Errc::no_matching_build,
                     fmt::format("khub has no plugin for the backend `{}`", name))
            .with_note(known.empty() ? fmt::format("`{}` holds no plugins",
                                                   backends.options_.library_folder.string())
                                     : fmt::format("it has plugins for {}", join(known, ", ")))
            .with_hint(fmt::format("put `{}` in a folder on KHUB_PLUGIN_PATH", plugin_file(name)));
    }

    /// A cached result of `judge`. A project's kernels mostly have the same variants and archs, so
    /// the same question is asked many times.
    struct Judged {
        BuildNeeds needs;
        Target target;
        Fit fit;
    };

    std::optional<Fit> recall(std::string_view variant, const BuildNeeds& needs,
                              const Target& target) {
        const std::scoped_lock lock(mutex);
        const auto found = last_judged.find(variant);
        if (found == last_judged.end() || found->second.needs != needs ||
            found->second.target != target) {
            return std::nullopt;
        }
        return found->second.fit;
    }

    void remember(std::string_view variant, Judged judged) {
        // Limit the cache, because the registry runs for a long time and sees ever new variants.
        constexpr std::size_t most = 256;
        const std::scoped_lock lock(mutex);
        if (last_judged.size() >= most) {
            last_judged.clear();
        }
        last_judged.insert_or_assign(std::string(variant), std::move(judged));
    }

    std::mutex mutex;
    std::map<std::string, Judged, std::less<>> last_judged;
    std::map<std::string, Plugin, std::less<>> plugins;
    std::map<std::string, Probe, std::less<>> probes;
};

Backends::Backends(BackendOptions options)
    : options_(std::move(options)), state_(std::make_unique<State>()) {}

Backends::~Backends() = default;

Strings Backends::names() const {
    Strings found;
    for (const fs::path& folder : plugin_folders(options_)) {
        if (!is_folder(folder) || access(folder.c_str(), R_OK) != 0) {
            continue;
        }
        for (std::string_view file : list_folder(folder)) {
            if (file.starts_with(plugin_prefix) && file.ends_with(plugin_suffix)) {
                file.remove_prefix(plugin_prefix.size());
                file.remove_suffix(plugin_suffix.size());
                if (is_backend_name(file)) {
                    add_unique(found, std::string(file));
                }
            }
        }
    }
    std::sort(found.begin(), found.end());
    return found;
}

const Backend* Backends::find(std::string_view name) const {
    const State::Plugin& plugin = state_->load(name, options_);
    if (plugin.problem) {
        throw Error(*plugin.problem);
    }
    return plugin.backend ? &*plugin.backend : nullptr;
}

const Backend& Backends::require(std::string_view name) const {
    const Backend* backend = find(name);
    if (backend == nullptr) {
        throw State::missing_plugin(name, *this);
    }
    return *backend;
}

std::vector<const Backend*> Backends::all() const {
    std::vector<const Backend*> working;
    for (const std::string& name : names()) {
        if (const auto& backend = state_->load(name, options_).backend) {
            working.push_back(&*backend);
        }
    }
    return working;
}

std::vector<Error> Backends::problems() const {
    std::vector<Error> errors;
    for (const std::string& name : names()) {
        if (const auto& problem = state_->load(name, options_).problem) {
            errors.push_back(*problem);
        }
    }
    return errors;
}

Fit Backends::judge(std::string_view variant, const BuildNeeds& needs, const Target& target) const {
    if (auto known = state_->recall(variant, needs, target)) {
        return std::move(*known);
    }
    Fit fit = require(target.kind()).judge(variant, needs, target);
    if (target.has_host() && !needs.floors.empty()) {
        Fit of_host = host().judge(variant, needs, target.host());
        fit.judgement.merge(of_host.judgement);
        for (std::string& assumption : of_host.assumptions) {
            add_unique(fit.assumptions, std::move(assumption));
        }
    }
    state_->remember(variant, {needs, target, fit});
    return fit;
}

Probe Backends::probe(std::string_view name, ProbeMode mode) const {
    Probe result = state_->probe(name, mode, *this);
    if (name != host_kind) {
        for (Target& device : result.devices) {
            device.set_host(probe_host());
        }
    }
    return result;
}

std::vector<Probe> Backends::probe_all(ProbeMode mode) const {
    Strings order = names();
    std::erase(order, host_kind);
    order.emplace_back(host_kind);
    std::vector<Probe> probes(order.size());
    // A thread each, so that one driver that hangs does not hold up the others.
    parallel_for(order.size(), order.size(), [&](std::size_t index) {
        probes[index] = state_->probe(order[index], mode, *this);
    });
    for (Probe& result : probes) {
        for (Target& device : result.devices) {
            if (device.has_host() && !probes.back().devices.empty()) {
                device.set_host(probes.back().devices.front());
            }
        }
    }
    return probes;
}

Target Backends::probe_host() const {
    Probe result = state_->probe(host_kind, ProbeMode::cached, *this);
    if (result.devices.empty()) {
        throw Error(Errc::failure,
                    fmt::format("cannot probe this machine's CPU: {}", result.reason))
            .with_hint(result.fix);
    }
    return std::move(result.devices.front());
}

const TargetKind* Backends::find_kind(std::string_view name) const {
    if (const Backend* backend = find(name)) {
        return &backend->kind();
    }
    for (const Backend* backend : all()) {
        if (contains(backend->kind().aliases, name)) {
            return &backend->kind();
        }
    }
    return nullptr;
}

Strings Backends::kind_names() const {
    return names();
}

Value Backends::normalize(const TargetKind& kind, const Value& target) const {
    const auto answer = require(kind.name).call("normalize", Value::object({{"target", target}}));
    return answer ? answer->at("target") : target;
}

}  // namespace khub
