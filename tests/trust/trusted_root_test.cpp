#include "trust/sigstore/trusted_root.hpp"

#include <doctest/doctest.h>

#include "support/errors.hpp"
#include "trust/sigstore/bundle.hpp"
#include "trust/sigstore/certificate.hpp"

namespace khub::sigstore {

TEST_CASE("every key and certificate of the built-in root can be decoded") {
    const TrustedRoot root = TrustedRoot::load(std::nullopt);
    for (const auto* logs : {&root.signature_logs, &root.certificate_logs}) {
        REQUIRE_FALSE(logs->empty());
        for (const TrustedLog& log : *logs) {
            CHECK(key_of(log).der() == log.key);
        }
    }
    for (const auto* authorities : {&root.certificate_authorities, &root.timestamp_authorities}) {
        REQUIRE_FALSE(authorities->empty());
        for (const TrustedAuthority& authority : *authorities) {
            CHECK(contains(authority.certificate, certificate_of(authority).public_key().der()));
        }
    }
}

TEST_CASE("times are read with their fractions and zones") {
    CHECK(read_time("2022-12-31T23:59:59.999Z") == 1672531199999);
    CHECK(read_time("2022-12-31T23:59:59.5Z") == 1672531199500);
    CHECK(read_time("2022-12-31T23:59:59.123456789Z") == 1672531199123);
    CHECK(read_time("2023-01-01T01:00:00+01:00") == 1672531200000);
    for (const char* text : {"", "2023-01-01", "2023-01-01T00:00:00", "2023-01-01T00:00:00Zx"}) {
        check_mentions(error_of([&] { read_time(text); }), "RFC 3339");
    }
}

}  // namespace khub::sigstore
