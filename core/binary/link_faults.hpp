#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "binary/loader_model.hpp"

namespace khub {

/// A C++ symbol as source code spells it. Other names are returned unchanged, and so are symbols
/// whose demangled form could be huge.
std::string demangle(std::string_view symbol);

/// The outermost `depth` namespaces or classes of a mangled name, joined by `::`. For example,
/// `c10::cuda` for a function in that namespace, or for the vtable or type information of a class
/// in it. Empty for a C name.
std::string outer_scope(std::string_view symbol, int depth);

/// A library, symbol version or symbol that the dynamic linker would not find.
struct LinkFault {
    enum class Kind { library, version, symbol };

    Kind kind = Kind::library;
    const LoadedObject* needed_by = nullptr;
    /// The soname, the symbol version, or the mangled symbol.
    std::string name;
    /// The soname of the library that should define the version or symbol, if the file names it.
    std::string library;
    /// Whether the symbol is only called, so that with lazy binding it fails at the first call.
    bool only_called = false;
};

/// The faults of the objects that `group` added to `model`. A missing library or version is one
/// fault, and the symbols that need that version are not reported again.
std::vector<LinkFault> find_link_faults(const LoaderModel& model, const LoadGroup& group);

/// The sonames that were not found for `objects`.
Strings missing_libraries(const LoaderModel& model, const LoadedObjects& objects);

/// The library that a symbol belongs to by its name, such as `libc10.so` for one in `c10::`, or
/// `python_owner`. Empty when its name does not tell.
std::string usual_owner(std::string_view symbol);
inline constexpr std::string_view python_owner = "Python";

/// The rest of a sentence that starts with the name of `fault.needed_by`: what is missing, which
/// library should define it, and what that library has instead.
std::string explain(const LinkFault& fault, const LoaderModel& model);

}  // namespace khub
