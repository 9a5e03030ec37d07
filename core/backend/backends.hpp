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
    /// Why there is none; beside devices, why some others cannot be used. May be empty.
    std::string reason;
    /// What to do about it. May be empty.
    std::string fix;
};

struct BackendOptions {
    /// khub's own library folder, which holds its plugins and the program `khub-probe`.
    fs::path library_folder;
    /// Searched first, in this order.
    std::vector<fs::path> plugin_path;
    /// Where this node's probe results are kept; empty for nowhere.
    fs::path probe_cache;
    std::chrono::milliseconds probe_time_limit{30'000};

    /// `../lib/khub` from this program's real path, `KHUB_PLUGIN_PATH`, `KHUB_PROBE_TIMEOUT`, and
    /// a folder of this user's on this node.
    static BackendOptions from_environment();
};

enum class ProbeMode { cached, fresh };

/// The plugins. Each is loaded when it is first asked for, and a broken one harms no other. Any
/// thread may call this.
class Backends : public KindSource {
public:
    /// Touches no file.
    explicit Backends(BackendOptions options = BackendOptions::from_environment());
    Backends(const Backends&) = delete;
    Backends& operator=(const Backends&) = delete;
    ~Backends() override;

    /// Of the plugins' files, sorted; loads nothing.
    [[nodiscard]] Strings names() const;
    /// nullptr when there is no such file. Throws when there is one that does not load.
    [[nodiscard]] const Backend* find(std::string_view name) const;
    /// Throws `Errc::no_matching_build`, saying where plugins go, for a backend without one.
    [[nodiscard]] const Backend& require(std::string_view name) const;
    [[nodiscard]] const Backend& host() const { return require(host_kind); }
    /// Loads them all, and gives those that work; `problems` gives the others.
    [[nodiscard]] std::vector<const Backend*> all() const;
    [[nodiscard]] std::vector<Error> problems() const;

    /// The judgement of the target's own plugin together with that of its host's.
    [[nodiscard]] Fit judge(std::string_view variant, const BuildNeeds& needs,
                            const Target& target) const;

    /// Probes in a child process with a time limit. A broken plugin is `unusable`, and a backend
    /// without one is `absent`, each with the reason. The result is remembered by this object and,
    /// unless something is wrong, on the node.
    [[nodiscard]] Probe probe(std::string_view name, ProbeMode mode = ProbeMode::cached) const;
    /// Every backend at once, by name, with the CPU last.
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
