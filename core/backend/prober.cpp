#include "backend/prober.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/encoding.hpp"
#include "base/process.hpp"
#include "target/target_builder.hpp"

namespace khub {
namespace {

/// One backend's last probe on this machine. The entry is valid while the boot, plugin, sysroot,
/// device cgroup, visibility variables and the files that the probe named are unchanged. Errors are
/// ignored, and only lead to a new probe.
class ProbeCache {
public:
    /// An empty `folder` turns the cache off.
    ProbeCache(const fs::path& folder, const Backend& backend);

    [[nodiscard]] std::optional<Value> find() const;
    void keep(const Value& answer) const;
    void forget() const;

private:
    /// Empty when the cache is off or unusable.
    fs::path file_;
    Value key_;
};

constexpr int format_version = 1;
constexpr std::size_t max_entry_bytes = std::size_t{4} << 20;

/// A string that changes when the file appears, is replaced or has its permissions changed.
std::string identity_of(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
        return "absent";
    }
    // Ignore the times of a device file, which change whenever the device is used.
    const bool is_device = S_ISCHR(status.st_mode);
    const FileStamp stamp = is_device ? FileStamp() : stamp_of(path).value_or(FileStamp());
    return fmt::format("{} {} {:o} {} {}", status.st_ino, status.st_rdev, status.st_mode,
                       stamp.size, stamp.modified_ns);
}

Value identities_of(const Strings& paths) {
    Value identities = Value::object();
    for (const std::string& path : paths) {
        identities.set(path, identity_of(path));
    }
    return identities;
}

/// The environment variables whose names match, as sorted `NAME=VALUE` items.
Strings variables_matching(const Strings& patterns) {
    Strings found;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::string_view name = text.substr(0, text.find('='));
        if (std::ranges::any_of(patterns, [name](const std::string& pattern) {
                return glob_match(pattern, name);
            })) {
            found.emplace_back(text);
        }
    }
    std::sort(found.begin(), found.end());
    return found;
}

/// Whether only this user can write to the folder. It may be in `/tmp`, where another user could
/// have created it first.
bool is_ours(const fs::path& folder) {
    struct stat status{};
    return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

ProbeCache::ProbeCache(const fs::path& folder, const Backend& backend) {
    try {
        if (folder.empty()) {
            return;
        }
        Strings patterns = backend.description().strings_or_empty("probe_variables");
        patterns.insert(patterns.end(), {"KHUB_SYSROOT", "LD_LIBRARY_PATH", "LD_PRELOAD"});
        const Value values = variables_matching(patterns);
        const std::string setting = backend.path().string() + to_json(values);
        key_ = Value::object(
            {{"version", format_version},
             {"boot", read_file("/proc/sys/kernel/random/boot_id")},
             // Slurm and containers hide devices by cgroup, with the same variables in each job.
             {"cgroup", read_file_if_exists("/proc/self/cgroup")},
             {"variables", values},
             {"files", identities_of({backend.path().string(), "/etc/ld.so.cache"})}});
        file_ = folder / fmt::format("{}-{}.json", backend.name(), quick_hash_hex(setting));
    } catch (const Error&) {
        file_.clear();
    }
}

std::optional<Value> ProbeCache::find() const {
    try {
        if (file_.empty() || !is_ours(file_.parent_path())) {
            return std::nullopt;
        }
        const auto text = read_file_if_exists(file_, max_entry_bytes);
        if (!text) {
            return std::nullopt;
        }
        const Value entry = parse_json(*text, file_.string());
        const Value& answer = entry.at("answer");
        if (entry.at("key") == key_ &&
            entry.at("files") == identities_of(answer.strings_or_empty("files"))) {
            return answer;
        }
        return std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void ProbeCache::keep(const Value& answer) const {
    if (file_.empty() || (mkdir(file_.parent_path().c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
        !is_ours(file_.parent_path()) || find() == answer) {
        return;
    }
    // `AtomicFile` is not used: its two syncs cost more than a probe, and a reboot invalidates the
    // entry anyway.
    const fs::path staged = fmt::format("{}.{}", file_.string(), getpid());
    try {
        write_file(
            staged,
            to_json(Value::object({{"key", key_},
                                   {"files", identities_of(answer.strings_or_empty("files"))},
                                   {"answer", answer}})));
        rename_path(staged, file_);
    } catch (const Error&) {
        unlink(staged.c_str());
    }
}

void ProbeCache::forget() const {
    if (!file_.empty() && is_ours(file_.parent_path())) {
        unlink(file_.c_str());
    }
}

constexpr std::size_t max_probed_devices = 255;
constexpr std::size_t max_quoted_bytes = 200;

Value ask_child(const Backend& backend, const BackendOptions& options) {
    const Value request =
        Value::object({{"sysroot", get_nonempty_variable("KHUB_SYSROOT").value_or("/")}});
    const ProcessResult result = run_process({
        .arguments = {(options.library_folder / "khub-probe").string(), backend.path().string(),
                      to_json(request)},
        .time_limit = options.probe_time_limit,
    });
    if (result.timed_out) {
        throw Error(Errc::failure,
                    fmt::format("the probe gave no answer in {:g} s",
                                std::chrono::duration<double>(options.probe_time_limit).count()))
            .with_hint(fmt::format("the driver or `{}` hangs; if it is only slow, set "
                                   "KHUB_PROBE_TIMEOUT to more seconds",
                                   backend.path().string()));
    }
    if (!result.succeeded() || result.out.empty()) {
        const Strings said = split_lines(trim(result.err));
        throw Error(Errc::failure,
                    fmt::format("the probe {}{}", result.ending(),
                                said.empty() || said.back().empty()
                                    ? ""
                                    : " after saying: " + said.back().substr(0, max_quoted_bytes)))
            .with_hint(fmt::format("the driver or `{}` is at fault; `--target` needs no probe",
                                   backend.path().string()));
    }
    return read_answer(result.out, backend.name(), "probe")
        .value_or(Value::object({{"reason", "the plugin does not probe"}}));
}

Probe read_probe(const Backend& backend, const KindSource& kinds, const Value& answer) {
    Probe probe{.backend = backend.name(),
                .reason = answer.optional_string("reason").value_or(""),
                .fix = answer.optional_string("fix").value_or("")};
    const std::vector<Value>& devices = answer.items_or_empty("devices");
    if (devices.size() > max_probed_devices) {
        throw answer.error(fmt::format("more than {} devices", max_probed_devices));
    }
    for (Value device : devices) {
        probe.devices.push_back(build_target(kinds, device.set("kind", backend.name())));
    }
    if (!probe.devices.empty()) {
        probe.status = ProbeStatus::present;
    } else if (answer.optional_bool("unusable").value_or(false)) {
        probe.status = ProbeStatus::unusable;
    }
    return probe;
}

}  // namespace

std::string_view to_string(ProbeStatus status) {
    constexpr std::array<std::string_view, 3> names{"present", "absent", "unusable"};
    return names.at(static_cast<std::size_t>(status));
}

Probe failed_probe(std::string backend, const Error& error) {
    return {std::move(backend), ProbeStatus::unusable, {}, error.message(), error.hint()};
}

Probe run_probe(const Backend& backend, const KindSource& kinds, const BackendOptions& options,
                ProbeMode mode) {
    const ProbeCache cache(options.probe_cache, backend);
    try {
        if (const auto kept = mode == ProbeMode::cached ? cache.find() : std::nullopt) {
            return read_probe(backend, kinds, *kept);
        }
        const Value answer = ask_child(backend, options);
        Probe probe = read_probe(backend, kinds, answer);
        // A fault is never cached, so that khub notices at once when it has been repaired.
        if (answer.optional_bool("unusable").value_or(false)) {
            cache.forget();
        } else {
            cache.keep(answer);
        }
        return probe;
    } catch (const Error& error) {
        cache.forget();
        return failed_probe(backend.name(), error);
    }
}

}  // namespace khub
