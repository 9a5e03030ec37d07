#pragma once

#include <cstdint>
#include <string_view>

namespace khub {

/// How the core talks to the user while it works. Any thread may call it. This base says nothing.
class Reporter {
public:
    virtual ~Reporter() = default;

    virtual void warning(std::string_view /*message*/) {}
    /// Worth knowing; hidden by `-q`.
    virtual void note(std::string_view /*message*/) {}
    /// Shown only with `-v`.
    virtual void detail(std::string_view /*message*/) {}
    /// Moves the progress bar named `label`, which ends when `done` reaches `total`.
    virtual void progress(std::string_view /*label*/, std::uint64_t /*done*/,
                          std::uint64_t /*total*/) {}
};

}  // namespace khub
