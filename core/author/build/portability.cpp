#include "author/build/portability.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "binary/abi_policy.hpp"
#include "binary/elf_file.hpp"
#include "binary/link_faults.hpp"

namespace khub {
namespace {

constexpr std::size_t most_undefined_symbols = 10;

/// The linker has already resolved the versioned symbols. It could not check the rest, because the
/// framework's libraries were empty stand-ins.
Strings undefined_symbols(const ElfFile& elf, const ReleaseVariant& variant) {
    std::set<std::string_view> open;
    for (const ElfImport& import : elf.imports()) {
        if (import.version.empty() && !import.weak && import.use != ElfImport::Use::never &&
            !(variant.tools.contains("python") && is_python_symbol(import.name))) {
            open.insert(import.name);
        }
    }
    for (const auto& [role, tool] : variant.tools) {
        for (const std::string& pattern : tool->symbols) {
            std::erase_if(open, [&](std::string_view name) { return glob_match(pattern, name); });
        }
        for (const std::string& library : tool->stand_ins) {
            if (contains(elf.needed(), fs::path(library).filename().string())) {
                for (const std::string& name :
                     split_lines(read_file(symbols_file(folder_of(*tool), library)))) {
                    open.erase(name);
                }
            }
        }
    }
    return {open.begin(), open.end()};
}

bool names_folder(std::string_view bytes, const fs::path& folder) {
    const std::string start = folder.string() + "/";
    for (std::size_t at = bytes.find(start); at != std::string_view::npos;
         at = bytes.find(start, at + 1)) {
        // A short folder such as `/src` also occurs in the middle of harmless relative paths.
        if (at == 0 || std::isalnum(static_cast<unsigned char>(bytes[at - 1])) == 0) {
            return true;
        }
    }
    return false;
}

}  // namespace

void require_portable(const fs::path& library, const ReleaseVariant& variant,
                      const std::vector<fs::path>& local_folders) {
    const MappedFile file(library);
    const ElfFile elf(file.bytes(), library.string());
    Strings faults;
    const Strings undefined = undefined_symbols(elf, variant);
    for (std::size_t index = 0; index < std::min(undefined.size(), most_undefined_symbols);
         ++index) {
        faults.push_back(fmt::format("it needs `{}`, which neither its sources nor `{}` define",
                                     demangle(undefined[index]),
                                     variant.tools.at("framework")->name));
    }
    for (const ManylinuxExcess& excess : check_manylinux(elf)) {
        faults.push_back(fmt::format("it needs {} for `{}`, which is beyond manylinux_2_28",
                                     excess.version, demangle(excess.symbol)));
    }
    for (const fs::path& folder : local_folders) {
        if (folder.has_relative_path() && names_folder(file.bytes(), folder)) {
            faults.push_back(fmt::format("it holds a path below `{}`", folder.string()));
        }
    }
    if (!faults.empty()) {
        throw Error(Errc::publish_check, "the library is not fit for a release").with_notes(faults);
    }
}

}  // namespace khub
