#include "format/lock.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/toml.hpp"
#include "format/kernels_lock.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

std::string golden(const std::string& name) {
    return read_file("tests/golden/project/" + name);
}

Lock golden_lock() {
    return Lock::parse(golden("khub.lock"), "khub.lock");
}

std::string differences_after(std::string_view from, std::string_view to) {
    REQUIRE(contains(golden("khub.toml"), from));
    const Value tables = parse_toml(replace_all(golden("khub.toml"), from, to), "khub.toml");
    return join(golden_lock().differences_from(ProjectFile::read(&tables, nullptr)), "; ");
}

}  // namespace

TEST_CASE("the golden lock is read whole") {
    const Lock lock = golden_lock();
    const LockedKernel& fused = *LockIndex(lock).kernel_for("Acme/Fused");
    CHECK(fused.release.revision == "v3");
    CHECK(fused.release.commit == std::string(40, 'a'));
    const Build& build = *fused.release.find_build("torch213-cxx11-cu130-x86_64-linux");
    CHECK(build.files_hash == "sha256-" + std::string(64, '2'));
    CHECK(build.metadata_sha256 == std::string(64, '3'));
    CHECK(build.size == 4096);
    CHECK(build.signer == "key:0123");
    CHECK(build.needs.archs == Strings{"8.0", "9.0a"});
    CHECK(build.needs.predicate.at("type").as_string() == "Kind");
    CHECK(build.needs.floors.at("glibc") == Version{2, 28});
    CHECK(build.needs.python_depends == Strings{"einops"});
    CHECK(LockIndex(lock).kernel_for(build.needs.kernel_depends.at(0))->release.to_string() ==
          "acme/util@1");
    CHECK(LockIndex(lock).closure_of(fused).size() == 2);

    CHECK(fused.release.find_build("tvm-ffi01-cpu-x86_64-linux")->needs.archs == Strings{});
    CHECK_FALSE(LockIndex(lock).kernel_for("activation")->release.builds.at(0).needs.archs);
}

TEST_CASE("a lock has the same bytes in whatever order it was put together") {
    Lock lock = golden_lock();
    std::reverse(lock.targets.begin(), lock.targets.end());
    std::reverse(lock.requests.begin(), lock.requests.end());
    std::reverse(lock.kernels.begin(), lock.kernels.end());
    for (LockedKernel& kernel : lock.kernels) {
        std::reverse(kernel.release.builds.begin(), kernel.release.builds.end());
    }
    CHECK(lock.to_text() == golden("khub.lock"));
}

TEST_CASE("a byte order mark and CRLF change nothing") {
    const std::string text = "\xEF\xBB\xBF" + replace_all(golden("khub.lock"), "\n", "\r\n");
    CHECK(Lock::parse(text, "khub.lock").to_text() == golden("khub.lock"));
}

TEST_CASE("a lock is out of date only when dependencies or targets changed") {
    CHECK(differences_after("kernels.example.com", "mirror.example.com").empty());
    CHECK(differences_after("hub = \"corp\", ", "").empty());
    CHECK(differences_after(", alias = true", "").empty());
    CHECK(differences_after("activation = 1", "Activation = '1'").empty());
    CHECK(differences_after("activation = 1", "activation = 2") ==
          "`activation@1` became `activation@2`");
    CHECK(differences_after("activation", "relu") == "`relu` was added; `activation` was removed");
    CHECK(differences_after("[\"h100\"]", "[\"mi300x\"]") ==
          "the `targets` of `flash-attn` changed");
    CHECK(differences_after("\"cuda\"", "\"rocm\"") == "the `when` of `acme/nightly` changed");
    CHECK(differences_after("7.2", "7.1") == "the target `mi300x` was changed");
    CHECK(differences_after("mi300x =", "amd =") ==
          "the target `amd` was added; the target `mi300x` was removed");
}

TEST_CASE("a damaged lock says what is wrong") {
    const std::vector<std::array<std::string, 3>> cases = {
        {"[targets]", "<<<<<<< HEAD\n[targets]",
         "khub.lock:4: the file has merge conflict markers"},
        {"\nversion = 1\n\n", "\nversion = 2\nnew = 1\n", "written by a newer khub"},
        {"commit = \"aa", "commit = \"../", "40 or 64 hex digits"},
        {"sha256-11", "sha256-", "`sha256-` and 64"},
        {"torch-cuda", "\"..\"", "`..` cannot name a build"},
        {"repo = \"acme/util\"", "repo = \"../util\"", "khub.lock:33:8"},
        {"\"acme/fused@3\" }", "\"acme/fused@2\" }", "no `[[kernel]]` pins `acme/fused@2`"},
        {"redirected-from", "# ", "no `[[kernel]]` pins `acme/old-util@1`"},
        {"acme/util", "kernels-community/activation", "is locked twice"},
        {"size = 20", "size = -1", "size"},
    };
    for (const auto& one : cases) {
        const std::string text = replace_all(golden("khub.lock"), one[0], one[1]);
        const Error error = error_of([&] { Lock::parse(text, "khub.lock"); });
        CHECK(error.code() == Errc::invalid_input);
        check_mentions(error, one[2]);
    }
}

TEST_CASE("both forms of kernels.lock are written and read as the golden files have them") {
    for (const auto form : {KernelsLock::Form::current, KernelsLock::Form::legacy}) {
        const std::string text =
            golden(form == KernelsLock::Form::legacy ? "kernels-legacy.lock" : "kernels.lock");
        const KernelsLock written = KernelsLock::from(golden_lock(), form);
        CHECK(written.to_text() == text);
        const KernelsLock read = KernelsLock::parse(text, "kernels.lock");
        CHECK(read.form == form);
        CHECK(read.pins == written.pins);
    }
}

TEST_CASE("a pin of kernels.lock answers only what it was made for") {
    const KernelsLock lock = KernelsLock::parse(golden("kernels.lock"), "kernels.lock");
    const RepoId fused = RepoId::parse("ACME/fused");
    CHECK(lock.find({fused, VersionRange::parse(">=2"), {}})->commit == std::string(40, 'a'));
    CHECK(lock.find({fused, VersionRange::exactly(2), {}}) == nullptr);
    CHECK(lock.find({fused, {}, "main"}) == nullptr);
    CHECK(lock.find({RepoId::parse("acme/nightly"), {}, "main"}) != nullptr);
}

TEST_CASE("a hash that differs from kernels.lock is shown with the locked one") {
    const KernelsLock lock = KernelsLock::parse(golden("kernels-legacy.lock"), "kernels.lock");
    Release release = golden_lock().kernels[0].release;
    lock.require_hashes_of(release);
    release.builds[1].files_hash = "sha256-" + std::string(64, 'f');
    const Error error = error_of([&] { lock.require_hashes_of(release); });
    CHECK(error.code() == Errc::integrity);
    check_mentions(error, std::string(64, 'f'));
    check_mentions(error, std::string(64, '2'));
}

TEST_CASE("a damaged kernels.lock says what is wrong") {
    const std::vector<std::array<std::string, 3>> cases = {
        {"git_lfs_concat", "md5", "unknown hash type `md5`"},
        {"sha256-11", "sha256-", "64 lower-case hex digits"},
        {"\"sha\": \"aa", "\"sha\": \"", "is not a commit id"},
        {"acme/fused", "../fused", "../fused"},
        {"[\n", "[\n=======\n", "kernels.lock:2: the file has merge conflict markers"},
    };
    for (const auto& one : cases) {
        const std::string text = replace_all(golden("kernels-legacy.lock"), one[0], one[1]);
        check_mentions(error_of([&] { KernelsLock::parse(text, "kernels.lock"); }), one[2]);
    }
}

}  // namespace khub
