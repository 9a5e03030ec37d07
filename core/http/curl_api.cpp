#include "http/curl_api.hpp"

#include <fmt/format.h>

#include <new>

#include "base/error.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

#ifdef KHUB_PORTABLE
#define KHUB_CURL_FUNCTION(name) &curl_##name
#else
#define KHUB_CURL_FUNCTION(name) libcurl().require<decltype(curl_##name)>("curl_" #name)

const SharedLibrary& libcurl() {
#ifdef __APPLE__
    static const SharedLibrary library("libcurl.4.dylib");
#else
    static const SharedLibrary library("libcurl.so.4");
#endif
    return library;
}
#endif

CurlApi load() {
    const CurlApi api{
        .global_init = KHUB_CURL_FUNCTION(global_init),
        .easy_init = KHUB_CURL_FUNCTION(easy_init),
        .easy_cleanup = KHUB_CURL_FUNCTION(easy_cleanup),
        .easy_setopt = KHUB_CURL_FUNCTION(easy_setopt),
        .easy_strerror = KHUB_CURL_FUNCTION(easy_strerror),
        .easy_getinfo = KHUB_CURL_FUNCTION(easy_getinfo),
        .slist_append = KHUB_CURL_FUNCTION(slist_append),
        .slist_free_all = KHUB_CURL_FUNCTION(slist_free_all),
        .multi_init = KHUB_CURL_FUNCTION(multi_init),
        .multi_cleanup = KHUB_CURL_FUNCTION(multi_cleanup),
        .multi_setopt = KHUB_CURL_FUNCTION(multi_setopt),
        .multi_add_handle = KHUB_CURL_FUNCTION(multi_add_handle),
        .multi_remove_handle = KHUB_CURL_FUNCTION(multi_remove_handle),
        .multi_perform = KHUB_CURL_FUNCTION(multi_perform),
        .multi_poll = KHUB_CURL_FUNCTION(multi_poll),
        .multi_wakeup = KHUB_CURL_FUNCTION(multi_wakeup),
        .multi_info_read = KHUB_CURL_FUNCTION(multi_info_read),
    };
    if (api.global_init(CURL_GLOBAL_DEFAULT)) {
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
