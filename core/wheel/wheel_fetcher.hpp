#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "wheel/candidates.hpp"
#include "wheel/wheel_cache.hpp"

namespace khub {

inline constexpr std::uint64_t max_wheel_bytes = std::uint64_t{16} << 30;

/// Gets one candidate's metadata and bytes as cheaply as possible, and remembers what it learns
/// about the address. Throws `Errc::integrity` if a listed hash does not match.
class WheelFetcher {
public:
    /// Recalls what earlier runs learnt. Without a listed SHA-256, that takes a HEAD request.
    WheelFetcher(HttpClient& http, WheelCache& cache, Reporter& reporter,
                 const WheelCandidate& candidate);

    /// The metadata, if an earlier run, the index's metadata file or a local wheel provides it
    /// without downloading the wheel.
    const std::optional<PackageMetadata>& known_metadata();
    /// Whether this run or an earlier run has downloaded the wheel.
    [[nodiscard]] bool was_downloaded() const { return !sha256_.empty() && !is_local(); }
    [[nodiscard]] bool is_local() const { return !listed_.address.url(); }
    /// The hash of the wheel's actual bytes; empty if they have never been read.
    const std::string& sha256();

    /// The wheel's file, if it is available without a download.
    std::optional<fs::path> find_file();
    /// For a large wheel, first tries to read the metadata with range requests, and returns nothing
    /// if `is_wanted` rejects that metadata.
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
    /// The response headers that change when the file on the server changes.
    std::string validator_;
};

}  // namespace khub
