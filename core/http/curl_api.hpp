#pragma once

#include <curl/curl.h>

#include <string>

namespace khub {

/// libcurl's functions. The system's libcurl is loaded on first use, because loading it and its
/// dependencies makes startup five times slower. The portable build has a small libcurl compiled
/// in.
struct CurlApi {
    /// Throws `Errc::failure` if the library is not installed.
    static const CurlApi& get();

    decltype(curl_global_init)* global_init;
    decltype(curl_easy_init)* easy_init;
    decltype(curl_easy_cleanup)* easy_cleanup;
    decltype(curl_easy_setopt)* easy_setopt;
    decltype(curl_easy_strerror)* easy_strerror;
    decltype(curl_easy_getinfo)* easy_getinfo;
    decltype(curl_slist_append)* slist_append;
    decltype(curl_slist_free_all)* slist_free_all;
    decltype(curl_multi_init)* multi_init;
    decltype(curl_multi_cleanup)* multi_cleanup;
    decltype(curl_multi_setopt)* multi_setopt;
    decltype(curl_multi_add_handle)* multi_add_handle;
    decltype(curl_multi_remove_handle)* multi_remove_handle;
    decltype(curl_multi_perform)* multi_perform;
    decltype(curl_multi_poll)* multi_poll;
    decltype(curl_multi_wakeup)* multi_wakeup;
    decltype(curl_multi_info_read)* multi_info_read;
};

/// One exchange's easy handle, and the header list that must outlive it.
class CurlHandle {
public:
    CurlHandle();
    CurlHandle(const CurlHandle&) = delete;
    CurlHandle& operator=(const CurlHandle&) = delete;
    ~CurlHandle();

    [[nodiscard]] CURL* get() const { return easy_; }

    /// Sets an optional tuning option, and ignores the error from an older libcurl that lacks it.
    template <typename T>
    void prefer(CURLoption option, T value) {
        api_.easy_setopt(easy_, option, value);
    }
    template <typename T>
    void set(CURLoption option, T value) {
        require(api_.easy_setopt(easy_, option, value));
    }
    void add_header(const std::string& line);

    /// libcurl's explanation of why the exchange ended with `code`.
    [[nodiscard]] std::string describe(CURLcode code) const;

private:
    void require(CURLcode code) const;

    const CurlApi& api_;
    CURL* easy_;
    curl_slist* headers_ = nullptr;
    char error_[CURL_ERROR_SIZE] = {};
};

}  // namespace khub
