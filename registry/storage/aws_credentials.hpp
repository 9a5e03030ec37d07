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
    /// Empty for an IAM user's long-term keys.
    std::string session_token;
    std::optional<Timestamp> expires_at;

    /// Parses the response of the container endpoint or of instance metadata. Like `from_xml`,
    /// throws `Errc::network` without quoting the text, which holds secrets.
    static AwsKeys from_json(std::string_view text);
    /// Parses the response of STS.
    static AwsKeys from_xml(std::string_view text);
};

/// Provides keys from the `AWS_*` variables, or else a role's keys from web identity, the container
/// endpoint or instance metadata, in the same order as AWS's own clients. Any thread may use it.
class AwsCredentials {
public:
    /// Gets the first keys, or throws. The well-known instance metadata address is used only if
    /// `is_for_amazon`, because other S3 servers do not accept an instance's role.
    AwsCredentials(const std::string& region, bool is_for_amazon);

    /// Returns the keys, renewing them before they expire. If renewal fails, returns the old keys.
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
