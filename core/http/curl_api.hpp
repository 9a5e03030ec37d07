#pragma once

#include <curl/curl.h>

#include <string>

namespace khub {

/// libcurl. The system's is opened on first use: linking it, and all that it needs, slows every
/// start fivefold. The portable build has a small one compiled in.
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

    /// For an option that only tunes, and that an older libcurl may lack.
    template <typename T>
    void prefer(CURLoption option, T value) {
        api_.easy_setopt(easy_, option, value);
    }
    template <typename T>
    void set(CURLoption option, T value) {
        require(api_.easy_setopt(easy_, option, value));
    }
    void add_header(const std::string& line);

    /// libcurl's words for why the exchange ended with `code`.
    [[nodiscard]] std::string describe(CURLcode code) const;

private:
    void require(CURLcode code) const;

    const CurlApi& api_;
    CURL* easy_;
    curl_slist* headers_ = nullptr;
    char error_[CURL_ERROR_SIZE] = {};
};

}  // namespace khub
