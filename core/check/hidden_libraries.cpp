#include "check/hidden_libraries.hpp"

#include <algorithm>

#include "check/import_check.hpp"

namespace khub {
namespace {

bool is_from_library_path(const LoadedObject& object, const Root& root) {
    const Strings folders = split(root.variable("LD_LIBRARY_PATH").value_or(""), ':');
    const fs::path own = root.resolve(object.path.parent_path());
    return object.needed_by && std::ranges::any_of(folders, [&](const std::string& folder) {
               return !folder.empty() && root.resolve(root.place_of(folder)) == own;
           });
}

std::string describe_hiding(const LoadedObject& hider, const fs::path& hidden) {
    return fmt::format("`{}` hides `{}`, which has it, so take that folder off LD_LIBRARY_PATH",
                       hider.path.native(), hidden.native());
}

/// A symbol that `user` needs, that `hidden` defines, and that no loaded object defines.
std::optional<std::string_view> lost_symbol(const LoadedObject& user, const ElfFile& hidden,
                                            const LoaderModel& loader) {
    for (const ElfImport& symbol : user.file.imports()) {
        const auto defines = [&symbol](const auto& object) {
            return object->file.defines(symbol.name, symbol.version);
        };
        if (!symbol.weak && symbol.use != ElfImport::Use::never &&
            hidden.defines(symbol.name, symbol.version) &&
            std::ranges::none_of(loader.objects(), defines)) {
            return symbol.name;
        }
    }
    return std::nullopt;
}

}  // namespace

std::string blame_library_path(const LinkFault& fault, const LoadGroup& group,
                               const LoaderModel& loader, const LoaderModel::Fallback& fallback) {
    LoadedObjects suspects = group.members;
    std::erase_if(suspects, [&](const auto& object) {
        return !is_from_library_path(*object, loader.root());
    });
    if (suspects.empty()) {
        return {};
    }
    const LoadedObject& library = *group.members.front();
    LoaderSettings settings =
        LoaderSettings::from_environment(library.file.machine(), loader.root());
    settings.library_path.clear();
    LoaderModel without(std::move(settings));
    without.open(library.path, LoaderModel::Visibility::local, fallback);
    for (const auto& suspect : suspects) {
        const std::string name = suspect->path.filename();
        const LoadedObject* hidden = without.find_loaded(name);
        if (hidden == nullptr || hidden->path == suspect->path) {
            continue;
        }
        const auto& versions = hidden->file.version_definitions();
        if (fault.kind == LinkFault::Kind::version
                ? name == fault.library && std::ranges::count(versions, fault.name) > 0
                : hidden->file.defines(fault.name)) {
            return "; " + describe_hiding(*suspect, hidden->path);
        }
    }
    return {};
}

Judgement judge_hidden_framework_libraries(const PythonProcess& process) {
    const LoaderModel& loader = process.loader;
    Judgement judgement;
    for (const auto& hider : loader.objects()) {
        const std::string name = hider->path.filename();
        for (const fs::path& path : is_from_library_path(*hider, loader.root())
                                        ? process.framework_libraries(name)
                                        : std::vector<fs::path>()) {
            const fs::path file = loader.root().follow(path);
            if (path == hider->path || !is_file(file) ||
                !ElfFile::is_elf(MappedFile(file).bytes())) {
                continue;
            }
            const ElfFile hidden = ElfFile::open(file);
            for (const auto& user : loader.objects()) {
                const auto symbol = contains(user->file.needed(), name)
                                        ? lost_symbol(*user, hidden, loader)
                                        : std::nullopt;
                // This is only `unproven`, because some Torch releases first load their own copy by
                // its path.
                if (symbol) {
                    judgement.add(
                        Verdict::unproven, "framework-library",
                        fmt::format("Torch's {} needs `{}`, and {}", user->path.filename().native(),
                                    demangle(*symbol), describe_hiding(*hider, path)));
                    break;
                }
            }
        }
    }
    return judgement;
}

}  // namespace khub
