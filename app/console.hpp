#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/value.hpp"

namespace khub {

struct ConsoleOptions {
    bool json = false;
    bool quiet = false;
    bool verbose = false;
    /// `auto`, `always` or `never`.
    std::string color = "auto";
};

/// All terminal output: results on stdout, talk on stderr. Control characters are escaped here,
/// so callers may pass others' text as it is.
///
/// A command calls `result` once, and `line` or `table` for people; `--json` decides which of the
/// two is printed.
class Console : public Reporter {
public:
    explicit Console(ConsoleOptions options);
    Console(const Console&) = delete;
    Console& operator=(const Console&) = delete;
    ~Console() override;

    [[nodiscard]] bool wants_json() const { return options_.json; }
    [[nodiscard]] bool is_quiet() const { return options_.quiet; }
    [[nodiscard]] bool is_verbose() const { return options_.verbose; }

    /// The command's JSON object, printed when the command ends. If it then throws, the object
    /// gains an `error` member.
    void result(Value object);
    void line(std::string_view text = {});
    /// Sentences, which a terminal gets wrapped between words.
    void prose(std::string_view text);
    /// Aligned columns, which a terminal gets rearranged to fit.
    void table(const Strings& headings, const std::vector<Strings>& rows);
    /// A file's content, byte for byte.
    void raw(std::string_view bytes);

    void warning(std::string_view message) override;
    void note(std::string_view message) override;
    void detail(std::string_view message) override;
    void progress(std::string_view label, std::uint64_t done, std::uint64_t total) override;

    /// For `main`: ends the output of a command that succeeded or failed.
    void finish();
    void fail(const Error& error);

private:
    struct State;

    void say(std::string_view prefix, std::string_view style, std::string_view message);

    ConsoleOptions options_;
    std::unique_ptr<State> state_;
};

}  // namespace khub
