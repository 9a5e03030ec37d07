#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <utility>

#include "base/error.hpp"

namespace khub {

SharedLibrary::SharedLibrary(std::string name)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
        throw Error(Errc::failure, fmt::format("cannot load `{}`: {}", name_, dlerror()));
    }
}

void* SharedLibrary::address(const char* symbol, bool required) const {
    void* found = dlsym(handle_, symbol);
    if (found == nullptr && required) {
        throw Error(Errc::failure, fmt::format("`{}` lacks the function `{}`", name_, symbol));
    }
    return found;
}

}  // namespace khub
