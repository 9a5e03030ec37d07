#include <rapidcheck.h>

#include "base/encoding.hpp"
#include "base/hash.hpp"
#include "base/version.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

TEST_CASE("control sequences do not survive printing, and other text does") {
    CHECK(printable("a\x1b[2Jb\r\x07") == "a\\x1b[2Jb\\x0d\\x07");
    CHECK(printable("\xc2\x9b"
                    "31m") == "\\xc2\\x9b31m");
    CHECK(printable("\xc0\x9b \xe2\x80") == "\\xc0\\x9b \\xe2\\x80");
    CHECK(printable("größe 日本\n") == "größe 日本\n");
}

TEST_CASE("quick hashes keep the values that caches and links have stored") {
    CHECK(quick_hash_hex("") == "553e93901e462a6e");
    CHECK(quick_hash_hex("a") == "454ddee488c1ed6b");
    CHECK(quick_hash_hex("8 bytes.") == "69634fd7d35b42d4");
    CHECK(quick_hash_hex("/srv/app/khub.lock") == "69a0c866f4ef1449");
    CHECK(quick_hash_hex("größe\xff") == "61ad5e2d3e11657e");
}

TEST_CASE("a suggestion is made only for a near miss") {
    CHECK(closest_match("isntall", {"list", "install"}) == "install");
    CHECK(closest_match("Fused_Ops", {"fused-ops"}) == "fused-ops");
    CHECK_FALSE(closest_match("banana", {"list", "install"}));
}

TEST_CASE("any bytes survive each encoding") {
    CHECK(rc::check([](const std::string& bytes) {
        RC_ASSERT(from_hex(to_hex(bytes)) == bytes);
        RC_ASSERT(from_base64(to_base64(bytes)) == bytes);
        RC_ASSERT(percent_decode(percent_encode(bytes)) == bytes);
    }));
}

TEST_CASE("malformed encodings are refused") {
    for (const char* text : {"A", "AA=A", "====", " AAA", "AA\n="}) {
        CHECK_MESSAGE(!from_base64(text), text);
    }
    CHECK_FALSE(percent_decode("a%"));
    CHECK_FALSE(percent_decode("%g0"));
}

TEST_CASE("hashes are those of git and sha256sum") {
    CHECK(git_blob_id("hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a");
    CHECK(sha256_hex("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_CASE("versions compare by number, without trailing zeros") {
    CHECK(Version::parse("12") == Version::parse("12.0"));
    CHECK(Version::parse("2.10") > Version::parse("2.9"));
    CHECK(Version::parse_prefix("2.10.0.dev20250924")->to_string() == "2.10.0");
    for (const char* text : {"", "1.", ".1", "-1", "1.x", "99999999999"}) {
        CHECK_MESSAGE(!Version::try_parse(text), text);
    }
}

}  // namespace
}  // namespace khub
