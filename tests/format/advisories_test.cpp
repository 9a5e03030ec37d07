#include "format/release.hpp"

#include <doctest/doctest.h>
#include <rapidcheck.h>

#include "support/errors.hpp"

namespace khub {
namespace {

constexpr const char* first_format = R"({
  "format": 1,
  "yanks": [
    {
      "commit": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
      "variant": "torch-cuda",
      "files": "sha256-01",
      "reason": "wrong results",
      "use": "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
    }
  ]
}
)";

Build build_of(std::string variant, std::string hash) {
    Build build;
    build.variant = std::move(variant);
    build.files_hash = std::move(hash);
    return build;
}

}  // namespace

TEST_CASE("the first format of advisories is read and written as it always was") {
    const Advisories advisories = Advisories::parse(first_format, "advisories");
    CHECK(advisories.to_text() == first_format);
    CHECK(advisories.yanks.at(0).describe(RepoId::parse("acme/gelu")) ==
          "yanked: wrong results; the last good build is `acme/gelu@rev:" + std::string(40, 'b') +
              "`");
}

TEST_CASE("a yank follows its build into other commits, and touches no other build") {
    const Advisories advisories = Advisories::parse(first_format, "advisories");
    const std::string named(40, 'a');
    const std::string later(40, 'c');
    CHECK(advisories.find(named, build_of("torch-cuda", "")));
    CHECK(advisories.find(later, build_of("torch-cuda", "sha256-01")));
    CHECK_FALSE(advisories.find(later, build_of("torch-cuda", "sha256-02")));
    CHECK_FALSE(advisories.find(later, build_of("torch-cuda", "")));
    CHECK_FALSE(advisories.find(named, build_of("torch-rocm", "sha256-01")));
}

TEST_CASE("advisories that are newer or malformed are refused") {
    const auto refusal = [](const std::string& from, const std::string& to) {
        return error_of([&] { Advisories::parse(replace_all(first_format, from, to), "file"); });
    };
    check_mentions(refusal("\"format\": 1", "\"format\": 2"), "newer khub");
    check_mentions(refusal("\"bbbb", "\"; rm "), "40 or 64 hex digits");
    check_mentions(refusal("\"reason\"", "\"why\""), "reason");
}

TEST_CASE("any advisories survive being written and read") {
    const auto text = rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127));
    const auto commit = rc::gen::container<std::string>(40, rc::gen::inRange('a', 'g'));
    CHECK(rc::check([&] {
        Advisories advisories;
        for (int count = *rc::gen::inRange(0, 4); count > 0; --count) {
            const auto use = *rc::gen::arbitrary<bool>() ? std::optional(*commit) : std::nullopt;
            advisories.yanks.push_back({*commit, *text, *text, *text, use});
        }
        RC_ASSERT(Advisories::parse(advisories.to_text(), "advisories") == advisories);
    }));
}

}  // namespace khub
