#include "binary/library_cache.hpp"

#include "binary/byte_view.hpp"

namespace khub {
namespace {

constexpr std::string_view old_magic = "ld.so-1.7.0";
constexpr std::string_view magic = "glibc-ld.so.cache1.1";
constexpr std::uint64_t header_size = 48;

struct Entry {
    std::uint32_t flags, soname, path, os_version;
    std::uint64_t capabilities;
};

}  // namespace

Strings find_in_library_cache(std::string_view cache, std::string_view soname) {
    ByteView file(cache, "ld.so.cache");
    if (cache.starts_with(old_magic)) {
        // Before glibc 2.32, a table in an older format comes first.
        const std::uint64_t old_count = file.at<std::uint32_t>(3, "the old header");
        file = file.from((16 + old_count * 12 + 7) / 8 * 8, "the header");
    }
    if (!file.bytes().starts_with(magic)) {
        throw file.malformed("its format is unknown");
    }
    const auto count = file.read<std::uint32_t>(magic.size(), "the header");
    const ByteView entries = file.table(header_size, count, sizeof(Entry), "the table");

    Strings paths;
    Strings tuned;
    for (std::uint32_t index = 0; index < count; ++index) {
        const auto entry = entries.at<Entry>(index, "an entry");
        if (file.c_string(entry.soname, "a library's name") == soname) {
            (entry.capabilities == 0 ? paths : tuned)
                .emplace_back(file.c_string(entry.path, "a library's path"));
        }
    }
    paths.insert(paths.end(), tuned.begin(), tuned.end());
    return paths;
}

}  // namespace khub
