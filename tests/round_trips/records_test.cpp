// What khub and its registry write for themselves, or for another machine.

#include <fmt/format.h>

#include <algorithm>

#include "api/commit_reader.hpp"
#include "base/encoding.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "environment/fixtures.hpp"
#include "environment/link_record.hpp"
#include "model/tree.hpp"
#include "round_trips/generators.hpp"
#include "storage/database.hpp"
#include "store/bundle.hpp"
#include "store/placement.hpp"
#include "store/uses.hpp"
#include "trust/credentials.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub {
namespace {

Files any_files() {
    Files files;
    for (const std::string& path : some(any_path)) {
        files[path] = any_bytes();
    }
    return files;
}

RepoFile any_entry_for(const std::string& path, const std::string& bytes) {
    return {path, bytes.size(), git_blob_id(bytes), maybe([&] { return sha256_hex(bytes); })};
}

BuildKey any_key() {
    return {any_repo(), any_hex(40), any_build().variant};
}

TEST_CASE("a receipt survives writing") {
    CHECK(always([] {
        Receipt receipt{any_repo(), maybe([] { return any_number(0, 99); }),
                        any_name(), any_hex(40),
                        any_text(), any_build()};
        receipt.build.needs.kernel_depends = some(any_kernel_dependency);
        receipt.build.size = 0;
        for (const auto& [path, bytes] : any_files()) {
            receipt.build.files.push_back(any_entry_for(path, bytes));
            receipt.build.size += bytes.size();
            const std::int64_t time = std::int64_t{any_number(-9, 1 << 30)} * 1'000'000'007;
            receipt.stored.push_back({sha256_hex(bytes), {bytes.size(), time}});
        }
        return Receipt::parse(shown(receipt.to_text()), "receipt") == receipt;
    }));
}

TEST_CASE("a claim and a use survive the cache") {
    CHECK(always([] {
        const TempDir cache;
        Reporter silent;
        const Store store(cache.path(), silent);
        const Claim claim{any_key(), any_flag(), some([] { return any_hex(64); }), any_text()};
        const RepoLayout layout(store, claim.key.repo);
        write_file(layout.claims() / "claim.json", shown(claim.to_text()));
        const BuildUse use{BuildUse::Kind::project,
                           cache.path() / ("lock" + replace_all(any_bytes(), {"\0", 1}, ""))};
        store.add_use(claim.key, use);

        const Claim claimed = read_claims(layout, claim.key.repo).at(0);
        const UseRecord used = read_use_records(layout, claim.key.repo).at(0);
        return claimed.key == claim.key && claimed.folder == claim.folder &&
               claimed.blobs == claim.blobs && claimed.process == claim.process &&
               used.key == claim.key && used.use.kind == use.kind &&
               used.use.witness == use.witness;
    }));
}

TEST_CASE("a bundle gives back what was put in") {
    CHECK(always([] {
        const TempDir dir;
        const Files files = any_files();
        BundledBuild build{any_key(), {}, dir.path() / "build"};
        Build locked = any_build();
        for (const auto& [path, bytes] : files) {
            write_file(build.folder / path, bytes);
            locked.files.push_back(any_entry_for(path, bytes));
            build.files.push_back({locked.files.back(), sha256_hex(bytes)});
        }
        locked.variant = build.key.variant;
        locked.files_hash = files_hash(locked.files);
        const Lock lock{.kernels = {{{build.key.repo, 1, "v1", build.key.commit, {locked}}}}};
        const BundleContents contents{shown(lock.to_text()), {{any_repo(), any_text()}}, {build}};
        write_bundle(dir.path() / "bundle", contents);

        const UnpackedBundle bundle(dir.path() / "bundle", dir.path());
        const BundleContents& again = bundle.contents();
        return again.lock == contents.lock && again.advisories == contents.advisories &&
               again.builds.at(0).key == build.key && again.builds[0].files == build.files &&
               std::ranges::all_of(build.files, [&](const BundledFile& bundled) {
                   return read_file(bundle.path_of(bundled)) == files.at(bundled.file.path);
               });
    }));
}

TEST_CASE_FIXTURE(LinkFixture, "a link's record survives writing") {
    const PythonEnvironment python = environment();
    const auto any_linked_build = [&] {
        const BuildKey key = any_key();
        return LinkedBuild{
            key.repo,       maybe([] { return any_number(0, 99); }),
            any_name(),     key.commit,
            key.variant,    root / any_path(),
            some(any_text), some([&] { return LinkedBuild::Dependency{any_text(), any_path()}; })};
    };
    CHECK(always([&] {
        Link made{.build = any_linked_build(),
                  .dependencies = some(any_linked_build),
                  .mode = any_flag() ? LinkMode::cache : LinkMode::copy,
                  .direct = any_flag(),
                  .owners = some(any_text),
                  .names = some(any_text),
                  .install_arguments = some(any_text),
                  .fingerprint = any_text(),
                  .details = Value::object({{"hub", any_text()}})};
        made.build.folder += "-own";
        made.stamps.add(root / any_path());
        write_file(site / "gelu" / link_stamps_file, made.stamps.text());
        made.judgement.add(Verdict::unproven, any_text(), any_text());
        write_file(site / "gelu" / link_record_file,
                   shown(to_json(write_link_record(python, made))));
        const Link again = read_link_record(site / "gelu").value();
        const auto members = [](const Link& one) {
            return std::tie(one.build, one.dependencies, one.mode, one.judgement.reasons,
                            one.direct, one.owners, one.names, one.install_arguments,
                            one.fingerprint, one.stamps, one.details);
        };
        return members(again) == members(made);
    }));
}

TEST_CASE("a token survives being stored") {
    const TempDir folder;
    const Credentials credentials(folder.path());
    CHECK(always([&] {
        const std::string origin = any_text();
        const std::string token = any_text();
        credentials.store(origin, token);
        return credentials.token_for(origin) == token;
    }));
}

TEST_CASE("a key and its signature survive writing") {
    const TempDir folder;
    CHECK(always([&] {
        const std::string artifact = any_bytes();
        const PrivateKey made = PrivateKey::generate();
        const PrivateKey key = PrivateKey::load(folder.write("key", made.pem({})), {});
        const PublicKey shared = PublicKey::load(folder.write("pub", made.public_key().pem()));
        const auto bundle = sigstore::Bundle::parse(shown(sigstore::sign_with_key(artifact, key)));
        return sigstore::verify_with_keys(bundle, artifact, {shared}, {}).id() ==
               made.public_key().id();
    }));
}

TEST_CASE("a commit's files reach the registry whole, however the body is cut up") {
    const TempDir folder;
    CHECK(always([&] {
        const auto line = [](const char* key, const Value& value) {
            return to_json(Value::object({{"key", key}, {"value", value}})) + "\n";
        };
        Files files = any_files();
        std::string body = line("header", Value::object({{"summary", "Add"}}));
        for (auto& [path, bytes] : files) {
            const bool is_text = any_flag();
            bytes = is_text ? any_text() : bytes;
            body += line("file", Value::object({{"path", path},
                                                {"content", is_text ? bytes : to_base64(bytes)},
                                                {"encoding", is_text ? "utf-8" : "base64"}}));
        }
        registry::CommitReader reader(folder.path(), 1 << 20);
        const std::size_t step = any_number(1, 50);
        for (std::size_t at = 0; at < body.size(); at += step) {
            reader.feed(std::string_view(body).substr(at, step));
        }
        Files received;
        for (const auto& operation : reader.finish().operations) {
            received[operation.path] = read_file(operation.content.value().path());
        }
        shown(body);
        return received == files;
    }));
}

TEST_CASE("a commit's tree survives the registry's database") {
    const TempDir folder;
    registry::Database database([&] { return registry::connect_to_sqlite(folder.path() / "db"); });
    registry::migrate(database);
    database.query("PRAGMA foreign_keys = OFF");
    CHECK(always([&] {
        registry::Files files;
        for (const auto& [path, bytes] : any_files()) {
            files[path] = any_entry_for(shown(path), bytes);
        }
        const registry::Tree tree(files);
        database.write([&](registry::Sql& sql) { tree.save(sql, "repo"); });
        return registry::Tree::load(database, "repo", tree.root()).files() == files;
    }));
}

}  // namespace
}  // namespace khub
