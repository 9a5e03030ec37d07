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

/// An archive may expand to this much, and `max_expansion_ratio` times its own size beyond that.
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
    /// More than `limit` is `Errc::invalid_input`.
    [[nodiscard]] std::string read(std::size_t limit) const;
};

/// What is left of the limits above for one wheel or image. Any thread may spend it.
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
    /// Both as the archive spells them, so neither is safe to use.
    std::string path;
    std::string target;
    /// As declared; no more than this is ever read.
    std::uint64_t size = 0;
    /// Its holes take no room in the archive, and no time to pass over.
    bool is_sparse = false;
};

/// Reads someone else's zip or tar file, plain or with gzip or zstd, member by member. Damage is
/// `Errc::invalid_input`.
class ArchiveStream {
public:
    enum class Format { tar, zip };

    /// A zip must be a whole file.
    ArchiveStream(const Extent& extent, Format format);
    ArchiveStream(const ArchiveStream&) = delete;
    ArchiveStream& operator=(const ArchiveStream&) = delete;
    ~ArchiveStream();

    /// Nothing at the end.
    std::optional<ArchiveMember> next();
    /// The first bytes of the current file, which the next two still give.
    std::string_view head();
    /// For a small file.
    std::string read();
    /// Makes a new file, with holes for long runs of zeros.
    void copy_to(const fs::path& destination);

    [[nodiscard]] bool is_compressed() const;
    /// How far it has come in the expanded bytes. After `next`, that is where the member's start.
    [[nodiscard]] std::uint64_t position() const;
    /// Called with the number of stored bytes that were just read or passed over.
    void on_progress(std::function<void(std::uint64_t)> callback);

private:
    class State;
    std::unique_ptr<State> state_;
};

/// Whether a scan may read this file. The others are never written to disk.
bool is_worth_unpacking(const ArchiveMember& member, ArchiveStream& stream);

}  // namespace khub
