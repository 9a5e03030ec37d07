#include "trust/policy.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "base/atomic_file.hpp"
#include "base/encoding.hpp"
#include "base/toml.hpp"
#include "support/errors.hpp"
#include "trust/sigstore/bundle.hpp"

namespace khub {
namespace {

constexpr const char* requires_ours =
    R"(signers = [{ kernels = "acme/*", key = "ours.pub", required = true }])";
constexpr const char* knows_ours = R"(signers = [{ kernels = "acme/*", key = "ours.pub" }])";
constexpr const char* knows_theirs = R"(signers = [{ kernels = "*", key = "theirs.pub" }])";
constexpr const char* gelu_v2 =
    R"({"name": "gelu", "version": 2, "digest": {"algorithm": "sha256", "files": {}}})";

/// Two key pairs, and `acme/gelu@2` signed by the first.
struct Signing {
    Signing() {
        folder.write("ours.pub", ours.public_key().pem());
        folder.write("theirs.pub", theirs.public_key().pem());
        sign(gelu_v2, ours);
    }

    void sign(std::string text, const PrivateKey& key) {
        metadata = std::move(text);
        signature = sigstore::sign_with_key(metadata, key);
    }

    [[nodiscard]] TrustPolicy policy(const Strings& tables) const {
        TrustOptions options;
        for (const std::string& table : tables) {
            options.sources.push_back({parse_toml(table, "khub.toml"), folder.path()});
        }
        return TrustPolicy(options);
    }

    SignerCheck check(const Strings& tables) const {
        return policy(tables).check_signature(
            {{RepoId::parse("Acme/gelu")},
             revision,
             "torch-cpu",
             metadata,
             signature ? std::optional<std::string_view>(*signature) : std::nullopt,
             locked});
    }

    void check_refused(const Strings& tables, Errc code, const std::string& words) const {
        const Error error = error_of([&] { check(tables); });
        CHECK(error.code() == code);
        check_mentions(error, words);
    }

    TempDir folder;
    PrivateKey ours = PrivateKey::generate();
    PrivateKey theirs = PrivateKey::generate();
    std::string revision = "v2";
    std::string metadata;
    std::optional<std::string> signature;
    std::string locked;
};

}  // namespace

TEST_CASE_FIXTURE(Signing, "a publisher is allowed by its name, by a kernel's, or by --trust") {
    const TrustPolicy listed = policy({R"(publishers = ["ACME"])", R"(publishers = ["b/one"])"});
    CHECK(listed.allows_publisher(RepoId::parse("acme/gelu")));
    CHECK(listed.allows_publisher(RepoId::parse("B/One")));
    CHECK_FALSE(listed.allows_publisher(RepoId::parse("b/two")));
    CHECK_FALSE(listed.allows_publisher(RepoId::parse("acme2/gelu")));
    CHECK(TrustPolicy({{}, true, {}}).allows_publisher(RepoId::parse("b/two")));
}

TEST_CASE_FIXTURE(Signing, "a known key's signature gives the signer") {
    const SignerCheck result = check({requires_ours});
    CHECK(result.signer == "key:" + sha256_hex(ours.public_key().der()));
    CHECK(result.warnings.empty());
}

TEST_CASE_FIXTURE(Signing, "no signature passes only where none is required or locked") {
    signature.reset();
    CHECK(check({knows_ours}).signer.empty());
    CHECK(check({R"(signers = [{ kernels = "other/*", required = true }])"}).signer.empty());
    check_refused({requires_ours}, Errc::untrusted, "is not signed");
    locked = ours.public_key().signer();
    check_refused({knows_ours}, Errc::untrusted, "the lock records the signer " + locked);
}

TEST_CASE_FIXTURE(Signing, "an unknown key counts as no signature, with a warning") {
    sign(gelu_v2, theirs);
    const SignerCheck result = check({knows_ours});
    CHECK(result.signer.empty());
    REQUIRE(result.warnings.size() == 1);
    CHECK(contains(result.warnings[0], theirs.public_key().signer()));
    check_refused({requires_ours}, Errc::untrusted, "cannot be checked");
    locked = theirs.public_key().signer();
    check_refused({knows_ours}, Errc::untrusted, "cannot be checked");
}

TEST_CASE_FIXTURE(Signing, "an invalid signature is refused under every policy") {
    SUBCASE("the metadata was changed") {
        metadata += "\n";
        check_refused({}, Errc::integrity, "made for other bytes");
    }
    SUBCASE("another key claims to be ours") {
        sign(gelu_v2, theirs);
        signature = replace_all(*signature, to_base64(theirs.public_key().id()),
                                to_base64(ours.public_key().id()));
        check_refused({knows_ours}, Errc::integrity, "does not verify under the key");
    }
    SUBCASE("it is no bundle") {
        signature = "<html>";
        check_refused({}, Errc::integrity, "is invalid");
    }
}

TEST_CASE_FIXTURE(Signing, "a known signer that the lock does not record is refused") {
    locked = theirs.public_key().signer();
    check_refused({knows_ours, knows_theirs}, Errc::untrusted, "another signer than the lock");
}

TEST_CASE_FIXTURE(Signing, "one table cannot add a signer where the other requires its own") {
    sign(gelu_v2, theirs);
    check_refused({requires_ours, knows_theirs}, Errc::untrusted, "requires a signer");
    check_refused({knows_theirs, requires_ours}, Errc::untrusted, "requires a signer");
    const char* requires_any = R"(signers = [{ kernels = "*", required = true }])";
    CHECK(check({knows_theirs, requires_any}).signer == theirs.public_key().signer());
    check_refused({requires_any, knows_theirs}, Errc::untrusted, "requires a signer");
    check_refused({requires_any}, Errc::untrusted, "requires a signer");
}

TEST_CASE_FIXTURE(Signing, "on a version's branch the signed version must be that one") {
    revision = "v3";
    check_refused({knows_ours}, Errc::untrusted, "signed as version 2");
    revision = "nightly";
    CHECK_FALSE(check({requires_ours}).signer.empty());
}

TEST_CASE_FIXTURE(Signing,
                  "another signed name is a warning, or an error if a signer is required") {
    sign(replace_all(gelu_v2, "gelu", "relu"), ours);
    CHECK(check({knows_ours}).warnings == Strings{"`Acme/gelu` was signed under the name `relu`"});
    check_refused({requires_ours}, Errc::untrusted, "under the name `relu`");
}

TEST_CASE_FIXTURE(Signing, "a signature over metadata with no digest vouches for nothing") {
    sign(R"({"name": "gelu", "version": 2})", ours);
    CHECK(check({knows_ours}).signer.empty());
    check_refused({requires_ours}, Errc::untrusted, "no digest");
}

TEST_CASE_FIXTURE(Signing, "a key file that cannot be read is an error, not an unknown key") {
    folder.write("ours.pub", ours.pem(std::nullopt));
    check_refused({knows_ours}, Errc::invalid_input, "is a private key");
    remove_tree(folder.path() / "ours.pub");
    check_mentions(error_of([&] { check({knows_ours}); }), "ours.pub");
}

TEST_CASE_FIXTURE(Signing, "the fingerprint follows the kernel's own rules and keys") {
    const KernelIds gelu{RepoId::parse("acme/gelu")};
    const std::string first = policy({knows_ours}).fingerprint(gelu);
    CHECK(policy({fmt::format("{}\npublishers = ['x']", knows_ours)}).fingerprint(gelu) == first);
    CHECK(policy({requires_ours}).fingerprint(gelu) != first);
    folder.write("ours.pub", theirs.public_key().pem() + "\n");
    CHECK(policy({knows_ours}).fingerprint(gelu) != first);
}

TEST_CASE_FIXTURE(Signing, "commits, builds and contents can be denied") {
    const std::string commit(40, 'a');
    const std::string other(40, 'b');
    Build build;
    build.variant = "torch-cpu";
    build.files_hash = "sha256-" + std::string(64, 'c');
    const auto denied = [&](const std::string& entry, const std::string& at) {
        return policy({fmt::format("deny = [{}]", entry)})
            .denial({RepoId::parse("acme/gelu")}, at, build);
    };
    CHECK(denied("'" + std::string(40, 'A') + "'", commit));
    CHECK_FALSE(denied("'" + commit + "'", other));
    CHECK(denied("'" + build.files_hash + "'", other));
    CHECK(denied("{ kernels = 'acme/*', variant = '*-cpu', reason = 'leaks' }", other) ==
          "denied by `[trust]` in khub.toml: leaks");
    CHECK_FALSE(denied("{ commit = '" + commit + "', variant = '*-cuda' }", commit));
    CHECK_FALSE(denied("{ kernels = 'acme/relu', commit = '" + commit + "' }", commit));
}

TEST_CASE_FIXTURE(Signing, "a table that would protect less than it seems to is refused") {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"publisher = ['acme']", "did you mean `publishers`"},
        {"publishers = ['https://hub/acme']", "not a pattern"},
        {"signers = [{ kernels = 'acme', required = true }]", "write `acme/*`"},
        {"signers = [{ kernels = 'acme/gelu@2', required = true }]", "not a pattern"},
        {"signers = [{ kernels = '*', key = 'a', requried = true }]", "did you mean `required`"},
        {"signers = [{ kernels = '*' }]", "names no signer"},
        {"signers = [{ kernels = '*', issuer = 'https://a' }]", "a `repository` or an `identity`"},
        {"signers = [{ kernels = '*', issuer = 'a', identity = '' }]", "`identity` is empty"},
        {"signers = [{ kernels = '*', key = 'a', identity = 'b' }]", "not both"},
        {"deny = ['abc1234']", "40 or 64 hex digits"},
        {"deny = ['sha256-abc']", "not a files hash"},
        {"deny = [{ reason = 'bad' }]", "needs `kernels`, `commit` or `files`"},
    };
    for (const auto& entry : cases) {
        const Error error = error_of([&] { static_cast<void>(policy({entry.first})); });
        CHECK(error.code() == Errc::invalid_input);
        CHECK(error.message().starts_with("khub.toml:1:"));
        check_mentions(error, entry.second);
    }
}

}  // namespace khub
