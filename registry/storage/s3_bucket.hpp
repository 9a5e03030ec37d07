#pragma once

#include <future>
#include <map>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "http/http.hpp"
#include "storage/aws_credentials.hpp"

namespace khub::registry {

/// A prefix within an S3 bucket, and the signed requests that reach it.
class S3Bucket {
public:
    /// A sorted map, because AWS signatures need the query in sorted order.
    using Query = std::map<std::string, std::string>;

    explicit S3Bucket(std::string_view url);

    [[nodiscard]] bool redirects_downloads() const { return redirects_; }
    /// Empty, or ending in a slash.
    [[nodiscard]] const std::string& prefix() const { return prefix_; }

    /// An empty `key` means the bucket itself.
    [[nodiscard]] HttpRequest request(std::string method, std::string_view key,
                                      const Query& query = {});
    /// Signs the body's hash too, so S3 refuses bytes that were changed on the way.
    std::future<HttpResponse> start(HttpRequest request);
    /// Waits for the response, and throws unless the request succeeded.
    HttpResponse send(HttpRequest request);
    void require_success(const HttpResponse& response) const;

    [[nodiscard]] std::string presigned_url(std::string_view key);

private:
    [[nodiscard]] std::string path_of(std::string_view key) const;

    std::string name_;
    std::string prefix_;
    std::string origin_;
    /// `/BUCKET`, or empty if the bucket is part of the host name.
    std::string bucket_path_;
    std::string region_;
    std::optional<AwsCredentials> credentials_;
    bool redirects_ = false;
    Reporter silent_;
    HttpClient client_;
};

/// The content of each `<tag>` element. S3's responses are simple enough to need no XML parser.
Strings xml_elements(std::string_view xml, std::string_view tag);
/// The unescaped text of the first `<tag>` element, or "".
std::string xml_text(std::string_view xml, std::string_view tag);

}  // namespace khub::registry
