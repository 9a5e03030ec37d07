#include "cuda/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>

#include "binary/elf_file.hpp"

namespace khub::plugin {
namespace {

// NVIDIA does not document this layout. The section is a run of containers, one for each source
// file, and a container is a run of entries: a header of varying size, then an image.

constexpr std::uint32_t container_magic = 0xba55ed50;
constexpr std::uint32_t max_arch_number = 999;

struct ContainerHeader {
    std::uint32_t magic;
    std::uint16_t version, header_size;
    std::uint64_t entries_size;
};

struct EntryHeader {
    std::uint16_t kind, format;
    std::uint32_t header_size;
    std::uint64_t image_size;
    std::uint32_t compressed_size, options_offset;
    std::uint16_t minor, major;
    std::uint32_t arch, name_offset, name_size;
    std::uint64_t flags, reserved, expanded_size;
};
static_assert(sizeof(EntryHeader) == 64);

enum Kind : std::uint16_t { ptx = 1, sass = 2, lto = 8 };
enum Flag : std::uint64_t {
    lz4 = 0x2000,
    zstd = 0x8000,
    arch_specific = 0x100000,
    family_specific = 0x200000,
};

std::string expand(const EntryHeader& entry, const ByteView& image) {
    const std::string_view packed =
        image.slice(0, entry.compressed_size, "a compressed device image").bytes();
    std::string bytes(entry.expanded_size, '\0');
    std::int64_t size = -1;
    if ((entry.flags & zstd) != 0) {
        const std::size_t result =
            ZSTD_decompress(bytes.data(), bytes.size(), packed.data(), packed.size());
        size = ZSTD_isError(result) != 0 ? -1 : static_cast<std::int64_t>(result);
    } else if (packed.size() <= LZ4_MAX_INPUT_SIZE) {
        size = LZ4_decompress_safe(packed.data(), bytes.data(), static_cast<int>(packed.size()),
                                   static_cast<int>(bytes.size()));
    }
    if (size < 0) {
        throw image.malformed("a compressed device image cannot be expanded");
    }
    bytes.resize(static_cast<std::size_t>(size));
    return bytes;
}

/// Only an image that can be read is ever called empty.
bool is_empty_image(std::uint16_t kind, std::string_view image) {
    if (kind == ptx) {
        return contains(image, ".target") && !contains(image, ".entry") &&
               !contains(image, ".func");
    }
    try {
        const auto sections = ElfFile(image, "a device image").sections();
        return std::ranges::none_of(sections, [](const ElfSection& section) {
            return section.name.starts_with(".text") && !section.content.empty();
        });
    } catch (const Error&) {
        return false;
    }
}

class FatbinReader {
public:
    void read_entries(ByteView rest) {
        Images images;
        while (!rest.empty()) {
            const auto entry = rest.read<EntryHeader>(0, "a fat binary's entry");
            if (entry.header_size < sizeof entry) {
                throw rest.malformed("a fat binary's entry is shorter than its header");
            }
            const ByteView image =
                rest.slice(entry.header_size, entry.image_size, "a device image");
            if (entry.kind == ptx || entry.kind == sass || entry.kind == lto) {
                add(entry, image);
                images.emplace_back(entry, image);
            }
            rest = rest.from(entry.header_size + image.size(), "a fat binary's entry");
        }
        add_part(images);
    }

    Fatbin result;

private:
    using Images = std::vector<std::pair<EntryHeader, ByteView>>;

    static Fatbin::Arch arch_of(const EntryHeader& entry) {
        return {entry.arch, (entry.flags & arch_specific) != 0     ? "a"
                            : (entry.flags & family_specific) != 0 ? "f"
                                                                   : ""};
    }

    /// A source file may compile to nothing for some archs, so one image with code is enough.
    void add_part(const Images& images) {
        Fatbin::CodeByArch code;
        for (const auto& [entry, image] : images) {
            if (entry.kind == sass) {
                code[arch_of(entry)].sass = true;
            } else if (entry.kind == ptx) {
                code[arch_of(entry)].ptx = Version{entry.major, entry.minor};
            }
        }
        const auto same = std::ranges::find(result.parts, code, &Fatbin::Part::code);
        if (same != result.parts.end()) {
            ++same->count;
        } else if (!code.empty() && result.parts.size() < max_fatbin_parts &&
                   std::ranges::any_of(images, [this](const auto& each) {
                       return has_code(each.first, each.second);
                   })) {
            result.parts.push_back({std::move(code)});
        }
    }

    bool has_code(const EntryHeader& entry, const ByteView& image) {
        if ((entry.flags & (lz4 | zstd)) == 0) {
            return !image.empty() && !is_empty_image(entry.kind, image.bytes());
        }
        if (entry.expanded_size > std::min(max_expanded_image_bytes, budget_)) {
            return true;
        }
        budget_ -= entry.expanded_size;
        return !is_empty_image(entry.kind, expand(entry, image));
    }

    void add(const EntryHeader& entry, const ByteView& image) {
        if (entry.arch > max_arch_number) {
            throw image.malformed(fmt::format("a device image names the arch {}", entry.arch));
        }
        const Fatbin::Arch arch = arch_of(entry);
        // An image is opened only if it could add something, which keeps large libraries quick.
        const auto found = result.code.find(arch);
        const Fatbin::Code known = found == result.code.end() ? Fatbin::Code{} : found->second;
        const bool uses_zstd = (entry.flags & zstd) != 0;
        const Version version{entry.major, entry.minor};
        if (entry.kind == lto) {
            result.code[arch].lto = true;
        } else if (entry.kind == ptx) {
            if (known.ptx < version && has_code(entry, image)) {
                result.code[arch].ptx = version;
            }
        } else if ((!known.sass || (uses_zstd && !result.zstd_sass)) && has_code(entry, image)) {
            result.code[arch].sass = true;
            result.zstd_sass = result.zstd_sass || uses_zstd;
        }
    }

    std::uint64_t budget_ = max_expanded_fatbin_bytes;
};

}  // namespace

std::string Fatbin::Arch::to_string() const {
    return fmt::format("{}.{}{}", number / 10, number % 10, suffix);
}

Fatbin Fatbin::read(ByteView section) {
    FatbinReader reader;
    for (;;) {
        // A linker may pad between the containers of two object files.
        const std::size_t start = section.bytes().find_first_not_of('\0');
        if (start == std::string_view::npos) {
            return reader.result;
        }
        const auto header = section.read<ContainerHeader>(start, "a fat binary's header");
        if (header.magic != container_magic || header.header_size < sizeof header) {
            throw section.malformed("`.nv_fatbin` holds something that is no fat binary");
        }
        const std::uint64_t offset = start + header.header_size;
        reader.read_entries(section.slice(offset, header.entries_size, "a fat binary"));
        section = section.from(offset + header.entries_size, "a fat binary");
    }
}

Strings Fatbin::archs_of(const CodeByArch& code) {
    Strings names;
    for (const auto& [arch, found] : code) {
        if (found.sass || found.ptx) {
            names.push_back(arch.to_string() + (found.ptx ? "+PTX" : ""));
        }
    }
    return names;
}

}  // namespace khub::plugin
