#include "trust/credentials.hpp"

#include <doctest/doctest.h>

#include "base/atomic_file.hpp"
#include "support/errors.hpp"

namespace khub {

TEST_CASE("each origin has its own token, in a file that only the user can read") {
    const TempDir home;
    const Credentials credentials(home.path() / "khub");
    CHECK_FALSE(credentials.token_for("https://a.test"));
    CHECK_FALSE(credentials.remove("https://a.test"));

    credentials.store("https://a.test", "old");
    credentials.store("https://a.test:8443", "other");
    credentials.store("https://a.test", "new");
    CHECK(credentials.token_for("https://a.test") == "new");
    CHECK_FALSE(credentials.token_for("http://a.test"));
    CHECK(fs::status(credentials.file()).permissions() ==
          (fs::perms::owner_read | fs::perms::owner_write));

    CHECK(credentials.remove("https://a.test"));
    CHECK_FALSE(credentials.token_for("https://a.test"));
    CHECK(credentials.token_for("https://a.test:8443") == "other");
}

TEST_CASE("the first format of credentials is read, and a newer one refused") {
    const TempDir folder;
    const Credentials credentials(folder.path());
    folder.write("credentials.json", R"({"format": 1, "tokens": {"https://a.test": "t"}})");
    CHECK(credentials.token_for("https://a.test") == "t");

    folder.write("credentials.json", R"({"format": 2})");
    check_mentions(error_of([&] { credentials.store("https://a.test", "t"); }), "newer khub");
}

TEST_CASE("a damaged file of credentials is never quoted") {
    const TempDir folder;
    folder.write("credentials.json", R"({"format": 1, "tokens": {"https://a.test": "secret)");
    const Error error = error_of([&] { Credentials(folder.path()).store("https://a.test", "t"); });
    check_mentions(error, "is damaged");
    CHECK_FALSE(contains(error.message() + join(error.notes(), ""), "secret"));
}

}  // namespace khub
