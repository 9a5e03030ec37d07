#include "console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <map>
#include <mutex>
#include <set>

#include "base/json.hpp"
#include "base/process.hpp"
#include "layout.hpp"

namespace khub {
namespace {

constexpr std::string_view red = "\x1b[1;31m";
constexpr std::string_view yellow = "\x1b[1;33m";
constexpr std::string_view cyan = "\x1b[1;36m";
constexpr std::string_view plain = "\x1b[0m";

/// 0 for what is not a terminal.
std::size_t terminal_width(int descriptor) {
    constexpr std::size_t usual = 80;
    winsize size{};
    if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) {
        return 0;
    }
    return size.ws_col != 0 ? size.ws_col : usual;
}

/// The `errno` of a failure, or 0.
int write_all(int descriptor, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = write(descriptor, bytes.data(), bytes.size());
        if (count < 0 && errno != EINTR && errno != EAGAIN) {
            return errno;
        }
        bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return 0;
}

void write_result(std::string_view bytes) {
    const int problem = write_all(STDOUT_FILENO, bytes);
    if (problem == EPIPE) {
        // Whoever read us has seen enough: end as other tools do, without a word.
        std::signal(SIGPIPE, SIG_DFL);
        std::raise(SIGPIPE);
    }
    if (problem != 0) {
        throw os_error("write", "standard output", problem);
    }
}

std::string bar_line(const std::string& label, std::uint64_t done, std::uint64_t total,
                     std::size_t width) {
    constexpr std::size_t cells = 20;
    const std::size_t filled =
        static_cast<std::size_t>(static_cast<double>(done) / static_cast<double>(total) * cells);
    const std::string bar = fmt::format(" [{:=<{}}{:<{}}] {} / {}", "", filled, "", cells - filled,
                                        format_size(done), format_size(total));
    const std::string line =
        printable(label.substr(0, width > bar.size() ? width - bar.size() - 1 : 0)) + bar;
    return line.substr(0, width - 1);
}

}  // namespace

struct Console::State {
    /// The cursor rests at the first bar, never hidden, so an interrupt leaves the terminal usable.
    void redraw_bars() {
        constexpr std::size_t most = 8;
        std::string text = "\r\x1b[J";
        std::size_t drawn = 0;
        for (auto bar = bars.begin(); bar != bars.end() && drawn < most; ++bar, ++drawn) {
            text += bar_line(bar->first, bar->second.first, bar->second.second, error_width) + "\n";
        }
        write_all(STDERR_FILENO, drawn > 0 ? fmt::format("{}\x1b[{}A", text, drawn) : text);
        bars_shown = drawn > 0;
        last_drawn = std::chrono::steady_clock::now();
    }

    void clear_bars() {
        if (std::exchange(bars_shown, false)) {
            write_all(STDERR_FILENO, "\r\x1b[J");
        }
    }

    std::mutex mutex;
    std::optional<Value> result;
    bool is_finished = false;
    std::set<std::string, std::less<>> warned;
    std::size_t error_width = terminal_width(STDERR_FILENO);
    bool is_capable = error_width != 0 && get_variable("TERM") != "dumb";
    std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> bars;
    bool bars_shown = false;
    std::chrono::steady_clock::time_point last_drawn;
};

Console::Console(ConsoleOptions options)
    : options_(std::move(options)), state_(std::make_unique<State>()) {}

Console::~Console() {
    state_->clear_bars();
}

void Console::result(Value object) {
    state_->result = std::move(object);
}

void Console::line(std::string_view text) {
    if (!options_.json) {
        raw(printable(text) + "\n");
    }
}

void Console::prose(std::string_view text) {
    line(wrap_text(printable(text), terminal_width(STDOUT_FILENO)));
}

void Console::table(const Strings& headings, const std::vector<Strings>& rows) {
    std::vector<Strings> cells;
    if (!headings.empty()) {
        cells.push_back(headings);
    }
    for (const Strings& row : rows) {
        cells.emplace_back();
        for (const std::string& cell : row) {
            cells.back().push_back(printable(replace_all(cell, "\n", " ")));
        }
    }
    for (const std::string& text :
         lay_out_table(cells, terminal_width(STDOUT_FILENO), !headings.empty())) {
        line(text);
    }
}

void Console::raw(std::string_view bytes) {
    const std::scoped_lock lock(state_->mutex);
    state_->clear_bars();
    write_result(bytes);
}

void Console::say(std::string_view prefix, std::string_view style, std::string_view message) {
    const bool colored =
        options_.color == "always" ||
        (options_.color == "auto" && state_->is_capable && !get_nonempty_variable("NO_COLOR"));
    const std::string label = prefix.empty() ? ""
                              : colored      ? fmt::format("{}{}:{} ", style, prefix, plain)
                                             : fmt::format("{}: ", prefix);
    const std::string text =
        wrap_text(printable(message), state_->error_width, prefix.empty() ? 0 : prefix.size() + 2);
    const std::scoped_lock lock(state_->mutex);
    state_->clear_bars();
    write_all(STDERR_FILENO, fmt::format("{}{}\n", label, text));
}

void Console::warning(std::string_view message) {
    {
        const std::scoped_lock lock(state_->mutex);
        if (!state_->warned.emplace(message).second) {
            return;
        }
    }
    say("warning", yellow, message);
}

void Console::note(std::string_view message) {
    if (!options_.quiet) {
        say("", "", message);
    }
}

void Console::detail(std::string_view message) {
    if (options_.verbose) {
        say("", "", message);
    }
}

void Console::progress(std::string_view label, std::uint64_t done, std::uint64_t total) {
    using namespace std::chrono_literals;
    if (!state_->is_capable || options_.quiet) {
        return;
    }
    const std::scoped_lock lock(state_->mutex);
    if (done < total) {
        state_->bars[std::string(label)] = {done, total};
    } else if (state_->bars.erase(std::string(label)) == 0) {
        return;
    }
    if (done >= total || std::chrono::steady_clock::now() - state_->last_drawn > 80ms) {
        state_->redraw_bars();
    }
}

void Console::finish() {
    if (options_.json && !std::exchange(state_->is_finished, true)) {
        const Value object = state_->result.value_or(Value::object());
        raw(printable_json(to_pretty_json(object, StrayBytes::escape)) + "\n");
    }
}

void Console::fail(const Error& error) {
    std::string text = error.message();
    for (const std::string& note : error.notes()) {
        text += "\n  " + note;
    }
    say("error", red, text);
    if (!error.hint().empty()) {
        say("", "", "");
        say("hint", cyan, error.hint());
    }
    Value object = state_->result.value_or(Value::object());
    object.set("error",
               Value::object({{"code", to_string(error.code())},
                              {"message", text},
                              {"hint", error.hint().empty() ? Value() : Value(error.hint())}}));
    result(std::move(object));
    try {
        finish();
    } catch (const Error&) {
        // Standard output is what failed, and that has been said.
    }
}

}  // namespace khub
