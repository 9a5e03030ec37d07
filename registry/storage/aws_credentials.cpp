#include "storage/aws_credentials.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "common/log.hpp"
#include "http/url.hpp"
#include "storage/s3_bucket.hpp"

namespace khub::registry {
namespace {

/// Keys are renewed this long before they expire. This covers a presigned URL's lifetime, and
/// matches AWS's own clients.
constexpr Timestamp renewal_margin = Timestamp{15} * 60 * 1000;
constexpr Timestamp longest_renewal_pause = 30'000;
constexpr std::size_t max_credential_bytes = std::size_t{64} << 10;

HttpOptions credential_http_options() {
    auto options = HttpOptions::from_environment();
    options.user_agent = "khub-registry";
    options.timeout = std::chrono::seconds(2);
    options.max_wait = std::chrono::seconds(2);
    options.retries = 2;
    // The plain HTTP endpoints are local to this machine, and a proxy would see their secrets.
    options.http_proxy.clear();
    return options;
}

bool is_switched_on(const char* variable) {
    return to_lower(get_variable(variable).value_or("")) == "true";
}

std::string read_token_file(const std::string& path) {
    return std::string(trim(read_file(path, max_credential_bytes)));
}

/// `2026-03-01T09:30:00Z`, perhaps with a fraction, or with an offset in place of the `Z`.
std::optional<Timestamp> read_expiry(const std::string& text) {
    std::tm parts{};
    const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest == nullptr) {
        return std::nullopt;
    }
    std::tm zone{};
    const std::size_t sign = text.find_first_of("+-", rest - text.c_str());
    if (sign != std::string::npos && strptime(text.c_str() + sign, "%z", &zone) == nullptr) {
        return std::nullopt;
    }
    return (timegm(&parts) - zone.tm_gmtoff) * 1000;
}

AwsKeys require_complete(AwsKeys keys) {
    const auto is_word = [](const std::string& text) {
        return !text.empty() &&
               std::ranges::all_of(text, [](char letter) { return letter > ' ' && letter <= '~'; });
    };
    if (!is_word(keys.access_key) || !is_word(keys.secret_key) || !is_word(keys.session_token) ||
        !keys.expires_at) {
        throw Error(Errc::network, "the answer does not hold a role's keys and their expiry");
    }
    return keys;
}

HttpResponse ask_for_credentials(HttpClient& client, HttpRequest request) {
    request.follow_redirects = false;
    request.max_bytes = max_credential_bytes;
    return client.send(std::move(request)).get();
}

std::string body_if_granted(const HttpResponse& response) {
    if (!response.ok()) {
        throw Error(
            Errc::network,
            std::string(trim(fmt::format(
                "{} answered {} {} {:.300}", Url::parse(response.url).origin(), response.status,
                xml_text(response.body, "Code"), xml_text(response.body, "Message")))));
    }
    return response.body;
}

AwsKeys keys_by_web_identity(HttpClient& client, const std::string& token_file,
                             const std::string& region) {
    const auto role = get_nonempty_variable("AWS_ROLE_ARN");
    if (!role) {
        throw Error(Errc::usage, "`AWS_WEB_IDENTITY_TOKEN_FILE` needs `AWS_ROLE_ARN` beside it");
    }
    const std::string endpoint =
        get_nonempty_variable("AWS_ENDPOINT_URL_STS")
            .value_or(get_nonempty_variable("AWS_ENDPOINT_URL")
                          .value_or(fmt::format("https://sts.{}.{}", region, aws_domain(region))));
    const std::string session =
        get_nonempty_variable("AWS_ROLE_SESSION_NAME").value_or("khub-registry");
    // The file is read each time, since Kubernetes replaces the token in it.
    return AwsKeys::from_xml(body_if_granted(ask_for_credentials(
        client,
        {.method = "POST",
         .url = Url::parse(endpoint).as_base() + "/",
         .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
         .body = fmt::format("Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}"
                             "&RoleSessionName={}&WebIdentityToken={}",
                             percent_encode(*role), percent_encode(session),
                             percent_encode(read_token_file(token_file))),
         .timeout = std::chrono::seconds(10)})));
}

std::optional<Url> container_endpoint() {
    const auto relative = get_nonempty_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const auto address = relative ? "http://169.254.170.2" + *relative
                                  : get_nonempty_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!address) {
        return std::nullopt;
    }
    Url url = Url::parse(*address);
    const Strings agents_of_ecs_and_eks{"169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"};
    if (!url.is_https() && !url.is_loopback() && !contains(agents_of_ecs_and_eks, url.host())) {
        throw Error(Errc::usage,
                    fmt::format("a role's keys would come from {} unencrypted", url.origin()))
            .with_hint("the container endpoint must be HTTPS, loopback, or that of ECS or EKS");
    }
    return url;
}

AwsKeys keys_of_container(HttpClient& client, const Url& endpoint) {
    HttpRequest request{.url = endpoint.to_string()};
    const auto file = get_nonempty_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (const auto token = file ? read_token_file(*file)
                                : get_nonempty_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
        request.headers.emplace_back("Authorization", *token);
    }
    return AwsKeys::from_json(body_if_granted(ask_for_credentials(client, std::move(request))));
}

std::optional<std::string> instance_endpoint(bool is_for_amazon) {
    if (is_switched_on("AWS_EC2_METADATA_DISABLED")) {
        return std::nullopt;
    }
    if (const auto named = get_nonempty_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")) {
        return Url::parse(*named).as_base();
    }
    if (!is_for_amazon) {
        return std::nullopt;
    }
    return to_lower(get_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE").value_or("")) == "ipv6"
               ? "http://[fd00:ec2::254]"
               : "http://169.254.169.254";
}

/// Returns the session header that IMDSv2 requires, or no header if only IMDSv1 answers.
HttpHeaders open_instance_session(HttpClient& client, const std::string& endpoint) {
    try {
        const std::string ticket = body_if_granted(ask_for_credentials(
            client, {.method = "PUT",
                     .url = endpoint + "/latest/api/token",
                     .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}},
                     .retry = false}));
        return {{"x-aws-ec2-metadata-token", std::string(trim(ticket))}};
    } catch (const Error&) {
        // Fall back to IMDSv1: the IMDSv2 response has a hop limit of 1, so it may never reach a
        // container.
        if (is_switched_on("AWS_EC2_METADATA_V1_DISABLED")) {
            throw;
        }
        return {};
    }
}

AwsKeys keys_of_instance(HttpClient& client, const std::string& endpoint) {
    HttpRequest request{.url = endpoint + "/latest/meta-data/iam/security-credentials/",
                        .headers = open_instance_session(client, endpoint)};
    const std::string roles = body_if_granted(ask_for_credentials(client, request));
    request.url += percent_encode(trim(split(roles, '\n').front()), "+=,@");
    return AwsKeys::from_json(body_if_granted(ask_for_credentials(client, std::move(request))));
}

Error no_credentials_error() {
    return Error(Errc::usage, "S3 needs credentials")
        .with_hint(
            "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or give this server a role");
}

}  // namespace

std::string_view aws_domain(std::string_view region) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 6> partitions{{
        {"cn-", "amazonaws.com.cn"},
        {"eusc-", "amazonaws.eu"},
        {"us-iso-", "c2s.ic.gov"},
        {"us-isob-", "sc2s.sgov.gov"},
        {"us-isof-", "csp.hci.ic.gov"},
        {"eu-isoe-", "cloud.adc-e.uk"},
    }};
    for (const auto& [prefix, domain] : partitions) {
        if (region.starts_with(prefix)) {
            return domain;
        }
    }
    return "amazonaws.com";
}

AwsKeys AwsKeys::from_json(std::string_view text) {
    AwsKeys keys;
    try {
        const Value answer = parse_json(text, "the answer");
        keys = {answer.at("AccessKeyId").as_string(), answer.at("SecretAccessKey").as_string(),
                answer.at("Token").as_string(), read_expiry(answer.at("Expiration").as_string())};
    } catch (const Error&) {
        // Drop the error, because its message could quote a secret. `require_complete` throws
        // instead.
    }
    return require_complete(std::move(keys));
}

AwsKeys AwsKeys::from_xml(std::string_view text) {
    const auto field = [text](std::string_view tag) {
        return std::string(trim(xml_text(text, tag)));
    };
    return require_complete({field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken"),
                             read_expiry(field("Expiration"))});
}

AwsCredentials::AwsCredentials(const std::string& region, bool is_for_amazon)
    : client_(credential_http_options(), silent_) {
    if (const auto access_key = get_nonempty_variable("AWS_ACCESS_KEY_ID")) {
        const auto secret_key = get_nonempty_variable("AWS_SECRET_ACCESS_KEY");
        if (!secret_key) {
            throw Error(Errc::usage, "S3 needs the variable `AWS_SECRET_ACCESS_KEY`");
        }
        take({*access_key, *secret_key, get_nonempty_variable("AWS_SESSION_TOKEN").value_or("")});
        return;
    }
    std::string source;
    if (const auto file = get_nonempty_variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
        source = "web identity";
        fetch_ = [this, file, region] { return keys_by_web_identity(client_, *file, region); };
    } else if (const auto url = container_endpoint()) {
        source = "the container endpoint";
        fetch_ = [this, url] { return keys_of_container(client_, *url); };
    } else if (const auto endpoint = instance_endpoint(is_for_amazon)) {
        fetch_ = [this, endpoint] { return keys_of_instance(client_, *endpoint); };
    } else {
        throw no_credentials_error();
    }
    try {
        take(fetch_());
    } catch (const Error& error) {
        // The user did not configure instance metadata, so report its failure as missing
        // credentials.
        throw source.empty()
            ? no_credentials_error().with_note("instance metadata has none: " + error.message())
            : error.with_context("cannot get S3 credentials from " + source);
    }
}

void AwsCredentials::take(AwsKeys keys) {
    const std::scoped_lock lock(mutex_);
    keys_ = std::move(keys);
    if (!keys_.expires_at) {
        next_try_ = std::numeric_limits<Timestamp>::max();
        return;
    }
    // A renewal may fail or return the same keys, so retry more often as the expiry approaches.
    const Timestamp left = *keys_.expires_at - now();
    const Timestamp pause = left > 0 ? std::min(left / 20, longest_renewal_pause) : 1000;
    next_try_ = now() + std::max(left - renewal_margin, pause);
}

AwsKeys AwsCredentials::current() {
    const auto look = [this] {
        const std::scoped_lock lock(mutex_);
        return std::pair(keys_, now() >= next_try_);
    };
    const auto [keys, is_due] = look();
    if (!is_due) {
        return keys;
    }
    // Wait for another thread's renewal only if the old keys have expired.
    std::unique_lock renewing(renewing_, std::defer_lock);
    if (keys.expires_at <= now()) {
        renewing.lock();
    } else if (!renewing.try_lock()) {
        return keys;
    }
    if (const auto [latest, is_still_due] = look(); is_still_due) {
        try {
            take(fetch_());
        } catch (const Error& error) {
            log_line("error: cannot renew the S3 credentials: " + error.message());
            take(latest);
        }
    }
    return look().first;
}

}  // namespace khub::registry
