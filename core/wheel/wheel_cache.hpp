#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/atomic_file.hpp"

namespace khub {

/// Wheels that were downloaded, by their hashes, so that a changed environment or another target
/// costs no second download. Past a size, those that were used longest ago go. If the user's cache
/// cannot be written, they last as long as this object.
class WheelCache {
public:
    /// A wheel is not trusted for being here: its bytes are hashed again.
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
