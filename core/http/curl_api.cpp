#include "http/curl_api.hpp"

#include <fmt/format.h>

#include <new>

#include "base/error.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

#ifdef __APPLE__
constexpr const char* library_name = "libcurl.4.dylib";
#else
constexpr const char* library_name = "libcurl.so.4";
#endif

template <typename Function>
void bind_symbol(const SharedLibrary& library, const char* name, Function*& slot) {
    slot = library.require<Function>(name);
}

CurlApi load() {
    const SharedLibrary library(library_name);
    CurlApi api{};
    bind_symbol(library, "curl_easy_init", api.easy_init);
    bind_symbol(library, "curl_easy_cleanup", api.easy_cleanup);
    bind_symbol(library, "curl_easy_setopt", api.easy_setopt);
    bind_symbol(library, "curl_easy_strerror", api.easy_strerror);
    bind_symbol(library, "curl_easy_getinfo", api.easy_getinfo);
    bind_symbol(library, "curl_slist_append", api.slist_append);
    bind_symbol(library, "curl_slist_free_all", api.slist_free_all);
    bind_symbol(library, "curl_multi_init", api.multi_init);
    bind_symbol(library, "curl_multi_cleanup", api.multi_cleanup);
    bind_symbol(library, "curl_multi_setopt", api.multi_setopt);
    bind_symbol(library, "curl_multi_add_handle", api.multi_add_handle);
    bind_symbol(library, "curl_multi_remove_handle", api.multi_remove_handle);
    bind_symbol(library, "curl_multi_perform", api.multi_perform);
    bind_symbol(library, "curl_multi_poll", api.multi_poll);
    bind_symbol(library, "curl_multi_wakeup", api.multi_wakeup);
    bind_symbol(library, "curl_multi_info_read", api.multi_info_read);
    if (library.require<decltype(curl_global_init)>("curl_global_init")(CURL_GLOBAL_DEFAULT)) {
        throw Error(Errc::failure, "it failed to start");
    }
    return api;
}

}  // namespace

const CurlApi& CurlApi::get() {
    try {
        static const CurlApi api = load();
        return api;
    } catch (const Error& error) {
        throw error.with_context("cannot use libcurl")
            .with_hint(
                "khub needs libcurl 7.68 or newer to use the network: `apt install libcurl4`");
    }
}

CurlHandle::CurlHandle() : api_(CurlApi::get()), easy_(api_.easy_init()) {
    if (!easy_) {
        throw std::bad_alloc();
    }
    prefer(CURLOPT_ERRORBUFFER, error_);
}

CurlHandle::~CurlHandle() {
    api_.easy_cleanup(easy_);
    api_.slist_free_all(headers_);
}

void CurlHandle::add_header(const std::string& line) {
    curl_slist* longer = api_.slist_append(headers_, line.c_str());
    if (!longer) {
        throw std::bad_alloc();
    }
    headers_ = longer;
    set(CURLOPT_HTTPHEADER, headers_);
}

std::string CurlHandle::describe(CURLcode code) const {
    return error_[0] ? error_ : api_.easy_strerror(code);
}

void CurlHandle::require(CURLcode code) const {
    if (code != CURLE_OK) {
        throw Error(Errc::failure, fmt::format("libcurl refuses a setting: {}", describe(code)));
    }
}

}  // namespace khub
