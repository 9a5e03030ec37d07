#include "binary/elf_file.hpp"

#include <elf.h>

namespace khub {

struct ElfFile::Storage {
    std::string origin;
    std::optional<MappedFile> mapping;
    std::string_view bytes;
};

namespace {

constexpr std::uint16_t version_index_mask = 0x7fff;
constexpr std::size_t max_dynamic_entries = 65536;

Elf64_Ehdr header_of(const ByteView& file) {
    return file.read<Elf64_Ehdr>(0, "the ELF header");
}

std::string_view short_name(const ByteView& strings, std::uint64_t offset, std::string_view what) {
    const std::string_view name = strings.c_string(offset, what);
    if (name.size() > max_library_name_bytes) {
        throw strings.malformed(
            fmt::format("{} is longer than {} bytes", what, max_library_name_bytes));
    }
    return name;
}

}  // namespace

std::optional<SymbolVersion> SymbolVersion::parse(std::string_view text) {
    const std::size_t cut = text.rfind('_');
    if (cut == std::string_view::npos) {
        return std::nullopt;
    }
    const auto number = Version::try_parse(text.substr(cut + 1));
    if (!number) {
        return std::nullopt;
    }
    return SymbolVersion{text.substr(0, cut), *number};
}

bool is_lfs_pointer(std::string_view bytes) {
    return bytes.starts_with("version https://git-lfs.");
}

ElfFile::ElfFile(std::string_view bytes, std::string origin)
    : ElfFile(std::make_shared<const Storage>(Storage{std::move(origin), std::nullopt, bytes})) {}

ElfFile ElfFile::open(const fs::path& path) {
    auto storage = std::make_shared<Storage>();
    storage->origin = path.string();
    storage->bytes = storage->mapping.emplace(path).bytes();
    return ElfFile(std::move(storage));
}

bool ElfFile::is_elf(std::string_view bytes) {
    return bytes.starts_with(ELFMAG);
}

ElfFile::ElfFile(std::shared_ptr<const Storage> storage)
    : storage_(std::move(storage)), file_(storage_->bytes, storage_->origin) {
    if (!is_elf(file_.bytes())) {
        throw Error(
            Errc::invalid_input,
            fmt::format("`{}` {}", file_.origin(),
                        is_lfs_pointer(file_.bytes()) ? lfs_pointer_fault : "is not an ELF file"));
    }
    const Elf64_Ehdr header = header_of(file_);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is not a 64-bit little-endian ELF file", file_.origin()));
    }
    read_segments();
}

std::string ElfFile::machine() const {
    switch (const unsigned number = header_of(file_).e_machine) {
        case EM_X86_64:
            return "x86_64";
        case EM_AARCH64:
            return "aarch64";
        case EM_PPC64:
            return "ppc64le";
        case EM_RISCV:
            return "riscv64";
        default:
            return fmt::format("ELF machine {}", number);
    }
}

bool ElfFile::is_shared_library() const {
    const Elf64_Ehdr header = header_of(file_);
    const bool is_device_image = header.e_machine == EM_AMDGPU || header.e_machine == EM_CUDA;
    return header.e_type == ET_DYN && !is_device_image && !tags_.empty() &&
           (tag_value(DT_FLAGS_1) & DF_1_PIE) == 0;
}

void ElfFile::read_segments() {
    const Elf64_Ehdr header = header_of(file_);
    if (header.e_phnum == 0) {
        return;
    }
    if (header.e_phentsize != sizeof(Elf64_Phdr)) {
        throw file_.malformed("its program headers have the wrong size");
    }
    const ByteView table =
        file_.table(header.e_phoff, header.e_phnum, sizeof(Elf64_Phdr), "the program header table");
    ByteView dynamic;
    for (std::uint32_t index = 0; index < header.e_phnum; ++index) {
        const auto segment = table.at<Elf64_Phdr>(index, "a program header");
        if (segment.p_filesz == 0) {
            continue;
        }
        if (segment.p_type == PT_LOAD) {
            segments_.push_back(
                {segment.p_vaddr, file_.slice(segment.p_offset, segment.p_filesz, "a segment")});
        } else if (segment.p_type == PT_DYNAMIC) {
            dynamic = file_.slice(segment.p_offset, segment.p_filesz, "the dynamic section");
        }
    }
    if (!dynamic.empty()) {
        read_dynamic(dynamic);
    }
}

std::uint64_t ElfFile::tag_value(std::int64_t tag) const {
    const auto found = tags_.find(tag);
    return found == tags_.end() ? 0 : found->second;
}

ByteView ElfFile::tagged(std::int64_t tag, std::string_view what) const {
    if (!tags_.contains(tag)) {
        return file_.slice(0, 0, what);
    }
    const std::uint64_t address = tag_value(tag);
    for (const Segment& segment : segments_) {
        if (address >= segment.address && address - segment.address < segment.content.size()) {
            return segment.content.from(address - segment.address, what);
        }
    }
    throw file_.malformed(fmt::format("{} lies in no segment", what));
}

void ElfFile::read_dynamic(const ByteView& entries) {
    std::vector<std::uint64_t> needed;
    for (std::uint32_t index = 0;; ++index) {
        const auto entry = entries.at<Elf64_Dyn>(index, "the end of the dynamic section");
        if (entry.d_tag == DT_NULL) {
            break;
        }
        if (entry.d_tag == DT_NEEDED) {
            needed.push_back(entry.d_un.d_val);
        }
        if (index == max_dynamic_entries || needed.size() > max_needed_libraries) {
            throw file_.malformed(
                fmt::format("it has more than {} needed libraries or {} dynamic entries",
                            max_needed_libraries, max_dynamic_entries));
        }
        tags_[entry.d_tag] = entry.d_un.d_val;
    }
    strings_ = tagged(DT_STRTAB, "the string table");
    symbols_ = tagged(DT_SYMTAB, "the symbol table");
    symbol_versions_ = tagged(DT_VERSYM, "the table of symbol versions");
    gnu_hash_ = tagged(DT_GNU_HASH, "the hash table");
    sysv_hash_ = tagged(DT_HASH, "the hash table");

    for (const std::uint64_t offset : needed) {
        needed_.emplace_back(short_name(strings_, offset, "a needed library's name"));
    }
    if (tags_.contains(DT_SONAME)) {
        soname_ = short_name(strings_, tag_value(DT_SONAME), "the library's name");
    }
    const auto search_path = [&](std::int64_t tag) {
        Strings folders = split(strings_.c_string(tag_value(tag), "the search path"), ':');
        if (folders.size() > max_needed_libraries) {
            throw file_.malformed(
                fmt::format("its search path has more than {} folders", max_needed_libraries));
        }
        return folders;
    };
    if (tags_.contains(DT_RUNPATH)) {
        runpath_ = search_path(DT_RUNPATH);
    } else if (tags_.contains(DT_RPATH)) {
        rpath_ = search_path(DT_RPATH);
    }
    read_versions();
}

// Each entry of both tables gives the unsigned offset of the next, so the loops cannot cycle.
void ElfFile::read_versions() {
    auto count = [&, seen = std::size_t{0}]() mutable {
        if (++seen > max_symbol_versions) {
            throw file_.malformed(
                fmt::format("it has more than {} symbol versions", max_symbol_versions));
        }
    };
    for (ByteView rest = tagged(DT_VERNEED, "the needed versions"); !rest.empty();) {
        const auto library = rest.read<Elf64_Verneed>(0, "a needed version");
        const auto library_name = short_name(strings_, library.vn_file, "a needed library's name");
        for (std::uint64_t offset = library.vn_aux;;) {
            count();
            const auto entry = rest.read<Elf64_Vernaux>(offset, "a needed version");
            needs_.push_back({library_name, short_name(strings_, entry.vna_name, "a version"),
                              (entry.vna_flags & VER_FLG_WEAK) != 0});
            versions_[entry.vna_other & version_index_mask] = needs_.back();
            if (entry.vna_next == 0) {
                break;
            }
            offset += entry.vna_next;
        }
        rest = library.vn_next == 0 ? ByteView() : rest.from(library.vn_next, "a needed version");
    }
    for (ByteView rest = tagged(DT_VERDEF, "the defined versions"); !rest.empty();) {
        count();
        const auto entry = rest.read<Elf64_Verdef>(0, "a defined version");
        const auto name = rest.read<Elf64_Verdaux>(entry.vd_aux, "a defined version");
        definitions_.push_back(short_name(strings_, name.vda_name, "a version"));
        // The base entry names the file, and its symbols count as having no version.
        if ((entry.vd_flags & VER_FLG_BASE) == 0) {
            versions_[entry.vd_ndx & version_index_mask] = {{}, definitions_.back()};
        }
        rest = entry.vd_next == 0 ? ByteView() : rest.from(entry.vd_next, "a defined version");
    }
}

std::vector<ElfSection> ElfFile::sections() const {
    const Elf64_Ehdr header = header_of(file_);
    if (header.e_shoff == 0) {
        return {};
    }
    if (header.e_shentsize != sizeof(Elf64_Shdr)) {
        throw file_.malformed("its section headers have the wrong size");
    }
    // A count or index too large for the ELF header is stored in the first section header.
    const auto first = file_.read<Elf64_Shdr>(header.e_shoff, "the section table");
    const std::uint64_t count = header.e_shnum == 0 ? first.sh_size : header.e_shnum;
    const ByteView table =
        file_.table(header.e_shoff, count, sizeof(Elf64_Shdr), "the section table");
    if (count > max_binary_sections) {
        throw file_.malformed(fmt::format("it has more than {} sections", max_binary_sections));
    }
    const auto content = [&](const Elf64_Shdr& section) {
        return section.sh_type == SHT_NOBITS || section.sh_size == 0
                   ? file_.slice(0, 0, "a section")
                   : file_.slice(section.sh_offset, section.sh_size, "a section");
    };
    const ByteView names = content(table.at<Elf64_Shdr>(
        header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx, "the section names"));

    std::vector<ElfSection> sections;
    NameBudget budget;
    for (std::uint32_t index = 1; index < count; ++index) {
        const auto section = table.at<Elf64_Shdr>(index, "a section header");
        sections.push_back(
            {budget.take(names, section.sh_name, "a section's name"), content(section)});
    }
    return sections;
}

std::optional<ByteView> ElfFile::find_section(std::string_view name) const {
    for (const ElfSection& section : sections()) {
        if (section.name == name) {
            return section.content;
        }
    }
    return std::nullopt;
}

Floors ElfFile::floors() const {
    Floors floors;
    for (const ElfVersionNeed& need : needs_) {
        if (need.weak) {
            continue;
        }
        // GLIBC_ABI_DT_RELR marks packed relocations, which need glibc 2.36.
        const auto version =
            SymbolVersion::parse(need.version == "GLIBC_ABI_DT_RELR" ? "GLIBC_2.36" : need.version);
        if (version && (version->family == "GLIBC" || version->family == "GLIBCXX" ||
                        version->family == "CXXABI")) {
            raise_floor(floors, to_lower(version->family), version->number);
        }
    }
    return floors;
}

}  // namespace khub
