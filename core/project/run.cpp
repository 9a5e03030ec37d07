#include "project/run.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "base/process.hpp"
#include "project/dependencies.hpp"
#include "project/run_plan.hpp"

namespace khub {
namespace {

constexpr int status_cannot_run = 126;
constexpr int status_not_found = 127;
constexpr int status_of_signal_zero = 128;
constexpr std::array relayed_signals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

std::atomic<pid_t> child_process = 0;

void relay(int signal, siginfo_t* origin, void* /*context*/) {
    // A signal from the terminal has no sender, and the child has already received it.
    if (const pid_t child = child_process; child > 0 && origin->si_pid != 0) {
        kill(child, signal);
    }
}

/// Forwards this process's signals to the child for the object's lifetime.
class SignalRelay {
public:
    explicit SignalRelay(pid_t child) {
        child_process = child;
        struct sigaction action = {};
        action.sa_sigaction = relay;
        action.sa_flags = SA_SIGINFO | SA_RESTART;
        for (std::size_t index = 0; index < relayed_signals.size(); ++index) {
            sigaction(relayed_signals[index], &action, &earlier_[index]);
        }
    }
    SignalRelay(const SignalRelay&) = delete;
    SignalRelay& operator=(const SignalRelay&) = delete;
    ~SignalRelay() {
        child_process = 0;
        for (std::size_t index = 0; index < relayed_signals.size(); ++index) {
            sigaction(relayed_signals[index], &earlier_[index], nullptr);
        }
    }

private:
    std::array<struct sigaction, relayed_signals.size()> earlier_ = {};
};

StartFailure failure_of(const Strings& command, const Error& error) {
    const bool exists =
        contains(command[0], "/") ? path_exists(command[0]) : find_program(command[0]).has_value();
    const std::string hint =
        command[0].ends_with(".py")
            ? fmt::format("name its interpreter: `khub run -- python {}`", shell_quote(command[0]))
        : exists ? "check that it is a program, and that you may execute it"
                 : "install it in the environment, or give its path";
    return {error.with_hint(hint), exists ? status_cannot_run : status_not_found};
}

/// Returns once the child has called `exec`. The child reports a failure through a pipe, which a
/// successful `exec` closes.
pid_t start_child(const Strings& command) {
    std::array<int, 2> ends = {};
    if (pipe(ends.data()) != 0) {
        throw os_error("run", command[0], errno);
    }
    const auto [reading, writing] = ends;
    const pid_t child = fork();
    if (child == 0) {
        close(reading);
        fcntl(writing, F_SETFD, FD_CLOEXEC);
        try {
            exec_process({.arguments = command});
        } catch (const Error& error) {
            const std::string& message = error.message();
            _exit(write(writing, message.data(), message.size()) > 0 ? 0 : status_cannot_run);
        }
    }
    const int fork_error = errno;
    close(writing);
    std::array<char, PIPE_BUF> message = {};
    const ssize_t size = read(reading, message.data(), message.size());
    close(reading);
    if (child < 0) {
        throw os_error("run", command[0], fork_error);
    }
    if (size > 0) {
        waitpid(child, nullptr, 0);
        throw failure_of(
            command,
            Error(Errc::failure, std::string(message.data(), static_cast<std::size_t>(size))));
    }
    return child;
}

}  // namespace

void become_command(const Strings& command) {
    try {
        exec_process({.arguments = command});
    } catch (const Error& error) {
        throw failure_of(command, error);
    }
}

int wait_for_command(const Strings& command) {
    const pid_t child = start_child(command);
    const SignalRelay signals(child);
    int status = 0;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR) {
            throw os_error("wait for", command[0], errno);
        }
    }
    return WIFSIGNALED(status) ? status_of_signal_zero + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string search_path_with(const char* variable, const fs::path& folder) {
    Strings folders = {folder.string()};
    if (contains(folders.front(), ":")) {
        throw Error(Errc::failure, fmt::format("`{}` cannot be put in {}, since it has a colon",
                                               folder.string(), variable));
    }
    if (const auto old = get_nonempty_variable(variable)) {
        for (const std::string& entry : split(*old, ':')) {
            if (entry != folders.front()) {
                folders.push_back(entry);
            }
        }
    }
    return join(folders, ":");
}

fs::path python_files_folder() {
    fs::path hook = executable_path().parent_path().parent_path() / "lib/khub/python";
    if (!is_file(hook / "sitecustomize.py")) {
        throw Error(Errc::failure,
                    fmt::format("khub's Python files are missing from `{}`", hook.string()))
            .with_hint("install khub again, with its `lib` folder beside `bin`");
    }
    return hook;
}

namespace {

constexpr const char* plan_variable = "KHUB_RUN_PLAN";
/// Linux limits one environment variable, including its name, to 128 KiB.
constexpr std::size_t max_variable_bytes = 127 << 10;

/// Plan files are kept this long because a child that outlives the command may not have inherited
/// the lock on its file.
constexpr std::chrono::hours plan_lifetime{24};

fs::path plans_folder() {
    return Settings::memo_folder() / "plans";
}

/// Protects a path from removal with a lock whose descriptor the command and its children inherit.
void hold_for_command(const fs::path& path, bool is_essential = false) {
    // Shell scripts reuse descriptors below 10. Leave half of the limit for the command's own use.
    constexpr int lowest = 10;
    constexpr long select_limit = 1024;
    const int inherited = fcntl(hold(path).descriptor(), F_DUPFD, lowest);
    if (!is_essential && inherited >= std::min(sysconf(_SC_OPEN_MAX), select_limit) / 2) {
        close(inherited);
    }
}

/// Also protects the plan's builds from removal while the command runs.
std::string plan_text(Services& services, const SyncResult& synced, bool strict,
                      const std::optional<std::string>& requests_file) {
    RunPlan plan = RunPlan::of(services, synced.kernels, synced.pinned_for_others);
    plan.strict = strict;
    plan.requests_file = requests_file;
    for (const Link& link : plan.kernels) {
        hold_for_command(folder_of(link));
        for (std::size_t index = 1; link.mode == LinkMode::copy && index < link.copies.size();
             ++index) {
            hold_for_command(link.location / link.copies[index]);
        }
    }
    return plan.to_text(services.python());
}

/// The plan goes in the variable itself if it fits, so that a run writes no file. Otherwise it goes
/// in a file named by its hash, since an earlier run's children may still read their own plan.
std::string plan_variable_value(std::string plan, const fs::path& folder) {
    if (plan.size() <= max_variable_bytes) {
        return plan;
    }
    const fs::path file = fs::absolute(folder) / (sha256_hex(plan) + ".json");
    try {
        // Another process may sweep the file before it is locked, so retry until it survives.
        do {
            replace_file(file, plan);
            hold_for_command(file, true);
        } while (!is_file(file));
    } catch (const Error& error) {
        throw error.with_context("`khub run` needs a file to hand over so many kernels")
            .with_hint("set `XDG_CACHE_HOME` to a folder that can be written");
    }
    return to_json(Value::object({{"format", link_format}, {"file", file.string()}}));
}

void put_first(const char* variable, const fs::path& folder) {
    setenv(variable, search_path_with(variable, folder).c_str(), 1);
}

/// Changes this process's own variables, so that the command is looked up in the new `PATH` too.
void prepare_variables(const PythonEnvironment* python, std::string plan,
                       const fs::path& plan_folder) {
    setenv(plan_variable, plan_variable_value(std::move(plan), plan_folder).c_str(), 1);
    put_first("PYTHONPATH", python_files_folder());
    if (python == nullptr || !python->is_isolated()) {
        return;
    }
    put_first("PATH", python->interpreter().parent_path());
    if (python->kind() != EnvironmentKind::conda) {
        setenv("VIRTUAL_ENV", python->prefix().c_str(), 1);
    }
}

/// Why this kernel cannot be added to the project; empty if it can.
std::string conflict_with(const SyncResult& synced, const RepoId& repo) {
    for (const InstalledKernel& kernel : synced.kernels) {
        if (kernel.link.direct && kernel.link.build.repo.same_as(repo)) {
            return fmt::format("the project has its revision `{}`", kernel.link.build.revision);
        }
    }
    for (const RepoId& skipped : synced.skipped) {
        if (skipped.same_as(repo)) {
            return "the project has it for other machines";
        }
    }
    return {};
}

void add_requested(Services& services, const SyncResult& synced, const fs::path& requests_file,
                   const InstallOptions& install) {
    Strings requests;
    for (const std::string& line : split_lines(read_file_if_exists(requests_file).value_or(""))) {
        add_unique(requests, line);
    }
    Strings added;
    for (const std::string& request : requests) {
        try {
            const Spec spec = Spec::parse(request);
            const std::string conflict = contains(added, to_lower(spec.name))
                                             ? "another version of it was asked for first"
                                             : conflict_with(synced, RepoId::parse(spec.name));
            if (!conflict.empty()) {
                throw Error(Errc::usage, conflict);
            }
            // Each addition changes the project file, which `Services` reads only once.
            Services fresh(services.flags(), services.reporter());
            add_dependencies(fresh, {spec}, {.install = install});
            added.push_back(to_lower(spec.name));
            services.reporter().note(fmt::format("recorded `{}`", request));
        } catch (const Error& error) {
            services.reporter().warning(
                fmt::format("did not record `{}`: {}", request, error.message()));
        }
    }
    if (requests.empty()) {
        services.reporter().note("the command asked for no unlocked kernel");
    }
}

}  // namespace

void sweep_run_plans() {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const fs::path folder = plans_folder();
    for (const std::string& name :
         access(folder.c_str(), R_OK | W_OK) == 0 ? list_folder(folder) : Strings()) {
        const auto stamp = stamp_of(folder / name);
        if (stamp && now - std::chrono::nanoseconds(stamp->modified_ns) > plan_lifetime) {
            if (const auto unused = FileLock::acquire(folder / name, {})) {
                unlink((folder / name).c_str());
            }
        }
    }
}

int run_in_project(Services& services, const RunOptions& options) {
    const auto project = options.record ? Project::find(services) : Project::require(services);
    const SyncResult synced =
        project ? sync_project(services, *project, options.sync) : SyncResult();
    const PythonEnvironment* python = services.python();
    if (!options.record) {
        prepare_variables(python, plan_text(services, synced, options.strict, std::nullopt),
                          plans_folder());
        sweep_run_plans();
        become_command(options.command);
    }
    const TempDir scratch;
    const fs::path requests_file = scratch.write("requests", "");
    prepare_variables(python, plan_text(services, synced, options.strict, requests_file.string()),
                      scratch.path());
    const int status = wait_for_command(options.command);
    add_requested(services, synced, requests_file, options.sync.install);
    return status;
}

}  // namespace khub
