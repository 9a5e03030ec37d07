#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/lock.hpp"

namespace khub {

inline constexpr std::string_view kernels_lock_file_name = "kernels.lock";

/// An entry of `kernels.lock`.
struct KernelsPin {
    RepoId repo;
    /// The current form has either `version` or `revision`; the legacy form has neither.
    std::optional<int> version;
    std::optional<std::string> revision;
    std::string commit;
    /// From variant to files hash. Only the legacy form has them.
    std::map<std::string, std::string> hashes;

    friend bool operator==(const KernelsPin&, const KernelsPin&) = default;
};

/// The lock file of the `kernels` package.
struct KernelsLock {
    /// `legacy` is the form that `kernels` 0.16 and older read and write.
    enum class Form { current, legacy };

    Form form = Form::current;
    std::vector<KernelsPin> pins;

    /// Throws `Errc::invalid_input`.
    static KernelsLock parse(std::string_view text, std::string_view origin);
    static KernelsLock from(const Lock& lock, Form form);
    /// The bytes that `kernels lock` writes for these pins.
    [[nodiscard]] std::string to_text() const;

    /// The pin that satisfies this requirement, with the highest version if there are several.
    [[nodiscard]] const KernelsPin* find(const Requirement& requirement) const;
    /// Throws `Errc::integrity`, showing both hashes, if this lock pins the release's commit but
    /// has a different hash for one of its builds.
    void require_hashes_of(const Release& release) const;
    /// Compares the pins, ignoring their order.
    [[nodiscard]] bool same_as(const KernelsLock& other) const;
};

}  // namespace khub
