#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "common/units.hpp"
#include "http/http.hpp"

namespace khub::registry {

/// The domain of a region's services: `amazonaws.com`, `amazonaws.com.cn`.
std::string_view aws_domain(std::string_view region);

struct AwsKeys {
    std::string access_key;
    std::string secret_key;
    /// Empty for a user's keys.
    std::string session_token;
    std::optional<Timestamp> expires_at;

    /// What the container endpoint and instance metadata answer. Like `from_xml`, it throws
    /// `Errc::network` without quoting the text, which holds secrets.
    static AwsKeys from_json(std::string_view text);
    /// What STS answers.
    static AwsKeys from_xml(std::string_view text);
};

/// Keys from the `AWS_*` variables, or else a role's: from web identity, the container endpoint or
/// instance metadata, in the order of AWS's own clients. Any thread may use it.
class AwsCredentials {
public:
    /// Gets the first keys, or throws. Instance metadata is asked at its well-known address only if
    /// `is_for_amazon`, since no other S3 server knows an instance's role.
    AwsCredentials(const std::string& region, bool is_for_amazon);

    /// Renews them in time. While that fails, the old ones serve until they expire.
    AwsKeys current();

private:
    void take(AwsKeys keys);

    Reporter silent_;
    HttpClient client_;
    std::function<AwsKeys()> fetch_;

    /// Held by the one thread that renews.
    std::mutex renewing_;
    std::mutex mutex_;
    AwsKeys keys_;
    Timestamp next_try_ = 0;
};

}  // namespace khub::registry
