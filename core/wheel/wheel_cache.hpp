#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/atomic_file.hpp"

namespace khub {

/// Downloaded wheels, keyed by hash, so that a changed environment or another target needs no
/// second download. Over a size limit, the least recently used wheels are removed. If the user's
/// cache is read-only, wheels last only as long as this object.
class WheelCache {
public:
    WheelCache();

    /// Hashes the cached wheel again before returning it.
    [[nodiscard]] std::optional<fs::path> find(const std::string& sha256,
                                               const std::string& file) const;
    /// A private folder, from which `keep` can take a file.
    const fs::path& staging();
    fs::path keep(const fs::path& staged, const std::string& sha256);

private:
    fs::path folder_ = default_folder();
    std::optional<TempDir> staging_;

    static fs::path default_folder();
    void trim() const;
};

std::string sha256_of_wheel(const fs::path& file);

}  // namespace khub
