#include "check/namespaces.hpp"

#include <algorithm>

#include "binary/native_library.hpp"
#include "check/build_code.hpp"

namespace khub {
namespace {

bool is_torch_namespace(std::string_view name) {
    return contains(Strings{"aten", "prim", "prims", "quantized"}, name);
}

/// Whether the library has `name` as a string literal, as `TORCH_LIBRARY` leaves it. The literal
/// may be stored as the tail of a longer one.
bool has_namespace_literal(const fs::path& file, const std::string& name) {
    try {
        const auto library = NativeLibrary::open(file);
        return library && std::ranges::any_of(library->constants, [&](std::string_view constants) {
                   return contains(constants, name + '\0');
               });
    } catch (const Error& error) {
        error.rethrow_unless(Errc::invalid_input);
        return false;
    }
}

}  // namespace

Namespaces Namespaces::of(const BuildCode& code) {
    Namespaces found{.identity = code.identity()};
    if (!code.id().empty()) {
        found.names.push_back(code.id());
    }
    for (const auto& [name, reach] : code.trace().definitions) {
        if (reach == Reach::always && !name.empty()) {
            add_unique(found.names, name);
        }
    }
    for (const auto& entry : code.trace().operations) {
        const std::string& name = entry.first;
        if (!contains(found.names, name) && !is_torch_namespace(name) &&
            std::ranges::any_of(code.libraries(), [&](const std::string& library) {
                return has_namespace_literal(code.folder() / library, name);
            })) {
            found.names.push_back(name);
        }
    }
    return found;
}

Namespaces Namespaces::from_value(const Value& examination) {
    return {examination.strings_or_empty("namespaces"),
            examination.optional_string("identity").value_or("")};
}

Judgement Namespaces::judge_beside_torch() const {
    Judgement judgement;
    for (const std::string& name : names) {
        if (is_torch_namespace(name)) {
            judgement.add(Verdict::no, "import",
                          fmt::format("it defines the namespace `{}`, which is Torch's", name));
        }
    }
    return judgement;
}

Judgement Namespaces::judge_beside(const Namespaces& other, std::string_view kernel) const {
    Judgement judgement;
    for (const std::string& name : identity == other.identity ? Strings() : names) {
        if (contains(other.names, name)) {
            judgement.add(Verdict::unproven, std::string(namespace_topic),
                          fmt::format("`{}` defines `{}` too, so a process can import only one of "
                                      "them; uninstall the one that you do not need",
                                      kernel, name));
        }
    }
    return judgement;
}

}  // namespace khub
