// The members of ElfFile that read the dynamic symbols.

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>

#include "binary/elf_file.hpp"

namespace khub {
namespace {

constexpr std::uint16_t hidden_version = 0x8000;
// Real hash chains have a few entries. The limit keeps a hostile table from making lookups slow.
constexpr std::uint32_t max_hash_chain = 16384;
constexpr std::string_view hash_table = "the hash table";

struct GnuHashTable {
    explicit GnuHashTable(const ByteView& table)
        : bucket_count(table.at<std::uint32_t>(0, hash_table)),
          first_symbol(table.at<std::uint32_t>(1, hash_table)) {
        const std::uint64_t filter_words = table.at<std::uint32_t>(2, hash_table);
        const ByteView rest = table.from(16 + filter_words * 8, hash_table);
        buckets = rest.table(0, bucket_count, 4, hash_table);
        chains = rest.from(buckets.size(), hash_table);
    }

    /// A symbol's hash, with the lowest bit set on the last of a chain.
    [[nodiscard]] std::uint32_t chain(std::uint32_t symbol) const {
        return chains.at<std::uint32_t>(symbol - first_symbol, hash_table);
    }

    std::uint32_t bucket_count;
    std::uint32_t first_symbol;
    ByteView buckets;
    ByteView chains;
};

std::uint32_t gnu_hash(std::string_view name) {
    std::uint32_t hash = 5381;
    for (const char letter : name) {
        hash = hash * 33 + static_cast<unsigned char>(letter);
    }
    return hash;
}

std::uint32_t sysv_hash(std::string_view name) {
    std::uint32_t hash = 0;
    for (const char letter : name) {
        hash = (hash << 4) + static_cast<unsigned char>(letter);
        hash = (hash ^ ((hash & 0xf0000000) >> 24)) & 0x0fffffff;
    }
    return hash;
}

bool is_exported(const Elf64_Sym& symbol) {
    const unsigned visibility = ELF64_ST_VISIBILITY(symbol.st_other);
    return symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL &&
           visibility != STV_HIDDEN && visibility != STV_INTERNAL;
}

}  // namespace

std::uint32_t ElfFile::hashed_symbol_count() const {
    std::uint64_t count = 0;
    if (!sysv_hash_.empty()) {
        count = sysv_hash_.at<std::uint32_t>(1, hash_table);
    } else if (!gnu_hash_.empty()) {
        // The GNU hash table stores no symbol count, so find the end of the chain that starts last.
        const GnuHashTable table(gnu_hash_);
        std::uint32_t last = 0;
        for (std::uint32_t bucket = 0; bucket < table.bucket_count; ++bucket) {
            last = std::max(last, table.buckets.at<std::uint32_t>(bucket, hash_table));
        }
        while (last != 0 && last <= max_binary_symbols && (table.chain(last) & 1) == 0) {
            ++last;
        }
        count = last == 0 ? table.first_symbol : std::uint64_t{last} + 1;
    }
    if (count > max_binary_symbols) {
        throw file_.malformed(fmt::format("it has more than {} symbols", max_binary_symbols));
    }
    return static_cast<std::uint32_t>(count);
}

std::uint16_t ElfFile::version_index(std::uint32_t symbol) const {
    return symbol_versions_.empty()
               ? std::uint16_t{VER_NDX_GLOBAL}
               : symbol_versions_.at<std::uint16_t>(symbol, "a symbol's version");
}

std::vector<std::string_view> ElfFile::exports() const {
    std::vector<std::string_view> names;
    NameBudget budget;
    for (std::uint32_t index = 1, count = hashed_symbol_count(); index < count; ++index) {
        const auto symbol = symbols_.at<Elf64_Sym>(index, "a symbol");
        if (is_exported(symbol)) {
            names.push_back(budget.take(strings_, symbol.st_name, "a symbol's name"));
        }
    }
    return names;
}

// The result has an entry for every symbol. It grows with the relocations, because the hash table
// undercounts the symbols of a file that exports nothing.
std::vector<ElfImport::Use> ElfFile::symbol_uses() const {
    using Use = ElfImport::Use;
    const bool binds_now = tags_.contains(DT_BIND_NOW) ||
                           (tag_value(DT_FLAGS) & DF_BIND_NOW) != 0 ||
                           (tag_value(DT_FLAGS_1) & DF_1_NOW) != 0;
    const std::uint64_t call = machine() == "aarch64" ? R_AARCH64_JUMP_SLOT : R_X86_64_JUMP_SLOT;

    std::vector<Use> uses(hashed_symbol_count(), Use::never);
    for (const auto& [address, size] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
        if (tag_value(size) == 0) {
            continue;
        }
        constexpr std::string_view what = "the relocation table";
        const ByteView table = tagged(address, what).slice(0, tag_value(size), what);
        for (std::uint64_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Rela)) {
            const auto relocation = table.read<Elf64_Rela>(offset, what);
            const std::uint64_t symbol = ELF64_R_SYM(relocation.r_info);
            if (symbol >= max_binary_symbols) {
                throw file_.malformed(
                    fmt::format("it has more than {} symbols", max_binary_symbols));
            }
            if (symbol >= uses.size()) {
                uses.resize(symbol + 1, Use::never);
            }
            const bool lazy = !binds_now && ELF64_R_TYPE(relocation.r_info) == call;
            uses[symbol] = std::min(uses[symbol], lazy ? Use::on_call : Use::at_load);
        }
    }
    return uses;
}

std::vector<ElfImport> ElfFile::imports() const {
    const std::vector<ElfImport::Use> uses = symbol_uses();
    std::vector<ElfImport> imports;
    NameBudget budget;
    for (std::uint32_t index = 1; index < uses.size(); ++index) {
        const auto symbol = symbols_.at<Elf64_Sym>(index, "a symbol");
        if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) {
            continue;
        }
        ElfImport& import = imports.emplace_back();
        import.name = budget.take(strings_, symbol.st_name, "a symbol's name");
        import.weak = ELF64_ST_BIND(symbol.st_info) == STB_WEAK;
        import.use = uses[index];
        const auto need =
            versions_.find(static_cast<std::uint16_t>(version_index(index) & ~hidden_version));
        if (need != versions_.end()) {
            import.version = need->second.version;
            import.library = need->second.library;
        }
    }
    return imports;
}

// Follows glibc's rules: an unversioned definition satisfies any reference, and an unversioned
// reference takes the default version or the oldest.
bool ElfFile::binds(std::uint32_t index, std::string_view symbol, std::string_view version) const {
    const auto entry = symbols_.at<Elf64_Sym>(index, "a symbol");
    const std::string_view name = strings_.from(entry.st_name, "a symbol's name").bytes();
    if (!is_exported(entry) || !name.starts_with(symbol) ||
        !name.substr(symbol.size()).starts_with('\0')) {
        return false;
    }
    const bool hidden = (version_index(index) & hidden_version) != 0;
    const auto number = static_cast<std::uint16_t>(version_index(index) & ~hidden_version);
    if (version.empty()) {
        return !hidden || number <= VER_NDX_GLOBAL + 1;
    }
    const auto defined = versions_.find(number);
    return defined == versions_.end() ? !hidden : defined->second.version == version;
}

bool ElfFile::defines(std::string_view symbol, std::string_view version) const {
    auto step = [&, steps = std::uint32_t{0}]() mutable {
        if (++steps > max_hash_chain) {
            throw file_.malformed(
                fmt::format("a chain of its hash table is longer than {}", max_hash_chain));
        }
    };
    if (!gnu_hash_.empty()) {
        const GnuHashTable table(gnu_hash_);
        if (table.bucket_count == 0) {
            return false;
        }
        const std::uint32_t hash = gnu_hash(symbol);
        auto index = table.buckets.at<std::uint32_t>(hash % table.bucket_count, hash_table);
        for (; index != 0; step()) {
            const std::uint32_t chain = table.chain(index);
            if ((chain | 1) == (hash | 1) && binds(index, symbol, version)) {
                return true;
            }
            index = (chain & 1) != 0 ? 0 : index + 1;
        }
    } else if (!sysv_hash_.empty()) {
        const auto bucket_count = sysv_hash_.at<std::uint32_t>(0, hash_table);
        if (bucket_count == 0) {
            return false;
        }
        const ByteView buckets = sysv_hash_.table(8, bucket_count, 4, hash_table);
        const ByteView chains = sysv_hash_.from(8 + buckets.size(), hash_table);
        auto index = buckets.at<std::uint32_t>(sysv_hash(symbol) % bucket_count, hash_table);
        for (; index != STN_UNDEF; step()) {
            if (binds(index, symbol, version)) {
                return true;
            }
            index = chains.at<std::uint32_t>(index, hash_table);
        }
    }
    return false;
}

}  // namespace khub
