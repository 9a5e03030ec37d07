#include "http/url.hpp"

#include "support/errors.hpp"

namespace khub {

TEST_CASE("one origin has one spelling") {
    CHECK(Url::parse("HTTPS://Hub.Example.com:443/a?b#c").origin() == "https://hub.example.com");
    CHECK(Url::parse("http://hub.example.com:80").to_string() == "http://hub.example.com/");
    CHECK(Url::parse("http://hub.example.com:443").origin() == "http://hub.example.com:443");
    CHECK(Url::parse("http://[::1]:8080/x").origin() == "http://[::1]:8080");
}

TEST_CASE("a URL whose host two parsers could read differently is refused") {
    for (const char* text :
         {"", "hub.example.com", "ftp://a.example", "file:///x", "https://", "https:///a",
          "https://a.example\\@b.example/", "https://a.example:b.example/", "https://a%2eexample/",
          "https://a.example:0", "https://a.example:65536", "https://a.example /", "https://[::1",
          "https://a.example/\r\nHost: b"}) {
        CHECK_MESSAGE(!Url::try_parse(text), text);
    }
}

TEST_CASE("a password in a URL is refused without being repeated") {
    const Error error = error_of([] { Url::parse("https://me:secret@a.example"); });
    CHECK(error.code() == Errc::invalid_input);
    CHECK(!contains(error.message(), "secret"));
}

TEST_CASE("a reference is resolved against the URL that gave it") {
    const Url base = Url::parse("https://a.example:8443/x/y?q=1");
    const auto resolved = [&](const char* reference) {
        return base.resolve(reference)->to_string();
    };
    CHECK(resolved("/z?k=a%2Fb") == "https://a.example:8443/z?k=a%2Fb");
    CHECK(resolved("../../../a/./b/../c?d=../e") == "https://a.example:8443/a/c?d=../e");
    CHECK(resolved("z/..") == "https://a.example:8443/x/");
    CHECK(resolved("z w") == "https://a.example:8443/x/z%20w");
    CHECK(resolved("?t=1:2") == "https://a.example:8443/x/y?t=1:2");
    CHECK(resolved("//b.example/z") == "https://b.example/z");
    CHECK(resolved("http://b.example/z") == "http://b.example/z");
    CHECK(!base.resolve("file:///x"));
}

TEST_CASE("only real loopback hosts are loopback") {
    for (const char* text : {"http://localhost:1", "http://127.0.0.9", "http://[::1]"}) {
        CHECK(Url::parse(text).is_loopback());
    }
    for (const char* text : {"http://127.0.0.1.example.com", "http://localhost.example.com"}) {
        CHECK(!Url::parse(text).is_loopback());
    }
}

}  // namespace khub
