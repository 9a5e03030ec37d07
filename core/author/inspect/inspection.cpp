#include "author/inspect/inspection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backend/backend.hpp"

namespace khub {
namespace {

void add_answer(InspectedLibrary& inspected, const Value& answer) {
    for (std::string& arch : answer.strings_or_empty("archs")) {
        add_unique(inspected.archs, std::move(arch));
    }
    for (const Value& entry : answer.items_or_empty("code")) {
        inspected.code.push_back({entry.at("arch").as_string(), entry.at("kind").as_string(),
                                  entry.optional_string("version")});
    }
    raise_floors(inspected.floors, floors_in(answer));
    if (const auto driver = answer.optional_string("driver")) {
        inspected.driver = driver;
    }
    if (const auto unreadable = answer.optional_string("unreadable")) {
        inspected.unreadable = unreadable;
    }
}

Value library_value(const InspectedLibrary& inspected) {
    Value code = Value::array();
    for (const DeviceCode& entry : inspected.code) {
        code.push_back(Value::object(
            {{"arch", entry.arch}, {"kind", entry.kind}, {"version", entry.version}}));
    }
    return Value::object({{"file", inspected.name},
                          {"os", inspected.library.os},
                          {"machines", inspected.library.machines},
                          {"archs", inspected.archs},
                          {"code", code},
                          {"unreadable", inspected.unreadable},
                          {"driver", inspected.driver},
                          {"needs", inspected.library.needed},
                          {"floors", write_floors(inspected.floors)}});
}

}  // namespace

std::optional<InspectedLibrary> inspect_library(const fs::path& path, std::string name,
                                                const std::vector<const Backend*>& backends) {
    auto library = NativeLibrary::open(path);
    if (!library) {
        return std::nullopt;
    }
    InspectedLibrary inspected{std::move(name), std::move(*library)};
    inspected.floors = inspected.library.floors;
    for (const Backend* backend : backends) {
        if (const auto answer = backend->inspect(Value::object({{"file", path.string()}}))) {
            add_answer(inspected, *answer);
        }
    }
    return inspected;
}

Inspection Inspection::of(const fs::path& path, const std::vector<const Backend*>& backends) {
    Inspection inspection;
    const auto add = [&](const fs::path& file, const std::string& name) {
        auto inspected = inspect_library(file, name, backends);
        if (!inspected) {
            const bool is_pointer = MappedFile(file).bytes().starts_with("version https://git-lfs");
            throw Error(Errc::invalid_input,
                        fmt::format("`{}` is neither an ELF nor a 64-bit Mach-O file", name))
                .with_hint(is_pointer ? "it is a Git LFS pointer; run `git lfs pull`" : "");
        }
        inspection.libraries.push_back(std::move(*inspected));
    };
    if (!is_folder(path)) {
        add(path, path.string());
        return inspection;
    }
    for (const std::string& name : list_files(path)) {
        if (has_library_name(name)) {
            add(path / name, name);
        }
    }
    return inspection;
}

Strings Inspection::archs() const {
    Strings all;
    for (const InspectedLibrary& inspected : libraries) {
        for (const std::string& arch : inspected.archs) {
            add_unique(all, arch);
        }
    }
    Strings archs;
    std::copy_if(all.begin(), all.end(), std::back_inserter(archs),
                 [&](const std::string& arch) { return !contains(all, arch + "+PTX"); });
    return archs;
}

Strings Inspection::needs() const {
    std::set<std::string> own;
    for (const InspectedLibrary& inspected : libraries) {
        own.insert(fs::path(inspected.name).filename().string());
    }
    Strings needs;
    std::set<std::string_view> seen;
    for (const InspectedLibrary& inspected : libraries) {
        for (const std::string& name : inspected.library.needed) {
            if (!own.contains(fs::path(name).filename().string()) && seen.insert(name).second) {
                needs.push_back(name);
            }
        }
    }
    return needs;
}

Floors Inspection::floors() const {
    Floors floors;
    for (const InspectedLibrary& inspected : libraries) {
        raise_floors(floors, inspected.floors);
    }
    return floors;
}

FoundOperations Inspection::operations() const {
    FoundOperations operations;
    for (const InspectedLibrary& inspected : libraries) {
        for (const auto& [name, schemas] : find_operations(inspected.library)) {
            Strings& known = operations[name];
            known.insert(known.end(), schemas.begin(), schemas.end());
            std::sort(known.begin(), known.end());
            known.erase(std::unique(known.begin(), known.end()), known.end());
        }
    }
    return operations;
}

Value Inspection::to_value() const {
    Strings names;
    Value schemas = Value::object();
    for (const auto& [name, found] : operations()) {
        names.push_back(name);
        if (!found.empty()) {
            schemas.append(name, found);
        }
    }
    Value details = Value::array();
    for (const InspectedLibrary& inspected : libraries) {
        details.push_back(library_value(inspected));
    }
    const Value all_floors = write_floors(floors());
    return Value::object({{"archs", archs()},
                          {"needs", needs()},
                          {"glibc", all_floors.optional_string("glibc")},
                          {"glibcxx", all_floors.optional_string("glibcxx")},
                          {"floors", all_floors},
                          {"operations", names},
                          {"schemas", schemas},
                          {"libraries", details}});
}

}  // namespace khub
