#include "wheel/zip_metadata.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/atomic_file.hpp"
#include "scan/archive_stream.hpp"

namespace khub {
namespace {

// The fixed sizes of a zip's records, and the offsets of their fields (APPNOTE.TXT, 4.3).
constexpr std::size_t zip_end_bytes = 22;
constexpr std::size_t zip_entry_bytes = 46;
constexpr std::size_t zip_header_bytes = 30;
constexpr std::size_t end_directory_size = 12;
constexpr std::size_t end_directory_offset = 16;
constexpr std::size_t entry_stored_size = 20;
constexpr std::size_t entry_name_size = 28;
constexpr std::size_t entry_extra_size = 30;
constexpr std::size_t entry_comment_size = 32;
constexpr std::size_t entry_offset = 42;
/// Enough for the end record, whose comment can be 64 KiB, and for most central directories.
constexpr std::uint64_t zip_tail_bytes = 256 << 10;
/// Room for a member's extra field and data descriptor, whose sizes are not in the directory.
constexpr std::uint64_t zip_slack_bytes = 1024;

bool is_metadata_member(std::string_view path) {
    return path.ends_with(".dist-info/METADATA") && std::ranges::count(path, '/') == 1;
}

/// Bytes beyond the end count as 0.
std::uint64_t zip_number(std::string_view bytes, std::size_t at, std::size_t width) {
    std::uint64_t number = 0;
    for (std::size_t index = 0; index < width && at + index < bytes.size(); ++index) {
        number |= std::uint64_t{static_cast<unsigned char>(bytes[at + index])} << (8 * index);
    }
    return number;
}

void set_zip_number(std::string& bytes, std::size_t at, std::uint64_t number) {
    for (std::size_t index = 0; index < 4; ++index) {
        bytes[at + index] = static_cast<char>(number >> (8 * index));
    }
}

/// Returns the directory's entry for `METADATA`; empty if there is none.
std::string_view find_metadata_entry(std::string_view directory) {
    while (directory.size() >= zip_entry_bytes && directory.starts_with("PK\1\2")) {
        const std::uint64_t name_size = zip_number(directory, entry_name_size, 2);
        const std::string_view entry = directory.substr(
            0, zip_entry_bytes + name_size + zip_number(directory, entry_extra_size, 2) +
                   zip_number(directory, entry_comment_size, 2));
        if (is_metadata_member(entry.substr(zip_entry_bytes, name_size))) {
            return entry;
        }
        directory.remove_prefix(entry.size());
    }
    return {};
}

/// Wraps one member in a zip of its own, so that libarchive can expand and check it.
std::string zip_of_member(const std::string& member, std::string entry) {
    std::string end("PK\5\6\0\0\0\0\1\0\1\0", end_directory_size);
    end.resize(zip_end_bytes);
    set_zip_number(end, end_directory_size, entry.size());
    set_zip_number(end, end_directory_offset, member.size());
    set_zip_number(entry, entry_offset, 0);
    return member + entry + end;
}

}  // namespace

std::string read_wheel_metadata(const fs::path& wheel) {
    ArchiveStream stream(Extent::whole(wheel, wheel.filename()), ArchiveStream::Format::zip);
    while (const auto member = stream.next()) {
        if (is_metadata_member(member->path) && member->size <= max_wheel_metadata_bytes) {
            return stream.read();
        }
    }
    throw Error(Errc::invalid_input,
                fmt::format("it has no `NAME-VERSION.dist-info/METADATA` of up to {}",
                            format_size(max_wheel_metadata_bytes)));
}

std::optional<std::string> read_wheel_metadata(std::uint64_t size,
                                               const std::function<std::string(ByteRange)>& read) {
    const std::uint64_t tail_start = size - std::min(size, zip_tail_bytes);
    const std::string tail = read({tail_start, size - tail_start});
    const auto part = [&](std::uint64_t offset, std::uint64_t length) {
        if (offset >= size || length == 0 || length > max_wheel_metadata_bytes) {
            return std::string();
        }
        return offset >= tail_start ? tail.substr(offset - tail_start, length)
                                    : read({offset, std::min(length, size - offset)});
    };
    const std::size_t end = tail.rfind("PK\5\6");
    if (end == std::string::npos || tail.size() != size - tail_start) {
        return std::nullopt;
    }
    const std::string directory = part(zip_number(tail, end + end_directory_offset, 4),
                                       zip_number(tail, end + end_directory_size, 4));
    const std::string entry(find_metadata_entry(directory));
    if (entry.empty()) {
        return std::nullopt;
    }
    const std::string member =
        part(zip_number(entry, entry_offset, 4), zip_header_bytes + entry.size() + zip_slack_bytes +
                                                     zip_number(entry, entry_stored_size, 4));
    try {
        const TempDir folder;
        return read_wheel_metadata(folder.write("part.zip", zip_of_member(member, entry)));
    } catch (const Error& error) {
        error.rethrow_unless(Errc::invalid_input);
        return std::nullopt;
    }
}

}  // namespace khub
