#include "format/metadata.hpp"

#include <rapidcheck.h>

#include "format/release.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

TEST_CASE("what old metadata leaves out is unknown") {
    const Metadata old =
        Metadata::parse(R"({"version": 1, "license": "MIT", "python-depends": ["einops"]})", "x");
    CHECK(old.needs.python_depends == Strings{"einops"});
    CHECK_FALSE(old.needs.archs);
    CHECK_FALSE(old.digest);
    CHECK_FALSE(old.id);
    CHECK(Metadata::parse(R"({"backend": {"type": "cuda", "archs": []}})", "x").needs.archs ==
          Strings());
}

TEST_CASE("a backend's Python dependencies join the general ones") {
    const auto text =
        R"({"backend": {"type": "cuda"}, "python-depends": ["a"], "python-depends-backends": {"cuda": ["b"], "xpu": ["c"]}})";
    CHECK(Metadata::parse(text, "x").needs.python_depends == Strings{"a", "b"});
}

TEST_CASE("metadata survives writing, with the members that khub does not read") {
    CHECK(rc::check([] {
        const auto words =
            rc::gen::container<Strings>(rc::gen::elementOf(Strings{"8.0", "9.0a", "a b", "\""}));
        Metadata metadata = Metadata::parse(R"({"future": [1], "khub": {"operations": {}}})", "x");
        metadata.version = *rc::gen::inRange(0, 1000);
        metadata.zipped = *rc::gen::arbitrary<bool>();
        metadata.needs = {.archs = *words,
                          .floors = {{"glibc", Version{2, *rc::gen::inRange(0, 50)}}},
                          .python_depends = *words,
                          .kernel_depends = {{RepoId::parse("a/b"), VersionRange::exactly(3)},
                                             {RepoId::parse("a/c"), {}, "main"}}};
        metadata.digest = Digest{.files = {{"a/b.py", "AAAA"}}};
        const Metadata again = Metadata::parse(metadata.to_text(), "x");
        RC_ASSERT(again.needs == metadata.needs && again.digest == metadata.digest);
        RC_ASSERT(again.version == metadata.version && again.zipped == metadata.zipped);
        RC_ASSERT(again.document.at("future") == Value::array({1}));
        RC_ASSERT(again.document.at("khub").find("operations") != nullptr);
    }));
}

TEST_CASE("metadata that names a path outside its build is refused") {
    for (const char* text : {R"({"digest": {"algorithm": "sha256", "files": {"../x": ""}}})",
                             R"({"digest": {"algorithm": "sha256", "files": {"/x": ""}}})",
                             R"({"id": "../x"})", R"({"name": "a/b"})"}) {
        check_mentions(error_of([text] { Metadata::parse(text, "metadata.json"); }),
                       "metadata.json: refusing");
    }
}

TEST_CASE("a kernel dependency has a version or a revision, never both") {
    check_mentions(
        error_of([] {
            Metadata::parse(
                R"({"kernel-depends": [{"repo-id": "a/b", "version": 1, "revision": "main"}]})",
                "x");
        }),
        "exactly one of");
}

TEST_CASE("a status file is a redirect, or is refused") {
    CHECK(Redirect::parse("kind = 'redirect'\ndestination = 'a/b'", "x").destination.to_string() ==
          "a/b");
    check_mentions(error_of([] { Redirect::parse("kind = 'gone'", "s.toml"); }),
                   "s.toml:1:8: unknown kind");
    check_mentions(
        error_of([] { Redirect::parse("kind = 'redirect'\ndestination = '../b'", "s.toml"); }),
        "not a kernel's id");
}

}  // namespace
}  // namespace khub
