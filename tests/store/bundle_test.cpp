#include "store/bundle.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "base/hash.hpp"
#include "store/bundle_archive.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

using Entries = std::vector<std::pair<std::string, std::string>>;

Entries golden_entries() {
    Entries entries;
    for (const std::string& name :
         Strings{"bundle.json", "khub.lock", "advisories/acme/gelu.json",
                 "blobs/" + sha256_hex("value = 1\n"), "blobs/" + sha256_hex("a large file\n")}) {
        entries.emplace_back(name, read_file("tests/golden/bundle/" + name));
    }
    return entries;
}

fs::path pack(const TempDir& folder, const Entries& entries) {
    fs::path path = folder.path() / "in.tar.zst";
    ArchiveWriter writer(path);
    for (const auto& [name, bytes] : entries) {
        writer.add_bytes(name, bytes);
    }
    writer.commit();
    return path;
}

/// The golden bundle's contents, with its builds laid out as folders.
BundleContents laid_out(const TempDir& folder) {
    const UnpackedBundle bundle(pack(folder, golden_entries()), folder.path());
    BundleContents contents = bundle.contents();
    for (BundledBuild& build : contents.builds) {
        build.folder = folder.path() / build.key.variant;
        for (const BundledFile& bundled : build.files) {
            write_file(build.folder / bundled.file.path, read_file(bundle.path_of(bundled)));
        }
    }
    return contents;
}

}  // namespace

TEST_CASE("the golden bundle is read, and written again with the same bytes in any order") {
    const TempDir folder;
    BundleContents contents = laid_out(folder);
    CHECK(read_file(folder.path() / "torch-cpu/gelu/_ops.so") == "a large file\n");
    CHECK(contents.builds.at(0).files.at(1).file.lfs_sha256 == sha256_hex("a large file\n"));

    std::reverse(contents.builds[0].files.begin(), contents.builds[0].files.end());
    contents.builds.push_back(contents.builds[0]);
    std::swap(contents.builds[0], contents.builds[1]);
    write_bundle(folder.path() / "out.tar.zst", contents);
    const std::string written = read_file(folder.path() / "out.tar.zst");
    CHECK(written.starts_with("\x28\xb5\x2f\xfd"));
    CHECK(written == read_file(folder.path() / "in.tar.zst"));
}

TEST_CASE("a file that changed in the cache makes no bundle") {
    const TempDir folder;
    const BundleContents contents = laid_out(folder);
    folder.write("torch-cpu/__init__.py", "value = 2\n");
    const fs::path out = folder.path() / "out.tar.zst";
    CHECK(error_of([&] { write_bundle(out, contents); }).code() == Errc::integrity);
    CHECK_FALSE(path_exists(out));
}

TEST_CASE("a bundle that is not what it declares is refused, and leaves nothing behind") {
    const auto in_index = [](std::string_view from, std::string_view to) {
        return [=](Entries& all) { all[0].second = replace_all(all[0].second, from, to); };
    };
    const std::vector<std::pair<std::function<void(Entries&)>, std::string>> cases = {
        {[](Entries& all) { all.clear(); }, "bundle"},
        {[](Entries& all) { std::swap(all[0], all[1]); }, "does not start with `bundle.json`"},
        {[](Entries& all) { all.pop_back(); }, "is missing"},
        {[](Entries& all) { all.emplace_back("extra", ""); }, "`extra` is not declared"},
        {[](Entries& all) { all.push_back(all[1]); }, "comes twice"},
        {[](Entries& all) { all[3].second[0] = 'V'; }, "does not match its hash"},
        {[](Entries& all) { all[3].second.resize(1 << 20); }, "1048576 bytes, but 10 are declared"},
        {[](Entries& all) { all[3].first = "blobs/../../x"; }, "not a plain relative path"},
        {in_index("gelu/_ops.so", "../_ops.so"), "../_ops.so"},
        {in_index("gelu/_ops.so", "other.so"), "does not match its hash in the lock"},
        {in_index("torch-cuda", "torch-rocm"), "is not in its lock"},
        {in_index("{\n  \"version\"", "[\"version\""), "bundle.json"},
    };
    for (const auto& [change, expected] : cases) {
        const TempDir folder;
        Entries entries = golden_entries();
        change(entries);
        const fs::path path = pack(folder, entries);
        const Error error = error_of([&] { const UnpackedBundle bundle(path, folder.path()); });
        CHECK(error.code() == Errc::integrity);
        check_mentions(error, expected);
        CHECK(list_folder(folder.path()) == Strings{"in.tar.zst"});
    }
}

TEST_CASE("a bundle from a newer khub, or too large for the disk, says so") {
    for (const auto& one : std::vector<std::array<std::string, 3>>{
             {"\"version\": 1", "\"version\": 2", "written by a newer khub"},
             {"\"size\": 13", "\"size\": 9000000000000000000", "has room for"}}) {
        const TempDir folder;
        Entries entries = golden_entries();
        entries[0].second = replace_all(entries[0].second, one[0], one[1]);
        const fs::path path = pack(folder, entries);
        check_mentions(error_of([&] { const UnpackedBundle bundle(path, folder.path()); }), one[2]);
    }
}

}  // namespace khub
