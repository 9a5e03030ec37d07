#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "wheel/candidates.hpp"
#include "wheel/wheel_cache.hpp"

namespace khub {

inline constexpr std::uint64_t max_wheel_bytes = std::uint64_t{16} << 30;

/// Gets the metadata and the bytes of one candidate, as cheaply as it can, and remembers what it
/// learnt about that address. A listed hash that does not hold is `Errc::integrity`.
class WheelFetcher {
public:
    /// It recalls what earlier runs learnt. Without a listed SHA-256, that takes a HEAD request.
    WheelFetcher(HttpClient& http, WheelCache& cache, Reporter& reporter,
                 const WheelCandidate& candidate);

    /// Without a download: from an earlier run, the index's file, or a local wheel.
    const std::optional<PackageMetadata>& known_metadata();
    /// Whether this or an earlier run has downloaded it.
    [[nodiscard]] bool was_downloaded() const { return !sha256_.empty() && !is_local(); }
    [[nodiscard]] bool is_local() const { return !listed_.address.url(); }
    /// Of bytes that were seen; empty if none were.
    const std::string& sha256();

    /// The file, if that takes no download.
    std::optional<fs::path> find_file();
    /// Nothing if the wheel is large, its metadata could be read by ranges instead, and `is_wanted`
    /// said no to that.
    std::optional<fs::path> download(
        const std::function<bool(const PackageMetadata&)>& is_wanted = {});

private:
    [[nodiscard]] std::string memo_key() const;
    void remember() const;
    void fetch_metadata_file();
    void fetch_metadata_by_ranges(std::uint64_t size);

    HttpClient& http_;
    WheelCache& cache_;
    Reporter& reporter_;
    const ListedWheel& listed_;
    const WheelSource& source_;
    std::optional<PackageMetadata> metadata_;
    std::string sha256_;
    /// The headers by which the server would show that the file changed.
    std::string validator_;
};

}  // namespace khub
