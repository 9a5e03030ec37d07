#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

namespace khub {

/// Why something failed. The names are public: they are `error.code` in `--json` output.
enum class Errc {
    failure,
    io,
    usage,
    invalid_input,
    not_found,
    no_matching_build,
    link_check,
    network,
    unauthorized,
    offline,
    integrity,
    untrusted,
    publish_check,
    lock_outdated,
    yanked,
};

std::string_view to_string(Errc code);

/// The process's exit status for a failure of this kind.
int exit_status(Errc code);

/// The one exception that khub throws: what happened, details, and a next step.
class Error : public std::exception {
public:
    Error(Errc code, std::string message);

    [[nodiscard]] Error with_note(std::string note) const;
    [[nodiscard]] Error with_notes(const std::vector<std::string>& notes) const;
    [[nodiscard]] Error with_hint(std::string hint) const;
    [[nodiscard]] Error with_code(Errc code) const;
    /// Marks a network error as one where no connection could be made at all.
    [[nodiscard]] Error as_unreachable() const;
    /// Marks the error as the refusal of a build that is validly signed, but for another version.
    [[nodiscard]] Error as_misplaced() const;
    /// Puts `context: ` before the message.
    [[nodiscard]] Error with_context(std::string_view context) const;

    /// Rethrows the current exception unless it has this code. Call it only in a `catch` block.
    void rethrow_unless(Errc code) const {
        if (code_ != code) {
            throw;
        }
    }

    [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }
    [[nodiscard]] Errc code() const { return code_; }
    [[nodiscard]] const std::string& message() const { return message_; }
    [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
    [[nodiscard]] const std::string& hint() const { return hint_; }

    /// The `errno` behind an `os_error`, else 0.
    [[nodiscard]] int os_code() const { return os_code_; }
    /// Whether the system itself failed, for example by running out of memory. Such an error says
    /// nothing about the file being used.
    [[nodiscard]] bool is_system_fault() const;
    [[nodiscard]] bool is_unreachable() const { return is_unreachable_; }
    [[nodiscard]] bool is_misplaced() const { return is_misplaced_; }

private:
    friend Error os_error(std::string_view action, std::string_view subject, int number);

    Errc code_;
    int os_code_ = 0;
    bool is_unreachable_ = false;
    bool is_misplaced_ = false;
    std::string message_;
    std::vector<std::string> notes_;
    std::string hint_;
};

/// "cannot ACTION `SUBJECT`: REASON", where `number` is an `errno`.
Error os_error(std::string_view action, std::string_view subject, int number);

/// How the core talks to the user while it works. Any thread may call it. This base class discards
/// every message.
class Reporter {
public:
    virtual ~Reporter() = default;

    virtual void warning(std::string_view /*message*/) {}
    /// Shown by default, and hidden by `-q`.
    virtual void note(std::string_view /*message*/) {}
    /// Shown only with `-v`.
    virtual void detail(std::string_view /*message*/) {}
    /// Moves the progress bar named `label`, which ends when `done` reaches `total`.
    virtual void progress(std::string_view /*label*/, std::uint64_t /*done*/,
                          std::uint64_t /*total*/) {}
};

}  // namespace khub
