#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"

namespace khub {

/// An archive may expand to this many bytes plus `max_expansion_ratio` times its own size.
inline constexpr std::uint64_t free_expansion_bytes = std::uint64_t{2} << 30;
inline constexpr std::uint64_t max_expansion_ratio = 200;
inline constexpr std::uint64_t max_archive_members = 2'000'000;
inline constexpr std::size_t max_member_path_bytes = 4096;

/// A run of bytes in a file, such as a layer inside a `docker save` archive.
struct Extent {
    fs::path file;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    /// For messages.
    std::string name;

    static Extent whole(const fs::path& file, std::string name);
    /// Throws `Errc::invalid_input` if the extent is larger than `limit`.
    [[nodiscard]] std::string read(std::size_t limit) const;
};

/// Tracks one wheel or image against the limits above. Thread-safe.
class ExpansionBudget {
public:
    ExpansionBudget(std::string name, std::uint64_t stored_bytes);

    /// Throws `Errc::invalid_input` once a limit is passed.
    void spend(std::uint64_t bytes, std::uint64_t members);

private:
    std::string name_;
    std::uint64_t max_bytes_;
    std::atomic<std::uint64_t> bytes_ = 0;
    std::atomic<std::uint64_t> members_ = 0;
};

struct ArchiveMember {
    enum class Type : std::uint8_t { file, folder, symlink, hard_link, other };

    Type type = Type::other;
    /// `path` and `target` come straight from the archive, so neither is safe to use as a path.
    std::string path;
    std::string target;
    /// The declared size. No more than this is ever read.
    std::uint64_t size = 0;
    /// A sparse file's holes take no room in the archive, and no time to skip.
    bool is_sparse = false;
};

/// Reads an untrusted zip or tar file (plain, gzip or zstd) member by member. Throws
/// `Errc::invalid_input` for a damaged archive.
class ArchiveStream {
public:
    enum class Format { tar, zip };

    /// For a zip, the extent must be the whole file.
    ArchiveStream(const Extent& extent, Format format);
    ArchiveStream(const ArchiveStream&) = delete;
    ArchiveStream& operator=(const ArchiveStream&) = delete;
    ~ArchiveStream();

    /// Returns nothing after the last member.
    std::optional<ArchiveMember> next();
    /// Peeks at the current file's first bytes. `read` and `copy_to` still include them.
    std::string_view head();
    /// Reads the current file into memory, so use it only for small files.
    std::string read();
    /// Writes the current file to `destination`, with holes for long runs of zeros.
    void copy_to(const fs::path& destination);

    [[nodiscard]] bool is_compressed() const;
    /// The offset in the uncompressed stream. Just after `next`, it is the start of the member's
    /// data.
    [[nodiscard]] std::uint64_t position() const;
    /// The callback gets the number of stored bytes that were just read or skipped.
    void on_progress(std::function<void(std::uint64_t)> callback);

private:
    class State;
    std::unique_ptr<State> state_;
};

/// Whether a scan might read this file. Other files are never written to disk.
bool is_worth_unpacking(const ArchiveMember& member, ArchiveStream& stream);

}  // namespace khub
