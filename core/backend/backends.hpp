#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "target/kind.hpp"
#include "target/target.hpp"

namespace khub {

enum class ProbeStatus {
    present,
    /// No such hardware is visible.
    absent,
    /// There is hardware or a driver that does not work, or the plugin crashed or hung.
    unusable,
};

std::string_view to_string(ProbeStatus status);

/// What one backend found on this machine.
struct Probe {
    std::string backend;
    ProbeStatus status = ProbeStatus::absent;
    /// The visible devices, in the runtime's order, each with this machine's CPU as its host.
    /// Empty unless `present`. An integrated GPU has `integrated` set to true.
    std::vector<Target> devices;
    /// Why there is no device or, if there are devices, why others cannot be used. May be empty.
    std::string reason;
    /// How the user can fix what `reason` describes. May be empty.
    std::string fix;
};

struct BackendOptions {
    /// khub's own library folder, which holds its plugins and the program `khub-probe`.
    fs::path library_folder;
    /// Folders that are searched for plugins, in this order, before `library_folder`.
    std::vector<fs::path> plugin_path;
    /// Where this machine's probe results are cached. Empty turns the cache off.
    fs::path probe_cache;
    std::chrono::milliseconds probe_time_limit{30'000};

    /// Uses `../lib/khub` relative to this program's real path, `KHUB_PLUGIN_PATH`,
    /// `KHUB_PROBE_TIMEOUT`, and a per-user local folder for the probe cache.
    static BackendOptions from_environment();
};

enum class ProbeMode { cached, fresh };

/// The set of backend plugins. Each is loaded on first use, and a broken plugin does not affect the
/// others. Thread-safe.
class Backends : public KindSource {
public:
    /// Touches no file.
    explicit Backends(BackendOptions options = BackendOptions::from_environment());
    Backends(const Backends&) = delete;
    Backends& operator=(const Backends&) = delete;
    ~Backends() override;

    /// The backends that have a plugin file, sorted. Loads no plugin.
    [[nodiscard]] Strings names() const;
    /// Returns nullptr if there is no plugin file of this name. Throws if the file does not load.
    [[nodiscard]] const Backend* find(std::string_view name) const;
    /// Throws `Errc::no_matching_build`, saying where plugins go, for a backend without one.
    [[nodiscard]] const Backend& require(std::string_view name) const;
    [[nodiscard]] const Backend& host() const { return require(host_kind); }
    /// Both load every plugin. `all` returns the working plugins, and `problems` the errors of the
    /// others.
    [[nodiscard]] std::vector<const Backend*> all() const;
    [[nodiscard]] std::vector<Error> problems() const;

    /// Combines the judgements of the target's plugin and of its host's plugin.
    [[nodiscard]] Fit judge(std::string_view variant, const BuildNeeds& needs,
                            const Target& target) const;

    /// Probes in a child process with a time limit. The result is `unusable` for a broken plugin
    /// and `absent` for a missing one, with a reason. This object remembers the result, which is
    /// also cached on disk unless it reports a fault.
    [[nodiscard]] Probe probe(std::string_view name, ProbeMode mode = ProbeMode::cached) const;
    /// Probes every backend in parallel. The results are sorted by name, with the CPU last.
    [[nodiscard]] std::vector<Probe> probe_all(ProbeMode mode = ProbeMode::cached) const;
    /// This machine's CPU. Throws if it cannot be probed.
    [[nodiscard]] Target probe_host() const;

    [[nodiscard]] const TargetKind* find_kind(std::string_view name) const override;
    [[nodiscard]] Strings kind_names() const override;
    [[nodiscard]] Value normalize(const TargetKind& kind, const Value& target) const override;

private:
    struct State;

    BackendOptions options_;
    std::unique_ptr<State> state_;
};

}  // namespace khub
