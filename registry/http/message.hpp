#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"
#include "common/byte_source.hpp"
#include "common/refusal.hpp"

namespace khub::registry {

/// A query or a form's fields, decoded, in order.
class Form {
public:
    Form() = default;
    /// Throws a 400 for a bad escape.
    explicit Form(std::string_view encoded);

    /// The first value of that name, or "".
    [[nodiscard]] std::string get(std::string_view name) const;
    [[nodiscard]] Strings all(std::string_view name) const;
    /// True for `1` and `true`, in any case.
    [[nodiscard]] bool flag(std::string_view name) const;
    /// Returns `fallback` if the field is absent, and caps the value at `most`. Throws a 400 unless
    /// the value is a whole number.
    [[nodiscard]] std::size_t number(std::string_view name, std::size_t fallback,
                                     std::size_t most = 1'000'000'000) const;
    /// Encoded again, with one field replaced or added.
    [[nodiscard]] std::string with(std::string_view name, std::string_view value) const;

private:
    Headers fields_;
};

/// Splits a path into segments and then decodes each, in that order because a revision may contain
/// `%2F`.
Strings decode_path(std::string_view path);

struct Request {
    std::string method;
    /// The path and the query as they were sent, still percent-encoded.
    std::string path;
    std::string query;
    /// Names are in lower case.
    Headers headers;
    std::string address;

    /// "" when absent.
    [[nodiscard]] std::string_view header(std::string_view name) const;
    [[nodiscard]] std::optional<std::uint64_t> content_length() const;
    /// Whether `Accept-Encoding` names this coding, with a weight above 0. `*` does not count.
    [[nodiscard]] bool accepts_coding(std::string_view name) const;
    [[nodiscard]] bool only_reads() const { return method == "GET" || method == "HEAD"; }
};

struct Response {
    int status = 200;
    Headers headers;
    /// The body is `text`, or else `size` bytes from `source`. HEAD needs only the size.
    std::shared_ptr<const std::string> text;
    std::unique_ptr<ByteSource> source;
    std::uint64_t size = 0;

    static Response of_text(std::string body, std::string content_type);
    static Response of_json(const Value& body, int status = 200);
    /// An error in the Hub's format. The message is also put in a header, because a HEAD response
    /// has no body.
    static Response of_refusal(const Refusal& refusal);
};

/// How to answer a `Range` header.
struct RangeAnswer {
    /// 200 for the whole file, 206 for a part, 416 for a range outside the file.
    int status = 200;
    /// Always within the file.
    Slice slice;
    friend bool operator==(const RangeAnswer&, const RangeAnswer&) = default;
};

/// Serves one range of a file of `size` bytes. A header that is empty, malformed or asks for
/// several ranges gets the whole file, as RFC 9110 allows.
RangeAnswer read_range(std::string_view header, std::uint64_t size);

}  // namespace khub::registry
