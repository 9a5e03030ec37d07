#include "http/exchange.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace khub {
namespace {

constexpr std::size_t max_error_body_bytes = std::size_t{64} << 10;
constexpr long large_buffer_bytes = 256 << 10;
/// Fewer bytes than this per timeout count as silence, so that a trickle cannot keep a request open
/// forever.
constexpr std::size_t least_activity_bytes = 1024;
/// Uploads get a longer timeout: sent bytes can sit in socket buffers with no visible progress, and
/// a server takes longer to write than to read.
constexpr int upload_patience = 4;
constexpr int partial_content = 206;

bool fits_in_header(std::string_view text) {
    return std::ranges::none_of(
        text, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; });
}

const char* or_null(const std::string& text) {
    return text.empty() ? nullptr : text.c_str();
}

/// The file of certificate authorities that this system trusts, or "". A system libcurl has the
/// path compiled in, but the portable build's libcurl does not.
std::string system_bundle(const char* compiled_in) {
    for (const char* path : {
             compiled_in,
             "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
             "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // RHEL, Fedora, Amazon Linux
             "/etc/pki/tls/certs/ca-bundle.crt",                   // older RHEL and Fedora
             "/etc/ssl/ca-bundle.pem",                             // SUSE
             "/etc/ssl/cert.pem",                                  // OpenSSL's own default
         }) {
        if (path != nullptr && is_file(path)) {
            return path;
        }
    }
    return {};
}

/// 100 for `bytes 100-199/500`.
std::optional<std::int64_t> first_byte_of(std::string_view content_range) {
    constexpr std::string_view unit = "bytes ";
    if (!content_range.starts_with(unit)) {
        return std::nullopt;
    }
    content_range.remove_prefix(unit.size());
    return parse_integer(content_range.substr(0, content_range.find('-')));
}

}  // namespace

Exchange::Exchange(const HttpRequest& request, const Url& url, const HttpOptions& options,
                   Delivery& delivery)
    : request_(request),
      url_(url),
      delivery_(delivery),
      timeout_(request.timeout.value_or(
          options.timeout * (request.file_body || !request.body.empty() ? upload_patience : 1))) {
    response_.url = url.to_string();
    set_connection(options);
    set_headers();
    set_body();
    set_callbacks();
}

void Exchange::set_connection(const HttpOptions& options) {
    handle_.set(CURLOPT_URL, response_.url.c_str());
    handle_.set(CURLOPT_USERAGENT, options.user_agent.c_str());
    handle_.set(CURLOPT_NOSIGNAL, 1L);
    handle_.set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    handle_.set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(options.timeout.count()));
    // libcurl resends a request by itself if a reused connection dies before any answer, so a
    // request that must not be repeated needs a fresh connection.
    handle_.set(CURLOPT_FRESH_CONNECT, static_cast<long>(!request_.retry));
    if (request_.own_connection) {
        handle_.set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
        handle_.prefer(CURLOPT_BUFFERSIZE, large_buffer_bytes);
    } else if (url_.is_https()) {
        handle_.prefer(CURLOPT_PIPEWAIT, 1L);
    }

    // A token may be sent to loopback over plain HTTP, so that traffic must bypass the proxy.
    const char* proxy = url_.is_https()      ? options.https_proxy.c_str()
                        : url_.is_loopback() ? ""
                                             : options.http_proxy.c_str();
    handle_.set(CURLOPT_PROXY, proxy);
    handle_.set(CURLOPT_NOPROXY, options.no_proxy.c_str());

    if (url_.is_https() || *proxy != '\0') {
        set_authorities(options);
    }
}

void Exchange::set_authorities(const HttpOptions& options) {
    std::string file = options.ca_file;
    std::string folder = options.ca_folder;
    if (file.empty() && folder.empty()) {
        char* compiled_in = nullptr;
        CurlApi::get().easy_getinfo(handle_.get(), CURLINFO_CAINFO, &compiled_in);
        file = system_bundle(compiled_in);
        // Use the folder only as a fallback: with both set, libcurl parses the bundle again for
        // each connection.
        folder = file.empty() ? "/etc/ssl/certs" : "";
    }
    handle_.set(CURLOPT_CAINFO, or_null(file));
    handle_.prefer(CURLOPT_CAPATH, or_null(folder));
    handle_.prefer(CURLOPT_PROXY_CAINFO, or_null(file));
    handle_.prefer(CURLOPT_PROXY_CAPATH, or_null(folder));
}

void Exchange::set_headers() {
    const std::string origin = url_.origin();
    const bool is_first_origin = origin == Url::parse(request_.url).origin();
    bool has_type = false;
    for (const auto& [name, value] : request_.headers) {
        if (!fits_in_header(name) || !fits_in_header(value) || contains(name, ":")) {
            throw Error(Errc::invalid_input,
                        fmt::format("the header `{}` has a control character in it", name));
        }
        has_type = has_type || to_lower(name) == "content-type";
        if (is_first_origin || to_lower(name) != "authorization") {
            handle_.add_header(value.empty() ? name + ";" : fmt::format("{}: {}", name, value));
        }
    }
    if (!request_.token.empty() && origin == request_.token_origin) {
        if (!fits_in_header(request_.token)) {
            throw Error(Errc::unauthorized,
                        fmt::format("the token for {} has a control character in it", origin));
        }
        handle_.add_header("Authorization: Bearer " + request_.token);
    }
    if (const auto& aws = request_.aws; aws && is_first_origin) {
        const std::string scope = fmt::format("aws:amz:{}:{}", aws->region, aws->service);
        handle_.set(CURLOPT_AWS_SIGV4, scope.c_str());
        handle_.set(CURLOPT_USERNAME, aws->access_key.c_str());
        handle_.set(CURLOPT_PASSWORD, aws->secret_key.c_str());
    }
    // A header without a value stops libcurl from adding its default. Skip this for AWS: libcurl
    // 7.88 signs such a header without sending it, and S3 then refuses the request.
    if (!request_.aws) {
        handle_.add_header("Expect:");
        if (!has_type) {
            handle_.add_header("Content-Type:");
        }
    }

    if (const auto& range = request_.range) {
        const std::uint64_t last = range->offset + std::max<std::uint64_t>(range->length, 1) - 1;
        handle_.set(CURLOPT_RANGE, fmt::format("{}-{}", wanted_offset(), last).c_str());
    } else if (wanted_offset() > 0) {
        handle_.set(CURLOPT_RANGE, fmt::format("{}-", wanted_offset()).c_str());
    } else if (request_.method == "GET" && !request_.on_body && !request_.aws) {
        handle_.prefer(CURLOPT_ACCEPT_ENCODING, "");
    }
}

void Exchange::set_body() {
    if (request_.method == "HEAD") {
        handle_.set(CURLOPT_NOBODY, 1L);
    }
    if (request_.method == "GET" || request_.method == "HEAD") {
        return;
    }
    handle_.set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    if (const auto& body = request_.file_body) {
        file_ = File::open_for_reading(body->path);
        handle_.set(CURLOPT_UPLOAD, 1L);
        handle_.set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(body->range.length));
        handle_.prefer(CURLOPT_UPLOAD_BUFFERSIZE, large_buffer_bytes);
    } else if (request_.method != "DELETE" || !request_.body.empty()) {
        handle_.set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
        handle_.set(CURLOPT_POSTFIELDS, request_.body.c_str());
    }
}

template <typename Result, typename Action>
Result Exchange::guarded(void* self, Result on_failure, Action action) {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
        return action(exchange);
    } catch (...) {
        exchange.failure_ = std::current_exception();
        return on_failure;
    }
}

void Exchange::set_callbacks() {
    using std::size_t;
    const curl_write_callback on_header = [](char* data, size_t, size_t size, void* self) {
        return guarded(self, size_t{0}, [&](Exchange& exchange) {
            exchange.take_header({data, size});
            return size;
        });
    };
    const curl_write_callback on_body = [](char* data, size_t, size_t size, void* self) {
        return guarded(self, size_t{0}, [&](Exchange& exchange) {
            return exchange.take_body({data, size}) ? size : 0;
        });
    };
    const curl_read_callback on_read = [](char* data, size_t, size_t size, void* self) {
        return guarded(self, size_t{CURL_READFUNC_ABORT},
                       [&](Exchange& exchange) { return exchange.give_body(data, size); });
    };
    const curl_seek_callback on_seek = [](void* self, curl_off_t offset, int) {
        static_cast<Exchange*>(self)->file_position_ = offset;
        return CURL_SEEKFUNC_OK;
    };
    const curl_xferinfo_callback on_progress = [](void* self, curl_off_t, curl_off_t, curl_off_t,
                                                  curl_off_t sent) {
        return guarded(self, 1, [&](Exchange& exchange) {
            exchange.note_sent(sent);
            return 0;
        });
    };
    handle_.set(CURLOPT_HEADERFUNCTION, on_header);
    handle_.set(CURLOPT_WRITEFUNCTION, on_body);
    handle_.set(CURLOPT_READFUNCTION, on_read);
    handle_.set(CURLOPT_SEEKFUNCTION, on_seek);
    handle_.set(CURLOPT_XFERINFOFUNCTION, on_progress);
    handle_.set(CURLOPT_NOPROGRESS, static_cast<long>(request_.method == "GET"));
    for (const CURLoption option : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA,
                                    CURLOPT_SEEKDATA, CURLOPT_XFERINFODATA}) {
        handle_.set(option, this);
    }
}

void Exchange::take_header(std::string_view line) {
    header_bytes_ += line.size();
    if (header_bytes_ > max_response_header_bytes) {
        throw bad_answer(
            fmt::format("has over {} of headers", format_size(max_response_header_bytes)));
    }
    if (head_complete_) {
        return;
    }
    if (line.starts_with("HTTP/")) {
        long status = 0;
        CurlApi::get().easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
        response_.status = static_cast<int>(status);
        response_.headers.clear();
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
        response_.headers.emplace_back(to_lower(line.substr(0, colon)),
                                       trim(line.substr(colon + 1)));
    } else if (trim(line).empty() && response_.status >= 200) {
        head_complete_ = true;
        last_activity_ = Clock::now();
        if (response_.ok()) {
            begin_body();
        }
    }
}

void Exchange::begin_body() {
    to_skip_ = wanted_offset();
    if (response_.status == partial_content && (request_.range || to_skip_ > 0)) {
        const auto first = first_byte_of(response_.header("content-range").value_or(""));
        if (!first || static_cast<std::uint64_t>(*first) > to_skip_) {
            throw bad_answer("is another range than was asked for");
        }
        to_skip_ -= *first;
    }
    if (delivery_.begun) {
        const auto etag = response_.header("etag");
        if (etag && delivery_.etag && etag != delivery_.etag) {
            throw bad_answer("changed while it was being received");
        }
        return;
    }
    if (request_.on_head) {
        request_.on_head(response_);
    }
    delivery_.begun = true;
    delivery_.etag = response_.header("etag");
}

bool Exchange::take_body(std::string_view bytes) {
    note_activity(bytes.size());
    if (!response_.ok()) {
        response_.body += bytes.substr(0, max_error_body_bytes - response_.body.size());
        satisfied_ = response_.body.size() == max_error_body_bytes;
        return !satisfied_;
    }
    const auto skipped = std::min<std::uint64_t>(to_skip_, bytes.size());
    bytes.remove_prefix(skipped);
    to_skip_ -= skipped;

    const std::uint64_t received = delivery_.bytes + response_.body.size();
    if (request_.range && bytes.size() > request_.range->length - received) {
        bytes = bytes.substr(0, request_.range->length - received);
        satisfied_ = true;
    }
    if (bytes.size() > body_limit() - received) {
        throw bad_answer(fmt::format("is longer than {}", format_size(body_limit())));
    }
    if (!request_.on_body) {
        response_.body += bytes;
    } else if (!bytes.empty()) {
        request_.on_body(bytes);
        delivery_.bytes += bytes.size();
    }
    return !satisfied_;
}

std::size_t Exchange::give_body(char* buffer, std::size_t capacity) {
    const ByteRange range = request_.file_body.value().range;
    const auto wanted = std::min<std::uint64_t>(capacity, range.length - file_position_);
    const std::size_t count = file_.read_at(range.offset + file_position_, buffer, wanted);
    if (count == 0 && wanted > 0) {
        throw Error(Errc::io, fmt::format("`{}` became shorter while it was being sent",
                                          file_.path().native()));
    }
    file_position_ += count;
    return count;
}

void Exchange::note_sent(std::uint64_t total) {
    if (total > sent_) {
        note_activity(total - sent_);
        sent_ = total;
        if (request_.on_sent) {
            request_.on_sent(total);
        }
    }
}

void Exchange::note_activity(std::size_t bytes) {
    unnoted_bytes_ += bytes;
    if (unnoted_bytes_ >= least_activity_bytes) {
        unnoted_bytes_ = 0;
        last_activity_ = Clock::now();
    }
}

std::uint64_t Exchange::wanted_offset() const {
    return (request_.range ? request_.range->offset : 0) + delivery_.bytes;
}

std::uint64_t Exchange::body_limit() const {
    return request_.max_bytes.value_or(request_.on_body ? std::numeric_limits<std::uint64_t>::max()
                                                        : max_response_bytes);
}

Error Exchange::bad_answer(std::string_view problem) const {
    return {Errc::network, fmt::format("the answer from {} {}", url_.without_query(), problem)};
}

}  // namespace khub
