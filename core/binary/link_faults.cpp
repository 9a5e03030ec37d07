#include "binary/link_faults.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "binary/abi_policy.hpp"

namespace khub {
namespace {

// A back-reference repeats earlier text and a pack expansion multiplies it, so a few hundred
// crafted bytes would print gigabytes. The demangler has no limit of its own on that.
constexpr std::size_t max_mangled_bytes = 1024;
constexpr int max_expansion_weight = 28;
constexpr int pack_weight = 12;

int expansion_weight(std::string_view symbol) {
    int weight = 0;
    for (std::size_t at = 0; at < symbol.size(); ++at) {
        const std::string_view rest = symbol.substr(at);
        if (rest.starts_with("Dp") || rest.starts_with("spT") || rest.starts_with("spf")) {
            weight += pack_weight;
        } else if (rest[0] == 'S' || rest[0] == 'T') {
            const std::size_t end = rest.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
            weight += end != std::string_view::npos && rest[end] == '_' ? 1 : 0;
        }
    }
    return weight;
}

}  // namespace

std::string demangle(std::string_view symbol) {
    std::string name(symbol);
    if (!symbol.starts_with("_Z") || symbol.size() > max_mangled_bytes ||
        expansion_weight(symbol) > max_expansion_weight) {
        return name;
    }
    const std::unique_ptr<char, decltype(&std::free)> text(
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
    return text ? text.get() : name;
}

std::string outer_scope(std::string_view symbol, int depth) {
    if (!symbol.starts_with("_Z")) {
        return {};
    }
    // In a mangled name, the first identifier is preceded only by letters for the kind of entity
    // and by a thunk's offsets.
    std::string_view rest = symbol.substr(2);
    const std::size_t nested = rest.find('N');
    if (nested == std::string_view::npos ||
        !(rest.starts_with("Th") || rest.starts_with("Tv") ||
          rest.substr(0, nested).find_first_not_of("TVISHWGZ") == std::string_view::npos)) {
        return {};
    }
    rest.remove_prefix(std::min(rest.find_first_not_of("rVKRO", nested + 1), rest.size()));

    std::string scope;
    for (int level = 0; level < depth; ++level) {
        std::size_t length = 0;
        const auto number = std::from_chars(rest.data(), rest.data() + rest.size(), length);
        rest.remove_prefix(static_cast<std::size_t>(number.ptr - rest.data()));
        if (length == 0 || length > rest.size()) {
            break;
        }
        scope += scope.empty() ? "" : "::";
        scope += rest.substr(0, length);
        rest.remove_prefix(length);
    }
    return scope;
}

namespace {

constexpr int max_names_compared = 500;

bool any_defines(const LoadedObjects& objects, const ElfImport& symbol) {
    return std::ranges::any_of(objects, [&](const auto& object) {
        return object->file.defines(symbol.name, symbol.version);
    });
}

void add_faults(std::vector<LinkFault>& faults, const LoadedObject& object,
                const LoaderModel& model, const LoadGroup& group) {
    for (const std::string& name : object.file.needed()) {
        if (model.find_loaded(name) == nullptr) {
            faults.push_back({LinkFault::Kind::library, &object, name});
        }
    }
    std::set<std::string_view> absent_versions;
    for (const ElfVersionNeed& need : object.file.version_needs()) {
        const LoadedObject* library = model.find_loaded(need.library);
        if (library == nullptr) {
            absent_versions.insert(need.version);
            continue;
        }
        // If the library defines no versions at all, the dynamic linker only prints a warning.
        const auto& defined = library->file.version_definitions();
        if (!need.weak && !defined.empty() &&
            std::find(defined.begin(), defined.end(), need.version) == defined.end()) {
            absent_versions.insert(need.version);
            faults.push_back({LinkFault::Kind::version, &object, std::string(need.version),
                              std::string(need.library)});
        }
    }
    for (const ElfImport& symbol : object.file.imports()) {
        if (!symbol.weak && symbol.use != ElfImport::Use::never &&
            !absent_versions.contains(symbol.version) && !any_defines(group.members, symbol) &&
            !any_defines(model.global_objects(), symbol)) {
            faults.push_back({LinkFault::Kind::symbol, &object, std::string(symbol.name),
                              std::string(symbol.library), symbol.use == ElfImport::Use::on_call});
        }
    }
}

std::string explain_version(const LinkFault& fault, const LoaderModel& model) {
    const LoadedObject& library = *model.find_loaded(fault.library);
    const auto wanted = SymbolVersion::parse(fault.name);
    std::optional<Version> newest;
    for (const std::string_view definition : library.file.version_definitions()) {
        const auto defined = SymbolVersion::parse(definition);
        if (wanted && defined && defined->family == wanted->family && newest < defined->number) {
            newest = defined->number;
        }
    }
    std::string text = fmt::format("needs {}", fault.name);
    for (const ElfImport& symbol : fault.needed_by->file.imports()) {
        if (symbol.version == fault.name) {
            text += fmt::format(" (for `{}`)", demangle(symbol.name));
            break;
        }
    }
    return fmt::format("{}, but the {} that this Python loads, {}, {}", text, fault.library,
                       library.path.string(),
                       newest && *newest < wanted->number
                           ? fmt::format("ends at {}_{}", wanted->family, newest->to_string())
                           : "lacks it");
}

/// `c10::f` of `c10::f[abi:cxx11](int)`.
std::string_view function_name(std::string_view demangled) {
    return demangled.substr(0, demangled.find_first_of("(["));
}

/// Finds a function with the same name as `wanted` but other parameters. That usually means the
/// kernel was built for another release or C++ ABI.
std::optional<std::string> find_namesake(const LoadedObject& library, std::string_view wanted) {
    const std::string_view name = function_name(wanted);
    if (name.size() == wanted.size()) {
        return std::nullopt;
    }
    std::string mangled;
    for (const std::string& part : split(name, ':')) {
        mangled += part.empty() ? "" : fmt::format("{}{}", part.size(), part);
    }
    int compared = 0;
    for (const std::string_view symbol : library.file.exports()) {
        if (contains(symbol, mangled) && ++compared <= max_names_compared) {
            if (std::string candidate = demangle(symbol); function_name(candidate) == name) {
                return candidate;
            }
        }
    }
    return std::nullopt;
}

std::string explain_symbol(const LinkFault& fault, const LoaderModel& model) {
    const std::string wanted = demangle(fault.name);
    const std::string start = fmt::format("needs `{}`", wanted);
    for (const auto& object : model.objects()) {
        if (fault.library.empty() && object->file.defines(fault.name)) {
            return fmt::format("{}, which {} has, but is not linked against that library", start,
                               object->path.filename().string());
        }
    }
    for (const auto& object : model.objects()) {
        if (const auto namesake = find_namesake(*object, wanted); namesake && namesake != wanted) {
            return fmt::format("{}, which {} lacks; it has `{}`", start,
                               object->path.filename().string(), *namesake);
        }
    }
    const std::string owner = fault.library.empty() ? usual_owner(fault.name) : fault.library;
    if (owner == python_owner) {
        return fmt::format("{}, which this Python lacks", start);
    }
    if (model.find_loaded(owner) != nullptr) {
        return fmt::format("{}, which {} lacks", start, owner);
    }
    const Strings& needed = fault.needed_by->file.needed();
    return needed.empty() ? fmt::format("{}, but is linked against no library", start)
                          : fmt::format("{}, which is in none of its libraries ({})", start,
                                        join(needed, ", "));
}

}  // namespace

std::vector<LinkFault> find_link_faults(const LoaderModel& model, const LoadGroup& group) {
    std::vector<LinkFault> faults;
    for (const auto& object : group.fresh) {
        add_faults(faults, *object, model, group);
    }
    return faults;
}

Strings missing_libraries(const LoaderModel& model, const LoadedObjects& objects) {
    std::set<std::string> names;
    for (const auto& object : objects) {
        for (const std::string& name : object->file.needed()) {
            if (model.find_loaded(name) == nullptr) {
                names.insert(name);
            }
        }
    }
    return {names.begin(), names.end()};
}

std::string usual_owner(std::string_view symbol) {
    if (is_python_symbol(symbol)) {
        return std::string(python_owner);
    }
    if (symbol.starts_with("TVMFFI") || outer_scope(symbol, 2) == "tvm::ffi") {
        return "libtvm_ffi.so";
    }
    if (symbol.starts_with("aoti_torch_") || symbol.starts_with("torch_")) {
        return "libtorch_cpu.so";
    }
    if (!is_torch_cxx_symbol(symbol)) {
        return {};
    }
    // Torch names a device's library after its namespace: `c10::cuda` is in `libc10_cuda.so`.
    const Strings scope = split(outer_scope(symbol, 2), ':');
    const bool is_device = contains(Strings{"cuda", "hip", "xpu"}, scope.back());
    if (scope.front() == "c10") {
        return is_device ? fmt::format("libc10_{}.so", scope.back()) : "libc10.so";
    }
    return fmt::format("libtorch_{}.so", is_device ? scope.back() : "cpu");
}

std::string explain(const LinkFault& fault, const LoaderModel& model) {
    if (fault.kind == LinkFault::Kind::version) {
        return explain_version(fault, model);
    }
    if (fault.kind == LinkFault::Kind::symbol) {
        return explain_symbol(fault, model);
    }
    if (const auto rejection = model.rejection(fault.name)) {
        return fmt::format("needs {}, but {}", fault.name, *rejection);
    }
    const std::size_t suffix = fault.name.find(".so.");
    for (const auto& object : model.objects()) {
        if (suffix != std::string::npos &&
            object->file.soname().starts_with(fault.name.substr(0, suffix + 4))) {
            return fmt::format("needs {}, but this environment has {}", fault.name,
                               object->file.soname());
        }
    }
    return fmt::format("needs {}, which is neither in this environment nor on this system",
                       fault.name);
}

}  // namespace khub
