#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <memory>
#include <type_traits>
#include "base/shared_library.hpp"

namespace khub {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared.
#define KHUB_ARCHIVE_FUNCTION(name)                     \
    std::add_pointer_t<decltype(archive_##name)> name = \
        library.require<decltype(archive_##name)>("archive_" #name)
// NOLINTEND(bugprone-macro-parentheses)

struct Libarchive {
    SharedLibrary library;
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
    KHUB_ARCHIVE_FUNCTION(write_add_filter_zstd);
    KHUB_ARCHIVE_FUNCTION(write_set_bytes_in_last_block);
    KHUB_ARCHIVE_FUNCTION(write_open_fd);
    KHUB_ARCHIVE_FUNCTION(write_header);
    KHUB_ARCHIVE_FUNCTION(write_data);
    KHUB_ARCHIVE_FUNCTION(write_close);
    KHUB_ARCHIVE_FUNCTION(read_new);
    KHUB_ARCHIVE_FUNCTION(read_free);
    KHUB_ARCHIVE_FUNCTION(read_support_format_tar);
    KHUB_ARCHIVE_FUNCTION(read_support_filter_zstd);
    KHUB_ARCHIVE_FUNCTION(read_support_format_zip_seekable);
    KHUB_ARCHIVE_FUNCTION(read_open_fd);
    KHUB_ARCHIVE_FUNCTION(read_open_memory);
    KHUB_ARCHIVE_FUNCTION(read_next_header);
    KHUB_ARCHIVE_FUNCTION(read_data);
    decltype(archive_errno)* error_number =
        library.require<decltype(archive_errno)>("archive_errno");
};

#undef KHUB_ARCHIVE_FUNCTION

/// Opened on first use: linking it would slow down every start.
const Libarchive& libarchive();

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

}  // namespace khub
