#include "project/run/foreground.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>

#include "base/error.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

constexpr int status_cannot_run = 126;
constexpr int status_not_found = 127;
constexpr int status_of_signal_zero = 128;
constexpr std::array relayed_signals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

std::atomic<pid_t> child_process = 0;

void relay(int signal, siginfo_t* origin, void* /*context*/) {
    // What the terminal sends has no sender, and has reached the child already.
    if (const pid_t child = child_process; child > 0 && origin->si_pid != 0) {
        kill(child, signal);
    }
}

/// While it lives, signals to this process go to the child.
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

/// Returns once the child has become the command, which closes the pipe that would say why not.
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

}  // namespace khub
