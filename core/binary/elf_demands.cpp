// The members of ElfFile that read what a library asks of the loader, beyond symbols.

#include <elf.h>

#include <algorithm>
#include <bit>

#include "binary/elf_file.hpp"

namespace khub {
namespace {

// The <elf.h> of glibc 2.28 lacks these.
constexpr std::uint32_t property_note = 5;
constexpr std::uint32_t x86_level_property = 0xc0008002;
constexpr std::uint32_t known_x86_levels = 0xf;

std::uint64_t padded_to_words(std::uint64_t size) {
    return (size + 7) / 8 * 8;
}

std::vector<Elf64_Phdr> segments_of_type(const ByteView& file, std::uint32_t type) {
    const auto header = file.read<Elf64_Ehdr>(0, "the ELF header");
    std::vector<Elf64_Phdr> segments;
    for (std::uint64_t index = 0; index < header.e_phnum; ++index) {
        const auto segment =
            file.read<Elf64_Phdr>(header.e_phoff + index * sizeof(Elf64_Phdr), "a program header");
        if (segment.p_type == type) {
            segments.push_back(segment);
        }
    }
    return segments;
}

/// A GNU property note is a sequence of entries: a type, a size, and then the data.
std::uint32_t x86_levels_in(const ByteView& properties) {
    constexpr std::string_view what = "a property";
    for (std::uint64_t at = 0; at + 12 <= properties.size();
         at += 8 + padded_to_words(properties.read<std::uint32_t>(at + 4, what))) {
        if (properties.read<std::uint32_t>(at, what) == x86_level_property) {
            return properties.read<std::uint32_t>(at + 8, what);
        }
    }
    return 0;
}

}  // namespace

int ElfFile::x86_level() const {
    constexpr std::string_view owner{"GNU\0", 4};
    constexpr std::uint64_t head = sizeof(Elf64_Nhdr) + owner.size();
    std::uint32_t levels = 0;
    for (const Elf64_Phdr& segment : segments_of_type(file_, PT_NOTE)) {
        // The dynamic linker looks for properties only in note segments that are 8-byte aligned.
        if (segment.p_align != 8 || machine() != "x86_64") {
            continue;
        }
        const ByteView notes = file_.slice(segment.p_offset, segment.p_filesz, "a note");
        for (std::uint64_t at = 0; at + head <= notes.size();) {
            const auto note = notes.read<Elf64_Nhdr>(at, "a note");
            if (note.n_type == property_note && note.n_namesz == owner.size() &&
                notes.bytes().substr(at + sizeof note).starts_with(owner)) {
                levels |= x86_levels_in(notes.slice(at + head, note.n_descsz, "a note"));
            }
            at += padded_to_words(sizeof note + note.n_namesz) + padded_to_words(note.n_descsz);
        }
        if (levels != 0) {
            break;
        }
    }
    return static_cast<int>(std::bit_width(levels & known_x86_levels));
}

ElfFile::PageLimits ElfFile::page_limits() const {
    constexpr std::uint64_t any_size = std::uint64_t{1} << 63;
    PageLimits limits{any_size, any_size};
    for (const Elf64_Phdr& segment : segments_of_type(file_, PT_LOAD)) {
        // A segment's offset within its page must be the same in the file and in memory.
        const int shared_bits = std::countr_zero((segment.p_vaddr - segment.p_offset) | any_size);
        limits.stated = std::min<std::uint64_t>(limits.stated, segment.p_align);
        limits.possible = std::min(limits.possible, std::uint64_t{1} << shared_bits);
    }
    return limits;
}

bool ElfFile::needs_executable_stack() const {
    const auto stacks = segments_of_type(file_, PT_GNU_STACK);
    // Without PT_GNU_STACK, the machine's default applies: an executable stack on x86-64.
    return stacks.empty() ? machine() == "x86_64" : (stacks.back().p_flags & PF_X) != 0;
}

std::uint64_t ElfFile::static_tls_bytes() const {
    const auto blocks = segments_of_type(file_, PT_TLS);
    const bool is_arm = machine() == "aarch64";
    // Some Arm toolchains do not set DF_STATIC_TLS, so on Arm the relocations are always checked.
    if (blocks.empty() || (!is_arm && (tag_value(DT_FLAGS) & DF_STATIC_TLS) == 0)) {
        return 0;
    }
    // DF_STATIC_TLS is also set when the file only uses another library's thread-local variable. So
    // look for a fixed-offset relocation against one of this file's own variables.
    constexpr std::string_view what = "the relocation table";
    const std::uint64_t fixed_offset = is_arm ? R_AARCH64_TLS_TPREL : R_X86_64_TPOFF64;
    const ByteView table = tagged(DT_RELA, what).slice(0, tag_value(DT_RELASZ), what);
    for (std::uint64_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Rela)) {
        const std::uint64_t info = table.read<Elf64_Rela>(offset, what).r_info;
        const auto symbol = static_cast<std::uint32_t>(ELF64_R_SYM(info));
        if (ELF64_R_TYPE(info) == fixed_offset &&
            (symbol == 0 || symbols_.at<Elf64_Sym>(symbol, "a symbol").st_shndx != SHN_UNDEF)) {
            return blocks.front().p_memsz;
        }
    }
    return 0;
}

}  // namespace khub
