#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/reporter.hpp"
#include "format/lock.hpp"

namespace khub {

/// `v2 (b81d0e4c55)`.
std::string describe_pin(const Release& release);

/// A pin that was added, moved or removed.
struct PinChange {
    /// At least one is there.
    std::optional<Release> before;
    std::optional<Release> after;

    [[nodiscard]] const RepoId& repo() const { return (after ? after : before)->repo; }
    /// "Updated acme/gelu v1 (3f2a9c10de) -> v2 (b81d0e4c55)".
    [[nodiscard]] std::string to_string() const;
};

std::vector<PinChange> pin_changes(const Lock& before, const Lock& after);

/// Throws `Errc::untrusted` if a pin that was signed moves to builds that are unsigned or signed by
/// another. With `accept` that is only a warning.
void check_signers(const Lock& before, const Lock& after, bool accept, Reporter& reporter);

}  // namespace khub
