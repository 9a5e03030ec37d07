#pragma once

#include <string>

namespace khub {

/// A library opened with `dlopen`. It stays loaded, since unloading drivers and C++ code is unsafe.
class SharedLibrary {
public:
    /// Opens with `RTLD_NOW | RTLD_LOCAL`. Throws `Errc::failure` with the loader's message.
    explicit SharedLibrary(std::string name);

    /// nullptr when absent. Use as `find<decltype(curl_easy_init)>("curl_easy_init")`.
    template <typename Function>
    [[nodiscard]] Function* find(const char* symbol) const {
        return reinterpret_cast<Function*>(address(symbol, false));
    }

    /// Throws when absent.
    template <typename Function>
    [[nodiscard]] Function* require(const char* symbol) const {
        return reinterpret_cast<Function*>(address(symbol, true));
    }

private:
    void* address(const char* symbol, bool required) const;

    std::string name_;
    void* handle_;
};

}  // namespace khub
