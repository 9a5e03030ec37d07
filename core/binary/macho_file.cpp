#include "binary/macho_file.hpp"

#include <endian.h>

#include <array>

#include "binary/elf_file.hpp"

namespace khub {
namespace {

constexpr std::string_view thin_magic = "\xcf\xfa\xed\xfe";
constexpr std::string_view universal_magic = "\xca\xfe\xba\xbe";
constexpr std::string_view wide_universal_magic = "\xca\xfe\xba\xbf";
// Java class files have the same magic number, but their version, 45 or more, stands where a
// universal file has its count of parts.
constexpr std::uint32_t max_universal_parts = 30;

constexpr std::uint32_t cpu_x86_64 = 0x01000007;
constexpr std::uint32_t cpu_arm64 = 0x0100000c;
constexpr std::uint32_t type_library = 6;
constexpr std::uint32_t type_bundle = 8;
constexpr std::uint32_t platform_macos = 1;

enum Command : std::uint32_t {
    symbol_table = 0x2,
    load_library = 0xc,
    segment = 0x19,
    minimum_version = 0x24,
    build_version = 0x32,
    load_weak_library = 0x80000018,
    run_path = 0x8000001c,
    reexport_library = 0x8000001f,
};

struct Header {
    std::uint32_t magic, cpu, cpu_subtype, type, command_count, commands_size, flags, reserved;
};

struct Section {
    std::array<char, 16> name, segment_name;
    std::uint64_t address, size;
    std::uint32_t offset;
    std::array<std::uint32_t, 7> unread;
};

struct Symbol {
    std::uint32_t name;
    std::uint8_t type, section;
    std::uint16_t description;
    std::uint64_t value;
};

std::string machine_name(std::uint32_t cpu) {
    if (cpu == cpu_arm64) {
        return "aarch64";
    }
    return cpu == cpu_x86_64 ? "x86_64" : fmt::format("Mach-O CPU {:#x}", cpu);
}

Version unpack_version(std::uint32_t packed) {
    const auto major = static_cast<int>(packed >> 16);
    const auto minor = static_cast<int>((packed >> 8) & 0xff);
    const auto patch = static_cast<int>(packed & 0xff);
    return patch == 0 ? Version{major, minor} : Version{major, minor, patch};
}

std::string_view padded_name(const std::array<char, 16>& field) {
    return {field.data(), strnlen(field.data(), field.size())};
}

}  // namespace

bool MachOFile::is_macho(std::string_view bytes) {
    if (bytes.starts_with(universal_magic) || bytes.starts_with(wide_universal_magic)) {
        return bytes.size() < 8 ||
               be32toh(ByteView(bytes, {}).at<std::uint32_t>(1, {})) <= max_universal_parts;
    }
    return bytes.starts_with(thin_magic);
}

MachOFile::MachOFile(std::string_view bytes, std::string origin)
    : origin_(std::make_shared<const std::string>(std::move(origin))) {
    if (!is_macho(bytes)) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a Mach-O file", *origin_));
    }
    const ByteView file(bytes, *origin_);
    const ByteView image = bytes.starts_with(thin_magic) ? file : choose_part(file);
    const auto header = image.read<Header>(0, "the Mach-O header");
    if (!image.bytes().starts_with(thin_magic)) {
        throw file.malformed("it holds no 64-bit Mach-O image");
    }
    add_unique(machines_, machine_name(header.cpu));
    is_shared_library_ = header.type == type_library || header.type == type_bundle;

    ByteView rest = image.slice(sizeof header, header.commands_size, "the load commands");
    for (std::uint32_t index = 0; index < header.command_count; ++index) {
        const auto size = rest.at<std::uint32_t>(1, "a load command");
        if (size < 8) {
            throw file.malformed("a load command is shorter than its header");
        }
        read_command(image, rest.slice(0, size, "a load command"));
        rest = rest.from(size, "a load command");
    }
    std::uint64_t constant_bytes = 0;
    for (const std::string_view section : constants_) {
        constant_bytes += section.size();
    }
    if (constant_bytes > image.size()) {
        throw file.malformed("its sections overlap");
    }
}

// The table of parts is big-endian.
ByteView MachOFile::choose_part(const ByteView& file) {
    constexpr std::string_view what = "a part of the universal file";
    const bool wide = file.bytes().starts_with(wide_universal_magic);
    const std::uint64_t entry_size = wide ? 32 : 20;
    ByteView chosen = file.slice(0, 0, what);
    for (std::uint32_t index = 0; index < be32toh(file.at<std::uint32_t>(1, what)); ++index) {
        const ByteView entry = file.slice(8 + index * entry_size, entry_size, what);
        const auto field = [&](std::uint32_t number) -> std::uint64_t {
            return wide ? be64toh(entry.at<std::uint64_t>(1 + number, what))
                        : be32toh(entry.at<std::uint32_t>(2 + number, what));
        };
        const std::uint32_t cpu = be32toh(entry.at<std::uint32_t>(0, what));
        const ByteView part = file.slice(field(0), field(1), what);
        add_unique(machines_, machine_name(cpu));
        if (index == 0 || cpu == cpu_arm64) {
            chosen = part;
        }
    }
    return chosen;
}

void MachOFile::read_command(const ByteView& image, const ByteView& command) {
    const auto word = [&](std::uint32_t index) {
        return command.at<std::uint32_t>(index, "a load command's field");
    };
    switch (word(0)) {
        case segment:
            read_segment(image, command);
            break;
        case load_library:
        case load_weak_library:
        case reexport_library:
            if (needed_.size() == max_needed_libraries) {
                throw image.malformed(
                    fmt::format("it needs more than {} libraries", max_needed_libraries));
            }
            needed_.emplace_back(command.c_string(word(2), "a needed library's name"));
            break;
        case run_path:
            if (search_paths_.size() == max_needed_libraries) {
                throw image.malformed(
                    fmt::format("its search path has more than {} folders", max_needed_libraries));
            }
            search_paths_.emplace_back(command.c_string(word(2), "the search path"));
            break;
        case symbol_table:
            if (word(3) > max_binary_symbols) {
                throw image.malformed(
                    fmt::format("it has more than {} symbols", max_binary_symbols));
            }
            symbols_ = image.table(word(2), word(3), sizeof(Symbol), "the symbol table");
            strings_ = image.slice(word(4), word(5), "the string table");
            break;
        case minimum_version:
            minimum_macos_ = unpack_version(word(2));
            break;
        case build_version:
            if (word(2) == platform_macos) {
                minimum_macos_ = unpack_version(word(3));
            }
            break;
        default:
            break;
    }
}

void MachOFile::read_segment(const ByteView& image, const ByteView& command) {
    constexpr std::string_view what = "a segment";
    // `slice` throws if the file is too short to hold the segment.
    (void)image.slice(command.at<std::uint64_t>(5, what), command.at<std::uint64_t>(6, what), what);
    const auto count = command.at<std::uint32_t>(16, what);
    const ByteView sections = command.table(72, count, sizeof(Section), "a segment's sections");
    for (std::uint32_t index = 0; index < count; ++index) {
        const auto section = sections.at<Section>(index, "a section");
        const std::string_view name = padded_name(section.name);
        if (padded_name(section.segment_name) == "__TEXT" &&
            (name == "__cstring" || name == "__const")) {
            constants_.push_back(image.slice(section.offset, section.size, "a section").bytes());
        }
    }
}

std::vector<std::string_view> MachOFile::symbols(bool defined) const {
    constexpr std::uint8_t debugging_or_private = 0xf0;
    constexpr std::uint8_t kind_mask = 0x0e;
    constexpr std::uint8_t external = 0x01;

    std::vector<std::string_view> names;
    NameBudget budget;
    for (std::uint32_t index = 0; index < symbols_.size() / sizeof(Symbol); ++index) {
        const auto symbol = symbols_.at<Symbol>(index, "a symbol");
        if ((symbol.type & (debugging_or_private | external)) == external &&
            ((symbol.type & kind_mask) != 0) == defined) {
            const std::string_view name = budget.take(strings_, symbol.name, "a symbol's name");
            names.push_back(name.substr(name.starts_with('_') ? 1 : 0));
        }
    }
    return names;
}

}  // namespace khub
