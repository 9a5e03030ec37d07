#include "format/license.hpp"

#include <doctest/doctest.h>

namespace khub {
namespace {

TEST_CASE("a list of licences is held against an SPDX expression") {
    const Strings allowed{"MIT", "apache-2.0", "GPL-2.0 WITH Classpath-exception-2.0", "EPL-1.0",
                          "Acme Licence, 2nd edition"};
    for (const char* license :
         {"mit", "Apache-2.0", "GPL-3.0 OR MIT", "MIT AND Apache-2.0", "EPL-1.0+",
          "MIT OR GPL-3.0 AND SSPL-1.0", "(GPL-3.0 OR MIT)AND(Apache-2.0)",
          "GPL-2.0  with Classpath-exception-2.0", "acme licence, 2nd edition"}) {
        CAPTURE(license);
        CHECK(is_license_allowed(license, allowed));
    }
    for (const char* license :
         {"", "MIT-0", "GPL-2.0", "MIT AND GPL-3.0", "(MIT OR GPL-3.0) AND SSPL-1.0",
          "Apache-2.0 WITH Commons-Clause", "MIT OR", "MIT, but not for profit", "(MIT", "MIT)",
          "MIT GPL-3.0", "unknown"}) {
        CAPTURE(license);
        CHECK_FALSE(is_license_allowed(license, allowed));
    }
}

TEST_CASE("a licence beyond the limits is allowed by no list") {
    const auto nested = [](int depth) {
        const auto count = static_cast<std::size_t>(depth);
        return std::string(count, '(') + "MIT" + std::string(count, ')');
    };
    CHECK(is_license_allowed(nested(max_license_depth), {"MIT"}));
    CHECK_FALSE(is_license_allowed(nested(max_license_depth + 1), {"MIT"}));
    CHECK_FALSE(is_license_allowed("MIT OR " + std::string(max_license_bytes, 'x'), {"MIT"}));
}

TEST_CASE("a licence that is not stated is unknown") {
    CHECK(license_or_unknown(std::nullopt) == unknown_license);
    CHECK(license_or_unknown(" ") == unknown_license);
    CHECK(license_or_unknown("NOASSERTION") == unknown_license);
    CHECK(license_or_unknown(" MIT ") == "MIT");
}

}  // namespace
}  // namespace khub
