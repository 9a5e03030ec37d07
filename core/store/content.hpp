#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "format/release.hpp"

namespace khub {

inline constexpr std::size_t copy_buffer_bytes = std::size_t{256} << 10;

/// Holds bytes against a listed file's size and id, and takes their SHA-256 in the same pass.
class ContentCheck {
public:
    explicit ContentCheck(const RepoFile& file);

    /// Throws `Errc::integrity` beyond the file's size.
    void update(std::string_view bytes);
    /// Reads on from `source`, up to the offset `end`.
    void update_from(const File& source, std::uint64_t end);
    [[nodiscard]] std::uint64_t size() const { return size_; }

    /// The SHA-256 in hex. Throws `Errc::integrity`, with both ids, for other content.
    std::string finish();

private:
    RepoFile file_;
    Hasher sha256_;
    std::optional<Hasher> git_;
    std::uint64_t size_ = 0;
};

Error too_long_error(const RepoFile& file);

/// The SHA-256 of what lies at `path`, if that is this file's content.
std::optional<std::string> sha256_if_sound(const fs::path& path, const RepoFile& file);

/// Has the system start writing a range (by default, all) to disk, so that a later sync is short.
void start_writeback(const File& file, std::uint64_t offset = 0, std::uint64_t length = 0);

}  // namespace khub
