#include "base/process.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/error.hpp"

extern char** environ;

namespace khub {

namespace {

using Clock = std::chrono::steady_clock;

/// A program's path, arguments and environment, in the form that the system calls want.
class Invocation {
public:
    explicit Invocation(const ProcessOptions& options) : arguments_(options.arguments) {
        const auto found = find_program(arguments_.at(0));
        if (!found) {
            throw os_error("run", arguments_[0], path_exists(arguments_[0]) ? EACCES : ENOENT);
        }
        program = fs::absolute(*found);
        if (!options.folder.empty()) {
            start_in(options.folder);
        }
        for (char** entry = environ; *entry != nullptr; ++entry) {
            variables_.emplace_back(*entry);
        }
        for (const auto& [name, value] : options.variables) {
            const std::string prefix = name + "=";
            std::erase_if(variables_,
                          [&](const std::string& old) { return old.starts_with(prefix); });
            variables_.push_back(prefix + value);
        }
        argv = pointers_to(arguments_);
        envp = pointers_to(variables_);
    }

    fs::path program;
    std::vector<char*> argv;
    std::vector<char*> envp;

private:
    /// Before glibc 2.29, `posix_spawn` cannot change the working folder, so a shell does that. The
    /// folder and the arguments are passed as the shell's parameters, never inside its script.
    void start_in(const fs::path& folder) {
        if (access((folder / ".").c_str(), X_OK) != 0) {
            throw os_error("enter", folder.string(), errno);
        }
        arguments_[0] = program.string();
        arguments_.insert(arguments_.begin(), {"sh", "-c", R"(cd -P "$0" && exec "$@")",
                                               fs::absolute(folder).string()});
        program = "/bin/sh";
    }

    static std::vector<char*> pointers_to(Strings& words) {
        std::vector<char*> pointers;
        for (std::string& word : words) {
            pointers.push_back(word.data());
        }
        pointers.push_back(nullptr);
        return pointers;
    }

    Strings arguments_;
    Strings variables_;
};

struct Pipe {
    Pipe() {
        std::array<int, 2> ends{};
#ifdef __APPLE__
        const bool made = pipe(ends.data()) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
                          fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#else
        const bool made = pipe2(ends.data(), O_CLOEXEC) == 0;
#endif
        if (!made) {
            throw os_error("create", "a pipe", errno);
        }
        reader = File(ends[0]);
        writer = File(ends[1]);
    }

    File reader;
    File writer;
};

pid_t spawn(const ProcessOptions& options, int in, int out, int err) {
    const Invocation invocation(options);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (in >= 0) {
        posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    } else {
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    // If we ignore SIGPIPE, the child would inherit that, so restore the default action.
    sigset_t restored;
    sigemptyset(&restored);
    sigaddset(&restored, SIGPIPE);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &restored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

    pid_t child = 0;
    const int problem = posix_spawn(&child, invocation.program.c_str(), &actions, &attributes,
                                    invocation.argv.data(), invocation.envp.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (problem != 0) {
        throw os_error("run", options.arguments[0], problem);
    }
    return child;
}

/// Starts the child, and hands it its input.
pid_t spawn_and_feed(const ProcessOptions& options, int out, int err) {
    if (!options.input) {
        return spawn(options, -1, out, err);
    }
    // Unlike a pipe, a socket can be written without a SIGPIPE if the child has already ended.
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw os_error("create", "a pipe", errno);
    }
    const File ours(ends[0]);
    const pid_t child = spawn(options, File(ends[1]).descriptor(), out, err);
    const std::string input = options.input();
    for (std::string_view rest = input; !rest.empty();) {
        const ssize_t count = send(ours.descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) {
            break;
        }
        rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return child;
}

/// Reads both pipes until they close or the deadline passes.
void collect(const Pipe& out, const Pipe& err, std::optional<Clock::time_point> deadline,
             ProcessResult& result) {
    std::array<pollfd, 2> waits = {
        {{out.reader.descriptor(), POLLIN, 0}, {err.reader.descriptor(), POLLIN, 0}}};
    std::array<char, 16384> buffer{};
    while (waits[0].fd >= 0 || waits[1].fd >= 0) {
        int patience = -1;
        if (deadline) {
            patience = static_cast<int>(
                std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now()).count());
            if (patience <= 0) {
                return;
            }
        }
        if (poll(waits.data(), waits.size(), patience) <= 0) {
            continue;
        }
        for (pollfd& wait : waits) {
            if (wait.revents == 0) {
                continue;
            }
            const ssize_t count = read(wait.fd, buffer.data(), buffer.size());
            std::string& text = &wait == waits.data() ? result.out : result.err;
            if (count > 0 && text.size() < max_read_bytes) {
                text.append(buffer.data(), count);
            } else if (count == 0 || (count < 0 && errno != EINTR)) {
                wait.fd = -1;
            }
        }
    }
}

void await(pid_t child, std::optional<Clock::time_point> deadline, ProcessResult& result) {
    using namespace std::chrono_literals;
    int status = 0;
    for (auto pause = 50us;; pause = std::min<std::chrono::microseconds>(pause * 2, 20ms)) {
        const pid_t ended = waitpid(child, &status, deadline ? WNOHANG : 0);
        if (ended == child) {
            break;
        }
        if (ended < 0 && errno != EINTR) {
            throw os_error("wait for", "a child process", errno);
        }
        if (deadline && Clock::now() >= *deadline) {
            // A process stuck in a driver may outlive even SIGKILL, so this wait is bounded too.
            if (result.timed_out) {
                return;
            }
            kill(child, SIGKILL);
            result.timed_out = true;
            deadline = Clock::now() + 1s;
        }
        std::this_thread::sleep_for(pause);
    }
    if (WIFSIGNALED(status)) {
        result.signal = WTERMSIG(status);
    } else if (!result.timed_out) {
        result.status = WEXITSTATUS(status);
    }
}

}  // namespace

std::optional<std::string> get_variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<std::string> get_nonempty_variable(const char* name) {
    const auto value = get_variable(name);
    return value && !value->empty() ? value : std::nullopt;
}

fs::path home_folder() {
    if (const auto home = get_nonempty_variable("HOME")) {
        return *home;
    }
    const passwd* account = getpwuid(getuid());
    return account != nullptr ? account->pw_dir : "/";
}

fs::path executable_path() {
#ifdef __APPLE__
    std::array<char, 4096> self{};
    std::uint32_t size = self.size();
    _NSGetExecutablePath(self.data(), &size);
    return fs::canonical(self.data());
#else
    std::error_code problem;
    fs::path path = fs::read_symlink("/proc/self/exe", problem);
    if (problem) {
        throw os_error("read", "/proc/self/exe", problem.value()).with_hint("mount /proc");
    }
    return path;
#endif
}

std::optional<fs::path> find_program(const std::string& name) {
    const Strings folders = contains(name, "/")
                                ? Strings{""}
                                : split(get_variable("PATH").value_or("/usr/bin:/bin"), ':');
    for (const std::string& folder : folders) {
        fs::path path = fs::path(folder) / name;
        if (is_file(path) && access(path.c_str(), X_OK) == 0) {
            return path;
        }
    }
    return std::nullopt;
}

std::string ProcessResult::ending() const {
    if (timed_out) {
        return "timed out";
    }
    return signal != 0 ? fmt::format("was killed by {}", strsignal(signal))
                       : fmt::format("exited with status {}", status);
}

ProcessResult run_process(const ProcessOptions& options) {
    const auto deadline_from_now = [&options] {
        return options.time_limit ? std::optional(Clock::now() + *options.time_limit)
                                  : std::nullopt;
    };
    ProcessResult result;
    if (options.output == ProcessOptions::Output::to_stderr) {
        const pid_t child = spawn_and_feed(options, STDERR_FILENO, STDERR_FILENO);
        await(child, deadline_from_now(), result);
        return result;
    }
    Pipe out;
    Pipe err;
    const pid_t child = spawn_and_feed(options, out.writer.descriptor(), err.writer.descriptor());
    const auto deadline = deadline_from_now();
    out.writer.close();
    err.writer.close();
    collect(out, err, deadline, result);
    await(child, deadline, result);
    return result;
}

void exec_process(const ProcessOptions& options) {
    const Invocation invocation(options);
    std::signal(SIGPIPE, SIG_DFL);
    execve(invocation.program.c_str(), invocation.argv.data(), invocation.envp.data());
    throw os_error("run", options.arguments[0], errno);
}

SharedLibrary::SharedLibrary(std::string name)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
        throw Error(Errc::failure, fmt::format("cannot load `{}`: {}", name_, dlerror()));
    }
}

void* SharedLibrary::address(const char* symbol, bool required) const {
    void* found = dlsym(handle_, symbol);
    if (found == nullptr && required) {
        throw Error(Errc::failure, fmt::format("`{}` lacks the function `{}`", name_, symbol));
    }
    return found;
}

}  // namespace khub
