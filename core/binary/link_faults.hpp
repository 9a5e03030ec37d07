#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "binary/loader_model.hpp"

namespace khub {

/// A C++ symbol as its source spells it. Any other name comes back unchanged, and so does one that
/// could expand beyond reason.
std::string demangle(std::string_view symbol);

/// The outermost namespaces or classes of a mangled name, joined by `::`, up to `depth` of them:
/// `c10::cuda` for a function in it, and for the vtable or type information of a class in it.
/// Empty for a C name.
std::string outer_scope(std::string_view symbol, int depth);

/// Something that the loader would not find.
struct LinkFault {
    enum class Kind { library, version, symbol };

    Kind kind = Kind::library;
    const LoadedObject* needed_by = nullptr;
    /// The soname, the symbol version, or the mangled symbol.
    std::string name;
    /// The soname of the library that should have had the version or the symbol, where the file
    /// says so.
    std::string library;
    /// A symbol that a lazily binding loader looks up only at the first call.
    bool only_called = false;
};

/// The faults of the objects that `group` added to `model`. A library that is absent, or lacks a
/// version, is one fault, and the symbols that name it are no further ones.
std::vector<LinkFault> find_link_faults(const LoaderModel& model, const LoadGroup& group);

/// The sonames that were not found for `objects`.
Strings missing_libraries(const LoaderModel& model, const LoadedObjects& objects);

/// The library that a symbol belongs to by its name, such as `libc10.so` for one in `c10::`, or
/// `python_owner`. Empty when its name does not tell.
std::string usual_owner(std::string_view symbol);
inline constexpr std::string_view python_owner = "Python";

/// A sentence that goes on from the name of `fault.needed_by`: what it needs, demangled, which
/// library should have had that, and what that library has in its place.
std::string explain(const LinkFault& fault, const LoaderModel& model);

}  // namespace khub
