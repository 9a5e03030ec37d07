#include "store/store.hpp"

#include "base/atomic_file.hpp"
#include "base/hash.hpp"
#include "store/collection.hpp"
#include "store/staging.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

using Files = std::map<std::string, std::string>;

const Files gelu = {{"__init__.py", "x = 1\n"}, {"deep/er/a b.py", "y = 2\n"}, {"empty", ""}};

RepoFile entry_of(const std::string& path, const std::string& content) {
    return {path, content.size(), git_blob_id(content)};
}

BuildKey key_at(char digit) {
    return {RepoId::parse("acme/gelu"), std::string(40, digit), "torch-cpu"};
}

struct StoreFixture {
    Receipt install(const BuildKey& which, const Files& files) const {
        Staging staging(store, which);
        for (const auto& [path, content] : files) {
            staging.add_bytes(entry_of(path, content), content);
        }
        return staging.commit({which.repo, 1, "v1", which.commit}, {}, "https://hub.example");
    }

    /// Lays a file down as `huggingface_hub` does.
    void download_as_python(const BuildKey& which, const std::string& content) const {
        write_file(blob(content), content);
        make_folders(store.build_folder(which));
        fs::create_symlink("../../../../blobs/" + git_blob_id(content),
                           store.build_folder(which) / "__init__.py");
    }

    [[nodiscard]] fs::path blob(const std::string& content) const {
        return store.repo_folder(key.repo) / "blobs" / git_blob_id(content);
    }

    [[nodiscard]] Strings all_files() const {
        Strings paths = list_files(dir.path());
        std::erase_if(paths, [](const std::string& path) { return path.starts_with(".locks"); });
        return paths;
    }

    Strings damage(bool thorough = false) const {
        const Receipt receipt = store.find(key).value();
        Strings texts;
        for (const Damage& found : thorough ? store.verify(receipt) : store.check(receipt)) {
            texts.push_back(found.to_string());
        }
        return texts;
    }

    TempDir dir;
    Reporter reporter;
    Store store{dir.path(), reporter};
    BuildKey key = key_at('1');
    fs::path folder = store.build_folder(key);
};

}  // namespace

TEST_CASE_FIXTURE(StoreFixture, "a committed build lies as Python would have left it") {
    const fs::path tree = store.repo_folder(key.repo) / "trees" / (key.commit + ".json");
    write_file(tree, "{}");
    const Receipt receipt = install(key, gelu);

    CHECK(fs::read_symlink(folder / "deep/er/a b.py") ==
          "../../../../../../blobs/" + git_blob_id("y = 2\n"));
    CHECK(read_file(folder / "deep/er/a b.py") == "y = 2\n");
    CHECK(!path_exists(tree));
    CHECK(store.receipts() == std::vector{receipt});
    CHECK(receipt.stored.at(0).sha256 == sha256_hex("x = 1\n"));
    CHECK(!store.ref(key.repo, "v1"));
    CHECK(store.set_ref(key.repo, "v1", key.commit));
    CHECK(read_file(store.ref_path(key.repo, "v1")) == key.commit);
}

TEST_CASE_FIXTURE(StoreFixture, "a staged build can be read, but leaves nothing if abandoned") {
    {
        Staging staging(store, key);
        staging.add_bytes(entry_of("a/b.py", "b"), "b");
        CHECK(read_file(staging.finish().folder / "a/b.py") == "b");
        CHECK(!path_exists(folder));
        CHECK(!path_exists(blob("b")));
    }
    CHECK(list_folder(dir.path()).empty());
}

TEST_CASE_FIXTURE(StoreFixture, "content that is not what was listed cannot be committed") {
    for (const char* content : {"b", "", "aa"}) {
        Staging staging(store, key);
        CHECK(error_of([&] { staging.add_bytes(entry_of("f", "a"), content); }).code() ==
              Errc::integrity);
        CHECK_THROWS_AS(staging.commit({}, {}, ""), Error);
    }
    CHECK(all_files().empty());
}

TEST_CASE_FIXTURE(StoreFixture, "names that lead out of the build, or clash, are refused") {
    for (const Strings& paths : {Strings{"../x"}, {"/x"}, {"a", "a/b"}, {"a/b", "a"}}) {
        Staging staging(store, key);
        error_of([&] {
            for (const std::string& path : paths) {
                staging.add_bytes(entry_of(path, "x"), "x");
            }
        });
    }
    CHECK_THROWS_AS(Staging(store, {key.repo, key.commit, ".."}), Error);
    CHECK_THROWS_AS(Staging(store, {key.repo, "../main", "torch-cpu"}), Error);
    CHECK(all_files().empty());
}

TEST_CASE_FIXTURE(StoreFixture, "a changed time causes one rehash, and is not damage") {
    const Receipt before = install(key, gelu);
    fs::last_write_time(blob("x = 1\n"), fs::file_time_type::clock::now() - std::chrono::hours(9));
    CHECK(damage().empty());
    CHECK(store.find(key)->stored.at(0).stamp == stamp_of(blob("x = 1\n")));
    CHECK(store.find(key) != before);
}

TEST_CASE_FIXTURE(StoreFixture, "damage is named, and staging again repairs it") {
    install(key, gelu);
    write_file(folder / "__init__.py", "x = 22\n");
    remove_tree(folder / "deep");
    remove_tree(folder / "empty");
    write_file(folder / "empty", "a plain file now");
    CHECK(damage() == Strings{"`__init__.py` was changed", "`deep/er/a b.py` is missing",
                              "`empty` was changed"});
    CHECK(!store.find_intact(key));

    install(key, gelu);
    CHECK(damage(true).empty());
}

TEST_CASE_FIXTURE(StoreFixture, "verify sees what stamps cannot, and then the quick check does") {
    install(key, gelu);
    const auto time = fs::last_write_time(blob("x = 1\n"));
    write_file(blob("x = 1\n"), "x = 2\n");
    fs::last_write_time(blob("x = 1\n"), time);
    write_file(folder / "extra.py", "");
    write_file(folder / "__pycache__/a.cpython-312.pyc", "");

    CHECK(damage().empty());
    CHECK(damage(true) ==
          Strings{"`__init__.py` was changed", "`extra.py` does not belong to the build"});
    CHECK(damage() == Strings{"`__init__.py` was changed"});
}

TEST_CASE_FIXTURE(StoreFixture, "a damaged receipt counts as absent, and a newer one is refused") {
    install(key, gelu);
    const fs::path receipts = store.repo_folder(key.repo) / "khub/receipts";
    const fs::path path = receipts / list_folder(receipts).at(0);
    const std::string text = read_file(path);

    for (const std::string& broken : {text.substr(0, 90), replace_all(text, " empty", " ../empty"),
                                      replace_all(text, "acme/gelu", "acme/relu")}) {
        write_file(path, broken);
        CHECK(!store.find(key));
    }
    write_file(path, replace_all(text, "\"format\": 1", "\"format\": 2"));
    check_mentions(error_of([&] { (void)store.find(key); }), "newer khub");
}

TEST_CASE("a receipt of the first format is read, and written back the same") {
    const std::string text = read_file("tests/store/receipt-1.json");
    const Receipt receipt = Receipt::parse(text, "receipt");
    CHECK(receipt.build.files.at(1).lfs_sha256 == receipt.stored.at(1).sha256);
    CHECK(receipt.build.size == 2'480'134);
    CHECK(receipt.build.needs.kernel_depends.at(0).to_string() == "acme/base@2");
    CHECK(receipt.to_text() == text);
}

TEST_CASE_FIXTURE(StoreFixture, "a shared blob goes with the last build that needs it") {
    install(key, gelu);
    install(key_at('2'), {{"__init__.py", "x = 1\n"}});
    store.set_ref(key.repo, "v1", key.commit);

    CHECK(store.remove(key.repo, {key}) == 6);
    CHECK(!store.ref(key.repo, "v1"));
    CHECK(store.find_intact(key_at('2')));
    CHECK(store.remove(key_at('2').repo, {key_at('2')}) == 6);
    CHECK(list_folder(dir.path()) == Strings{".locks"});
}

TEST_CASE_FIXTURE(StoreFixture, "removal leaves what Python downloaded, or has come to use") {
    download_as_python(key, "theirs");
    const Strings theirs = all_files();
    install(key, {{"__init__.py", "theirs"}});
    install(key_at('2'), {{"__init__.py", "theirs"}, {"more.py", "ours"}});
    CHECK(collect_garbage(store, {}).removed == std::vector{key_at('2')});
    CHECK(all_files() == theirs);

    install(key_at('3'), {{"more.py", "ours"}});
    download_as_python(key_at('4'), "ours");
    store.remove(key_at('3').repo, {key_at('3')});
    CHECK(read_file(store.build_folder(key_at('4')) / "__init__.py") == "ours");
}

TEST_CASE_FIXTURE(StoreFixture, "a build is kept while a witness names it") {
    const TempDir project;
    const fs::path lock = project.write("khub.lock", "commit = " + key.commit);
    store.add_use(key, {BuildUse::Kind::project, lock});
    install(key, gelu);
    CHECK(collect_garbage(store, {}).kept == 1);
    CHECK(store.uses(key).at(0).witness == lock);

    project.write("khub.lock", "commit = " + key_at('2').commit);
    const Strings before = all_files();
    CHECK(collect_garbage(store, {.dry_run = true}).bytes_freed == 12);
    CHECK(all_files() == before);
    CHECK(collect_garbage(store, {}).bytes_freed == 12);
    CHECK(all_files().empty());
}

TEST_CASE_FIXTURE(StoreFixture, "a user on another host is believed until told otherwise") {
    store.add_use(key, {BuildUse::Kind::environment, dir.path() / "elsewhere"});
    install(key, gelu);
    const fs::path uses = store.repo_folder(key.repo) / "khub/uses";
    const fs::path record = uses / list_folder(uses).at(0);
    write_file(record, replace_all(read_file(record), "\"host\": \"", "\"host\": \"not-"));

    CHECK(collect_garbage(store, {}).removed.empty());
    CHECK(collect_garbage(store, {.forget_other_hosts = true}).removed == std::vector{key});
}

TEST_CASE_FIXTURE(StoreFixture, "collection spares a staging, and a file that somebody added") {
    install(key, gelu);
    write_file(folder / "notes.txt", "mine");
    Staging staging(store, key_at('2'));
    staging.add_bytes(entry_of("f", "f"), "f");

    const Collection collection = collect_garbage(store, {});
    CHECK(collection.removed.empty());
    CHECK(collection.leftovers == 0);
    CHECK(store.find_intact(key));
    CHECK(store.verify(staging.commit({}, {}, "")).empty());
}

}  // namespace khub
