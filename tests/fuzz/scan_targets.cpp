#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "fuzz_target.hpp"
#include "scan/compatibility_tags.hpp"
#include "scan/image.hpp"
#include "scan/image_pythons.hpp"
#include "scan/layers.hpp"
#include "scan/native_package.hpp"
#include "scan/wheel_file.hpp"

namespace khub {
namespace {

/// What `command` writes to `$OUT`, in a folder that holds a small system with one distribution.
std::string archive_made_by(const std::string& command) {
    return made_by(
        R"(cd "${OUT%/*}" && S=usr/lib/python3.9/site-packages && )"
        R"(mkdir -p usr/bin $S/p $S/p-1.dist-info && touch usr/bin/python3.9 $S/../os.py && )"
        R"(ln -s /usr/bin/python3.9 usr/bin/python3 && echo p/_C.so,, >$S/p-1.dist-info/RECORD && )"
        R"(echo 'Requires-Dist: torch==2.1' >$S/p-1.dist-info/METADATA && touch $S/p/_C.so usr/.wh.x && )"
        R"(ln $S/p/_C.so $S/p/a.py && T='tar -b 1 --format=ustar -cf' && )" +
        command);
}

void require_nothing_but(const fs::path& folder, const Strings& names) {
    require_property(list_folder(folder) == names, "nothing is written outside");
}

void read_tree(const Root& root) {
    const fs::path top = root.resolve(root.place_of("/"));
    for (const auto& entry : fs::recursive_directory_iterator(top)) {
        std::error_code loops;
        const fs::path real = fs::canonical(entry.path(), loops);
        require_property(loops || (real / "").native().starts_with((top / "").native()),
                         "every link stays inside");
    }
    for (const PythonEnvironment& python : find_image_pythons(root, std::nullopt)) {
        std::vector<fs::path> consulted;
        find_native_packages(python, consulted);
    }
}

// The input is applied twice, so that its whiteouts and links have a lower layer to act on.
void read_layer(std::string_view input) {
    const TempDir dir;
    Reporter silence;
    const Extent layer = Extent::whole(dir.write("input", input), "input");
    make_folders(dir.path() / "scratch");
    read_tree(Root(unpack_layers({layer, layer}, "input", dir.path() / "scratch", silence), {}));
    require_nothing_but(dir.path(), {"input", "scratch"});
}

void read_image(std::string_view input) {
    const TempDir dir;
    Reporter silence;
    make_folders(dir.path() / "scratch");
    read_tree(unpack_image(dir.write("input", input), "input", "x86_64", dir.path() / "scratch",
                           silence));
    require_nothing_but(dir.path(), {"input", "scratch"});
}

Strings image_seeds() {
    const std::string blobs =
        R"(mkdir -p blobs/s && $T - usr | gzip >blobs/s/l && )"
        R"(echo '{"os":"linux","architecture":"amd64","config":{"Env":["PATH=/usr/bin"]}}' >blobs/s/c && )";
    return {
        archive_made_by(
            blobs + R"(ln -s blobs/s/l layer.tar && )"
                    R"(echo '[{"Config":"blobs/s/c","Layers":["layer.tar"]}]' >manifest.json && )"
                    R"($T "$OUT" blobs layer.tar manifest.json)"),
        archive_made_by(
            blobs +
            R"(echo '{"manifests":[{"digest":"s:m"}]}' >index.json && )"
            R"(echo '{"config":{"digest":"s:c"},"layers":[{"digest":"s:l"}]}' >blobs/s/m && )"
            R"($T "$OUT" blobs index.json)")};
}

void read_wheel(std::string_view input) {
    const TempDir dir;
    Reporter silence;
    const fs::path prefix = dir.path() / "prefix";
    const auto wheel =
        UnpackedWheel::unpack(dir.write("input", input), prefix, prefix / "site", silence);
    NativePackage::of_files(wheel.name, wheel.version, prefix / "site", wheel.files,
                            wheel.metadata);
    require_nothing_but(dir.path(), {"input", "prefix"});
}

/// The same text serves as each of the small things that describe a distribution.
void read_distribution_texts(std::string_view input) {
    NativePackage::of_files("p", "1", "/site", read_record(input), input);
    if (const auto tags = CompatibilityTags::of_file(input)) {
        const WheelPlatform platform{"x86_64", Version{3, 12}, false, Version{2, 28}};
        require_property(tags->judge(platform).reasons.empty() == tags->rank(platform).has_value(),
                         "a wheel has a rank or a reason");
    }
}

}  // namespace

std::vector<FuzzTarget> scan_fuzz_targets() {
    return {
        {"layer", read_layer, [] { return Strings{archive_made_by(R"($T "$OUT" usr)")}; },
         "core/scan/layers.cpp"},
        {"image", read_image, image_seeds, "core/scan/image.cpp"},
        {"wheel", read_wheel,
         [] {
             return Strings{
                 archive_made_by(R"(cd $S && python3 -m zipfile -c "$OUT" p p-1.dist-info)")};
         },
         "core/scan/wheel_file.cpp"},
        {"distribution", read_distribution_texts,
         [] {
             return Strings{
                 "Requires-Dist: torch (==2.10.0)\nn/p/__init__.py,,\n\"n/p/a,b.so\",,\n",
                 "p-1-cp39-abi3-manylinux_2_28_x86_64.whl"};
         },
         "core/scan/native_package.cpp"},
    };
}

}  // namespace khub
