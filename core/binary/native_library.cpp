#include "binary/native_library.hpp"

#include <set>

#include "binary/macho_file.hpp"

namespace khub {
namespace {

NativeLibrary from_elf(const ElfFile& file) {
    NativeLibrary library;
    library.os = "linux";
    library.machines = {file.machine()};
    library.is_shared_library = file.is_shared_library();
    library.needed = file.needed();
    library.search_paths = file.runpath().empty() ? file.rpath() : file.runpath();
    library.floors = file.floors();
    library.exports = file.exports();
    for (const ElfImport& symbol : file.imports()) {
        if (!symbol.weak) {
            library.imports.push_back(symbol.name);
        }
    }
    if (const auto constants = file.find_section(".rodata")) {
        library.constants = {constants->bytes()};
    }
    library.elf = file;
    return library;
}

NativeLibrary from_macho(const MachOFile& file) {
    NativeLibrary library;
    library.os = "darwin";
    library.machines = file.machines();
    library.is_shared_library = file.is_shared_library();
    library.needed = file.needed();
    library.search_paths = file.search_paths();
    if (file.minimum_macos()) {
        library.floors["macos"] = *file.minimum_macos();
    }
    library.exports = file.exports();
    library.imports = file.imports();
    library.constants = file.constants();
    return library;
}

std::string_view file_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

}  // namespace

std::optional<NativeLibrary> NativeLibrary::read(std::string_view bytes,
                                                 const std::string& origin) {
    if (ElfFile::is_elf(bytes)) {
        return from_elf(ElfFile(bytes, origin));
    }
    if (MachOFile::is_macho(bytes)) {
        return from_macho(MachOFile(bytes, origin));
    }
    return std::nullopt;
}

std::optional<NativeLibrary> NativeLibrary::open(const fs::path& path) {
    const auto mapping = std::make_shared<const MappedFile>(path);
    auto library = read(mapping->bytes(), path.string());
    if (library) {
        library->mapping = mapping;
    }
    return library;
}

bool has_library_name(std::string_view path) {
    const std::string_view name = file_name(path);
    const std::string_view unnumbered = name.substr(0, name.find_last_not_of("0123456789.") + 1);
    return unnumbered.ends_with(".so") || name.ends_with(".dylib");
}

std::string library_stem(std::string_view path) {
    const std::string_view name = file_name(path);
    return std::string(name.substr(0, name.find('.')));
}

namespace {

std::string_view without_namespace(std::string_view schema) {
    const std::size_t colons = schema.substr(0, schema.find('(')).rfind("::");
    return colons == std::string_view::npos ? schema : schema.substr(colons + 2);
}

bool is_text(char letter) {
    return (letter >= ' ' && letter <= '~') || letter == '\n' || letter == '\t';
}

/// The string literals that contain `->`. A literal may directly follow numeric data with no NUL
/// between them, so it is taken to start after the last byte that is not text.
std::set<std::string_view> literals_with_arrow(std::string_view constants) {
    std::set<std::string_view> literals;
    for (std::size_t arrow = constants.find("->"); arrow != std::string_view::npos;) {
        std::size_t begin = arrow;
        while (begin > 0 && is_text(constants[begin - 1])) {
            --begin;
        }
        std::size_t end = arrow;
        while (end < constants.size() && is_text(constants[end])) {
            ++end;
        }
        if (constants.substr(end).starts_with('\0') && end - begin <= max_schema_bytes) {
            literals.insert(trim(constants.substr(begin, end - begin)));
        }
        arrow = constants.find("->", end);
    }
    return literals;
}

}  // namespace

FoundOperations find_operations(const NativeLibrary& library) {
    FoundOperations operations;
    for (const std::string_view symbol : library.exports) {
        // A second underscore after the prefix marks tvm-ffi's own symbols.
        if (symbol.starts_with(tvm_ffi_prefix) && symbol.size() > tvm_ffi_prefix.size() &&
            symbol[tvm_ffi_prefix.size()] != '_') {
            operations.try_emplace(std::string(symbol.substr(tvm_ffi_prefix.size())));
        }
    }
    for (const std::string_view constants : library.constants) {
        for (const std::string_view literal : literals_with_arrow(constants)) {
            // Skip `aten` schemas: Torch's headers embed them for operations that the library only
            // calls.
            if (const auto schema = Schema::try_parse(literal); schema && schema->space != "aten") {
                operations[schema->name].emplace_back(without_namespace(literal));
            }
        }
    }
    return operations;
}

}  // namespace khub
