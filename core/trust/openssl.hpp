#pragma once

#include <memory>
#include <new>
#include <string>
#include <string_view>

// Adapters between OpenSSL's C conventions and ours. They need none of its headers.

namespace khub::openssl {

/// Takes over an object, or a null pointer, with the function that frees it.
template <typename T>
std::unique_ptr<T, void (*)(T*)> own(T* object, void (*free)(T*)) {
    return {object, free};
}

/// Like `own`, for a constructor that fails only when memory runs out.
template <typename T>
std::unique_ptr<T, void (*)(T*)> own_new(T* object, void (*free)(T*)) {
    if (object == nullptr) {
        throw std::bad_alloc();
    }
    return {object, free};
}

inline const unsigned char* data_of(std::string_view bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.data());
}

inline unsigned char* buffer_of(std::string& bytes) {
    return reinterpret_cast<unsigned char*>(bytes.data());
}

/// Calls a `d2i_` function. Null unless `der` is one object and nothing more.
template <typename T>
std::unique_ptr<T, void (*)(T*)> decode(T* (*d2i)(T**, const unsigned char**, long),
                                        void (*free)(T*), std::string_view der) {
    const unsigned char* next = data_of(der);
    auto object = own(d2i(nullptr, &next, static_cast<long>(der.size())), free);
    if (next != data_of(der) + der.size()) {
        object.reset();
    }
    return object;
}

/// Calls an `i2d_` function.
template <typename Encode, typename T>
std::string encode(Encode i2d, T* object) {
    const int size = i2d(object, nullptr);
    std::string der(size > 0 ? static_cast<std::size_t>(size) : 0, '\0');
    if (unsigned char* next = buffer_of(der); size > 0) {
        i2d(object, &next);
    }
    return der;
}

}  // namespace khub::openssl
