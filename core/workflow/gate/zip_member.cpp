#include "workflow/gate/zip_member.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "base/shared_library.hpp"

namespace khub {

#define KHUB_LIBARCHIVE(function) library.require<decltype(function)>(#function)

std::optional<std::string> read_zip_member(std::string_view zip, std::string_view name,
                                           std::size_t limit) {
    static const SharedLibrary library("libarchive.so.13");
    const std::unique_ptr<archive, int (*)(archive*)> reader(KHUB_LIBARCHIVE(archive_read_new)(),
                                                             KHUB_LIBARCHIVE(archive_read_free));
    KHUB_LIBARCHIVE(archive_read_support_format_zip_seekable)(reader.get());
    if (KHUB_LIBARCHIVE(archive_read_open_memory)(reader.get(), zip.data(), zip.size()) !=
        ARCHIVE_OK) {
        return std::nullopt;
    }
    for (archive_entry* entry = nullptr;;) {
        // A name that the locale cannot spell is a warning, and leaves the entry without a path.
        const int status = KHUB_LIBARCHIVE(archive_read_next_header)(reader.get(), &entry);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
            return std::nullopt;
        }
        const char* path = KHUB_LIBARCHIVE(archive_entry_pathname)(entry);
        if (path != nullptr && path == name) {
            break;
        }
    }
    std::string bytes(limit + 1, '\0');
    const auto size = KHUB_LIBARCHIVE(archive_read_data)(reader.get(), bytes.data(), bytes.size());
    if (size < 0 || static_cast<std::size_t>(size) > limit) {
        return std::nullopt;
    }
    return bytes.substr(0, static_cast<std::size_t>(size));
}

#undef KHUB_LIBARCHIVE

}  // namespace khub
