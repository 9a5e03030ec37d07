#include "binary/native_library.hpp"

#include "binary/macho_file.hpp"

namespace khub {
namespace {

NativeLibrary from_elf(const ElfFile& file) {
    NativeLibrary library;
    library.os = "linux";
    library.machines = {file.machine()};
    library.is_shared_library = file.is_shared_library();
    library.needed = file.needed();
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

}  // namespace khub
