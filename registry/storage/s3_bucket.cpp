#include "storage/s3_bucket.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/encoding.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "common/hmac.hpp"
#include "common/units.hpp"
#include "http/url.hpp"

namespace khub::registry {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view scheme = "s3://";
constexpr std::string_view presigned_seconds = "900";

Error malformed(const std::string& message) {
    return Error(Errc::usage, message)
        .with_hint("write `s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME&downloads=redirect]`");
}

HttpOptions http_options() {
    auto options = HttpOptions::from_environment();
    options.user_agent = "khub-registry";
    options.timeout = 60s;
    options.retries = 3;
    options.max_wait = 10s;
    return options;
}

std::string first_set(std::initializer_list<const char*> variables, const char* otherwise) {
    for (const char* name : variables) {
        if (auto value = get_nonempty_variable(name)) {
            return std::move(*value);
        }
    }
    return otherwise;
}

S3Bucket::Query read_options(std::string_view text) {
    S3Bucket::Query options{
        {"endpoint", first_set({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "")},
        {"region", first_set({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1")},
        {"downloads", "proxy"}};
    for (const auto& field : text.empty() ? Strings() : split(text, '&')) {
        const auto equals = field.find('=');
        const auto name = field.substr(0, equals);
        const auto value = percent_decode(field.substr(equals + 1));
        if (!options.contains(name) || equals == std::string::npos || !value) {
            throw malformed(fmt::format("`{}` is not an option of S3 storage, with a value", name));
        }
        options[name] = *value;
    }
    if (options["downloads"] != "proxy" && options["downloads"] != "redirect") {
        throw malformed("`downloads` must be `proxy` or `redirect`");
    }
    return options;
}

std::string encode(const S3Bucket::Query& query) {
    Strings fields;
    for (const auto& [name, value] : query) {
        fields.push_back(percent_encode(name) + '=' + percent_encode(value));
    }
    return join(fields, "&");
}

std::string hash_of_body(const HttpRequest& request) {
    if (!request.file_body) {
        return sha256_hex(request.body);
    }
    const auto file = File::open_for_reading(request.file_body->path);
    auto [offset, left] = request.file_body->range;
    Hasher hasher(HashKind::sha256);
    std::string buffer(std::size_t{128} << 10, '\0');
    while (const auto count =
               file.read_at(offset, buffer.data(), std::min<std::uint64_t>(left, buffer.size()))) {
        hasher.update({buffer.data(), count});
        offset += count;
        left -= count;
    }
    return hasher.finish_hex();
}

}  // namespace

S3Bucket::S3Bucket(std::string_view url) : client_(http_options(), silent_) {
    if (!url.starts_with(scheme)) {
        throw malformed("the URL of the blobs must start with `s3://`");
    }
    url.remove_prefix(scheme.size());
    const auto question = std::min(url.find('?'), url.size());
    auto options = read_options(url.substr(std::min(question + 1, url.size())));
    for (const auto& part : split(url.substr(0, question), '/')) {
        if (percent_encode(part) != part || part == "." || part == "..") {
            throw malformed("a bucket and a prefix may have only letters, digits and `-._~`");
        }
        if (name_.empty()) {
            name_ = part;
        } else if (!part.empty()) {
            prefix_ += part + '/';
        }
    }
    const auto& region = options["region"];
    if (name_.empty() || region.empty() || percent_encode(region) != region) {
        throw malformed("S3 storage needs a bucket and a valid region");
    }
    redirects_ = options["downloads"] == "redirect";
    region_ = region;

    // A bucket name with a dot must go in the path, because Amazon's wildcard certificate would not
    // cover it as a host name.
    auto endpoint = options["endpoint"];
    const bool by_host = endpoint.empty() && !contains(name_, ".");
    if (endpoint.empty()) {
        endpoint = fmt::format("https://{}s3.{}.{}", by_host ? name_ + '.' : "", region,
                               aws_domain(region));
    }
    const auto parsed = Url::parse(endpoint);
    if (parsed.path() != "/") {
        throw malformed("S3's endpoint may not have a path");
    }
    origin_ = parsed.origin();
    bucket_path_ = by_host ? "" : '/' + name_;
    credentials_.emplace(region, parsed.host().ends_with(fmt::format(".{}", aws_domain(region))));
}

std::string S3Bucket::path_of(std::string_view key) const {
    return bucket_path_ + '/' + (key.empty() ? "" : prefix_ + percent_encode(key, "/"));
}

HttpRequest S3Bucket::request(std::string method, std::string_view key, const Query& query) {
    const AwsKeys keys = credentials_->current();
    HttpRequest request{.method = std::move(method),
                        .url = origin_ + path_of(key) + (query.empty() ? "" : '?' + encode(query)),
                        .aws = AwsSigning{region_, "s3", keys.access_key, keys.secret_key},
                        .follow_redirects = false};
    if (!keys.session_token.empty()) {
        request.headers.emplace_back("x-amz-security-token", keys.session_token);
    }
    return request;
}

std::future<HttpResponse> S3Bucket::start(HttpRequest request) {
    request.headers.emplace_back("x-amz-content-sha256", hash_of_body(request));
    return client_.send(std::move(request));
}

HttpResponse S3Bucket::send(HttpRequest request) {
    auto response = start(std::move(request)).get();
    require_success(response);
    return response;
}

void S3Bucket::require_success(const HttpResponse& response) const {
    if (response.ok()) {
        return;
    }
    if (response.status == 507) {
        throw os_error("write to", std::string(scheme) + name_, ENOSPC);
    }
    throw Error(response.status >= 500 ? Errc::network : Errc::io,
                std::string(trim(fmt::format("S3 answered {} for `{}` {} {}", response.status,
                                             Url::parse(response.url).without_query(),
                                             xml_text(response.body, "Code"),
                                             xml_text(response.body, "Message")))));
}

// libcurl can put a signature only in headers, so the query form of Signature Version 4 is computed
// here.
std::string S3Bucket::presigned_url(std::string_view key) {
    const AwsKeys keys = credentials_->current();
    auto time = format_time(now()).substr(0, 19) + 'Z';
    std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
    const Strings scope{time.substr(0, 8), region_, "s3", "aws4_request"};
    Query query{{"X-Amz-Algorithm", "AWS4-HMAC-SHA256"},
                {"X-Amz-Credential", keys.access_key + '/' + join(scope, "/")},
                {"X-Amz-Date", time},
                {"X-Amz-Expires", std::string(presigned_seconds)},
                {"X-Amz-SignedHeaders", "host"}};
    if (!keys.session_token.empty()) {
        query["X-Amz-Security-Token"] = keys.session_token;
    }
    const auto canonical =
        fmt::format("GET\n{}\n{}\nhost:{}\n\nhost\nUNSIGNED-PAYLOAD", path_of(key), encode(query),
                    origin_.substr(origin_.find("//") + 2));
    auto signing_key = "AWS4" + keys.secret_key;
    for (const auto& part : scope) {
        signing_key = hmac_sha256(signing_key, part);
    }
    const auto signature = hmac_sha256(
        signing_key,
        fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, join(scope, "/"), sha256_hex(canonical)));
    return fmt::format("{}{}?{}&X-Amz-Signature={}", origin_, path_of(key), encode(query),
                       to_hex(signature));
}

Strings xml_elements(std::string_view xml, std::string_view tag) {
    const auto open = fmt::format("<{}>", tag);
    const auto close = fmt::format("</{}>", tag);
    Strings found;
    for (auto start = xml.find(open); start != std::string_view::npos;
         start = xml.find(open, start)) {
        start += open.size();
        found.emplace_back(xml.substr(start, xml.find(close, start) - start));
    }
    return found;
}

std::string xml_text(std::string_view xml, std::string_view tag) {
    const auto found = xml_elements(xml, tag);
    auto text = found.empty() ? "" : found.front();
    for (const auto& [entity, character] : {std::pair("&lt;", "<"),
                                            {"&gt;", ">"},
                                            {"&quot;", "\""},
                                            {"&apos;", "'"},
                                            {"&amp;", "&"}}) {
        text = replace_all(text, entity, character);
    }
    return text;
}

}  // namespace khub::registry
