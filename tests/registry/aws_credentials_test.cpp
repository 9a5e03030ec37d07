#include "storage/aws_credentials.hpp"

#include <fmt/format.h>

#include "support/errors.hpp"

namespace khub::registry {
namespace {

TEST_CASE("a region's services are under the domain of its partition") {
    CHECK(aws_domain("eu-west-1") == "amazonaws.com");
    CHECK(aws_domain("us-gov-west-1") == "amazonaws.com");
    CHECK(aws_domain("cn-northwest-1") == "amazonaws.com.cn");
    CHECK(aws_domain("eusc-de-east-1") == "amazonaws.eu");
    CHECK(aws_domain("us-isob-east-1") == "sc2s.sgov.gov");
}

std::string role_answer(std::string_view expiry, std::string_view token = "t") {
    return fmt::format(
        R"({{"AccessKeyId": "A", "SecretAccessKey": "hush", "Token": "{}", "Expiration": "{}"}})",
        token, expiry);
}

TEST_CASE("an expiry may have a fraction and an offset") {
    for (const char* expiry :
         {"1970-01-02T00:00:00Z", "1970-01-02T00:00:00.25Z", "1970-01-02T01:30:00+01:30"}) {
        CHECK(AwsKeys::from_json(role_answer(expiry)).expires_at == 86'400'000);
    }
}

TEST_CASE("an answer without usable keys is refused, and not quoted") {
    for (const std::string& text :
         {role_answer("soon"), role_answer("1970-01-02T00:00:00Z", "a\\nb"),
          std::string(R"({"SecretAccessKey": hush})")}) {
        const Error error = error_of([&] { AwsKeys::from_json(text); });
        CHECK_FALSE(contains(error.message(), "hush"));
    }
}

}  // namespace
}  // namespace khub::registry
