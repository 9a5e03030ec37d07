#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/files.hpp"
#include "base/process.hpp"

namespace khub {

#ifdef KHUB_PORTABLE
#define KHUB_ARCHIVE_ADDRESS(symbol) &(symbol)
#else
#define KHUB_ARCHIVE_ADDRESS(symbol) library.require<decltype(symbol)>(#symbol)
#endif
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared.
#define KHUB_ARCHIVE_FUNCTION(name) \
    std::add_pointer_t<decltype(archive_##name)> name = KHUB_ARCHIVE_ADDRESS(archive_##name)
// NOLINTEND(bugprone-macro-parentheses)

struct Libarchive {
#ifndef KHUB_PORTABLE
    static SharedLibrary open();
    SharedLibrary library = open();
#endif
    KHUB_ARCHIVE_FUNCTION(error_string);
    KHUB_ARCHIVE_FUNCTION(entry_new);
    KHUB_ARCHIVE_FUNCTION(entry_free);
    KHUB_ARCHIVE_FUNCTION(entry_set_pathname);
    KHUB_ARCHIVE_FUNCTION(entry_set_size);
    KHUB_ARCHIVE_FUNCTION(entry_set_mode);
    KHUB_ARCHIVE_FUNCTION(entry_pathname);
    KHUB_ARCHIVE_FUNCTION(entry_size);
    KHUB_ARCHIVE_FUNCTION(entry_filetype);
    KHUB_ARCHIVE_FUNCTION(entry_hardlink);
    KHUB_ARCHIVE_FUNCTION(entry_sparse_count);
    KHUB_ARCHIVE_FUNCTION(write_new);
    KHUB_ARCHIVE_FUNCTION(write_free);
    KHUB_ARCHIVE_FUNCTION(write_set_format_pax_restricted);
    KHUB_ARCHIVE_FUNCTION(write_set_format_zip);
    KHUB_ARCHIVE_FUNCTION(write_add_filter_zstd);
    KHUB_ARCHIVE_FUNCTION(write_add_filter_gzip);
    KHUB_ARCHIVE_FUNCTION(write_set_options);
    KHUB_ARCHIVE_FUNCTION(entry_set_symlink);
    KHUB_ARCHIVE_FUNCTION(write_set_bytes_in_last_block);
    KHUB_ARCHIVE_FUNCTION(write_open_fd);
    KHUB_ARCHIVE_FUNCTION(write_header);
    KHUB_ARCHIVE_FUNCTION(write_data);
    KHUB_ARCHIVE_FUNCTION(write_close);
    KHUB_ARCHIVE_FUNCTION(read_new);
    KHUB_ARCHIVE_FUNCTION(read_free);
    KHUB_ARCHIVE_FUNCTION(read_support_format_tar);
    KHUB_ARCHIVE_FUNCTION(read_support_format_raw);
    KHUB_ARCHIVE_FUNCTION(read_support_filter_zstd);
    KHUB_ARCHIVE_FUNCTION(read_support_format_zip_seekable);
    KHUB_ARCHIVE_FUNCTION(read_open_fd);
    KHUB_ARCHIVE_FUNCTION(read_open_memory);
    KHUB_ARCHIVE_FUNCTION(read_next_header);
    KHUB_ARCHIVE_FUNCTION(read_data);
    KHUB_ARCHIVE_FUNCTION(read_data_block);
    KHUB_ARCHIVE_FUNCTION(read_open2);
    KHUB_ARCHIVE_FUNCTION(read_support_filter_gzip);
    KHUB_ARCHIVE_FUNCTION(entry_symlink);
    KHUB_ARCHIVE_FUNCTION(filter_bytes);
    KHUB_ARCHIVE_FUNCTION(filter_code);
    decltype(archive_errno)* error_number = KHUB_ARCHIVE_ADDRESS(archive_errno);
};

#undef KHUB_ARCHIVE_ADDRESS
#undef KHUB_ARCHIVE_FUNCTION

/// Loads the system's libarchive on first use, because loading it at startup would slow down every
/// command. The portable build has libarchive compiled in, for tar, zip, gzip and zstd.
const Libarchive& libarchive();

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

/// Extracts the files of an in-memory zip archive whose names are safe, relative and `wanted`.
/// Returns nothing if the archive is damaged, or if those files total more than `limit` bytes.
std::optional<std::map<std::string, std::string>> read_zip_members(
    std::string_view zip, const std::function<bool(std::string_view)>& wanted, std::size_t limit);

/// The Python files of a build that ships them in a zip archive; empty for any other build.
std::map<std::string, std::string> read_zipped_sources(const fs::path& build);

/// Times, owners and modes are fixed, so the same files in the same order give the same bytes.
/// Nothing appears at the destination before `commit`.
class ArchiveWriter {
public:
    enum class Format { tar_zstd, tar_gzip, zip };

    explicit ArchiveWriter(const fs::path& destination, Format format = Format::tar_zstd);
    ArchiveWriter(const ArchiveWriter&) = delete;
    ArchiveWriter& operator=(const ArchiveWriter&) = delete;
    ~ArchiveWriter();

    void add_bytes(const std::string& name, std::string_view bytes);
    void add_folder(const std::string& name);
    void add_symlink(const std::string& name, const std::string& target);
    /// Returns the SHA-256, in hex, of the bytes that were written.
    std::string add_file(const std::string& name, const fs::path& source);
    void commit();

private:
    class State;
    std::unique_ptr<State> state_;
};

struct ArchiveEntry {
    std::string name;
    std::uint64_t size = 0;
};

/// Reads a tar.zst from start to end, and creates no file. Damage, and any entry but a plain file
/// or a folder with a safe relative name, is `Errc::integrity`.
class ArchiveReader {
public:
    explicit ArchiveReader(const fs::path& path);
    ArchiveReader(const ArchiveReader&) = delete;
    ArchiveReader& operator=(const ArchiveReader&) = delete;
    ~ArchiveReader();

    /// The next file, or nothing at the end.
    std::optional<ArchiveEntry> next();
    /// Reads from the current file; 0 at its end.
    std::size_t read(char* buffer, std::size_t capacity);

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace khub
