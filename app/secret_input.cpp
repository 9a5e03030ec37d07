#include "secret_input.hpp"

#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {
namespace {

constexpr int max_secret_bytes = 8192;
constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};

// Global, since a signal handler has no other way to it.
termios visible_terminal;

void restore_and_end(int signal) {
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &visible_terminal);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

/// Hides what is typed while it lives. `getpass` would also turn Ctrl-C off.
class HiddenTyping {
public:
    HiddenTyping() {
        tcgetattr(STDIN_FILENO, &visible_terminal);
        for (std::size_t i = 0; i < ending_signals.size(); ++i) {
            handlers_[i] = std::signal(ending_signals[i], restore_and_end);
        }
        termios hidden = visible_terminal;
        hidden.c_lflag = (hidden.c_lflag & ~static_cast<tcflag_t>(ECHO)) | ECHONL;
        tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
    }
    HiddenTyping(const HiddenTyping&) = delete;
    HiddenTyping& operator=(const HiddenTyping&) = delete;

    ~HiddenTyping() {
        tcsetattr(STDIN_FILENO, TCSANOW, &visible_terminal);
        for (std::size_t i = 0; i < ending_signals.size(); ++i) {
            std::signal(ending_signals[i], handlers_[i]);
        }
    }

private:
    std::array<void (*)(int), ending_signals.size()> handlers_{};
};

}  // namespace

std::string read_secret_line(const std::string& prompt) {
    std::optional<HiddenTyping> hidden;
    if (isatty(STDIN_FILENO) != 0) {
        hidden.emplace();
        std::fputs(printable(prompt).c_str(), stderr);
    }
    std::array<char, max_secret_bytes + 2> buffer{};
    if (std::fgets(buffer.data(), static_cast<int>(buffer.size()), stdin) == nullptr) {
        return {};
    }
    std::string line = buffer.data();
    if (line.size() > max_secret_bytes && !line.ends_with('\n')) {
        throw Error(Errc::usage, "the line on stdin is too long for a token");
    }
    return line;
}

}  // namespace khub
