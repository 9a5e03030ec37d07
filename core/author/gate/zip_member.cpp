#include "author/gate/zip_member.hpp"

#include "store/libarchive.hpp"

namespace khub {

std::optional<std::string> read_zip_member(std::string_view zip, std::string_view name,
                                           std::size_t limit) {
    const Libarchive& api = libarchive();
    const ArchiveHandle reader(api.read_new(), api.read_free);
    api.read_support_format_zip_seekable(reader.get());
    if (api.read_open_memory(reader.get(), zip.data(), zip.size()) != ARCHIVE_OK) {
        return std::nullopt;
    }
    for (archive_entry* entry = nullptr;;) {
        // A name that the locale cannot spell is a warning, and leaves the entry without a path.
        const int status = api.read_next_header(reader.get(), &entry);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
            return std::nullopt;
        }
        const char* path = api.entry_pathname(entry);
        if (path != nullptr && path == name) {
            break;
        }
    }
    std::string bytes(limit + 1, '\0');
    const auto size = api.read_data(reader.get(), bytes.data(), bytes.size());
    if (size < 0 || static_cast<std::size_t>(size) > limit) {
        return std::nullopt;
    }
    return bytes.substr(0, static_cast<std::size_t>(size));
}

}  // namespace khub
