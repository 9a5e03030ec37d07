#include "trust/digest.hpp"

#include <doctest/doctest.h>

#include "base/atomic_file.hpp"
#include "support/errors.hpp"

namespace khub {

TEST_CASE("a digest covers every file but the metadata, its signature and bytecode") {
    const TempDir build;
    for (const char* path : {"__init__.py", "inner/metadata.json", "metadata.json",
                             "metadata.json.sigstore", "__pycache__/a.cpython-312.pyc", "b.pyc"}) {
        build.write(path, "abc");
    }
    const std::string abc = "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=";
    CHECK(compute_digest(build.path()).files ==
          std::map<std::string, std::string>{{"__init__.py", abc}, {"inner/metadata.json", abc}});
}

TEST_CASE("a missing, an extra and a changed file are each a violation") {
    for (const HashKind algorithm : {HashKind::sha256, HashKind::sha512}) {
        const TempDir build;
        for (const char* path : {"changed.py", "kept.py", "missing.py"}) {
            build.write(path, "one");
        }
        const Digest digest = compute_digest(build.path(), algorithm);
        CHECK(digest_violations(digest, build.path()).empty());

        build.write("changed.py", "two");
        build.write("extra.py", "one");
        remove_tree(build.path() / "missing.py");
        const Strings violations = digest_violations(digest, build.path());
        REQUIRE(violations.size() == 3);
        CHECK(violations[0].starts_with("`changed.py` hashes to"));
        CHECK(violations[1] == "`missing.py` is in the digest, but missing");
        CHECK(violations[2] == "`extra.py` is not in the digest");

        const FileHashes hashes{{"changed.py", sha256_hex("two")},
                                {"extra.py", sha256_hex("one")},
                                {"kept.py", sha256_hex("one")},
                                {"metadata.json", sha256_hex("{}")}};
        const auto locate = [&](const std::string& path) { return build.path() / path; };
        CHECK(digest_violations(digest, hashes, locate) == violations);
    }
}

TEST_CASE("many violations are one integrity error of bounded length") {
    require_no_violations({}, "torch-cpu");
    const Error error = error_of([] { require_no_violations(Strings(25, "bad"), "torch-cpu"); });
    CHECK(error.code() == Errc::integrity);
    CHECK(error.notes().size() == 11);
    check_mentions(error, "and 15 more");
}

}  // namespace khub
