#include "fuzz_target.hpp"
#include "wheel/candidates.hpp"
#include "wheel/installer.hpp"
#include "wheel/zip_metadata.hpp"

namespace khub {
namespace {

void read_index_page(std::string_view input) {
    const WheelAddress page(Url::parse("https://a.example/simple/p/"));
    for (const ListedWheel& wheel : read_wheel_page(input, page, "p")) {
        const std::string url = wheel.address.to_string();
        require_property(url.starts_with("http") && printable(url) == url &&
                             url.find_first_of(" \t\n;#$'\"\\`") == std::string::npos,
                         "a link stays one word of a requirement");
        require_property(is_safe_relative_path(wheel.name.file) && !contains(wheel.name.file, "/"),
                         "a wheel's name is a file's name");
    }
}

void read_package_version(std::string_view input) {
    const auto wanted = VersionSpecifiers::try_parse(input);
    if (wanted) {
        static_cast<void>(wanted->allows({.release = {2, 13}}));
    }
    const auto version = PackageVersion::try_parse(input);
    if (version && version->to_string().size() <= max_package_version_bytes) {
        require_property(PackageVersion::try_parse(version->to_string()) == version,
                         "the normal form is the same version");
        WheelLabel::decode(join(version->local, "."),
                           {"{backend}torch{torch}cxx11abi{cxx11_abi}", "torch{torch_xyz}{backend}",
                            "pt{torch_xy}*"},
                           {{"cu", "cuda"}});
    }
}

void read_package_metadata(std::string_view input) {
    const PackageMetadata metadata = PackageMetadata::parse(input);
    const WheelStack stack{.pythons = {{.release = {3, 12}}}, .torches = {{.release = {2, 13}}}};
    require_property(stack.judge(metadata, {"x"}).verdict() ==
                         stack.judge(PackageMetadata::parse(metadata.to_string()), {"x"}).verdict(),
                     "kept metadata gives the same verdict");
}

void read_zip_by_ranges(std::string_view input) {
    read_wheel_metadata(input.size(), [&](ByteRange range) {
        require_property(range.offset + range.length <= input.size(), "a range is in the file");
        return std::string(input.substr(range.offset, range.length));
    });
}

void read_installer_texts(std::string_view input) {
    find_in_netrc(input, "a.example", true);
    read_pip_sources(input, "/");
}

}  // namespace

std::vector<FuzzTarget> wheel_fuzz_targets() {
    return {
        {"index-page", read_index_page,
         [] {
             return Strings{
                 R"(<base href=/x/><!-- --><a href="../p-1%2Bcu1-py3-none-any.whl#sha256=ab" )"
                 R"(data-requires-python="&gt;=3" data-yanked data-core-metadata='sha256=a'>)",
                 R"({"meta": {"api-version": "1.1"}, "files": [{"url": "p-1-2b-cp39-abi3-linux_x86_64.whl",)"
                 R"("hashes": {"sha256": "ab"}, "yanked": "no", "core-metadata": true}]})",
                 R"([{"assets": [{"browser_download_url": "/p-1-py3-none-any.whl", "digest": "a:b"}]}])"};
         },
         "core/wheel/listing.cpp"},
        {"package-version", read_package_version,
         [] {
             return Strings{"1!2.0rc1.post2.dev3+cu12torch2.9cxx11abiTRUE", "1+torch2120cu132",
                            ">=2.1,!=2.2.*,~=2.0,===2"};
         },
         "core/scan/package_version.cpp"},
        {"package-metadata", read_package_metadata,
         [] {
             return Strings{
                 "Name: p\nRequires-Python: >=3\nRequires-Dist: torch @ x ; os_name in 'a'\n"
                 "Requires-Dist: torch[a] (<2) ; (extra == 'x' or python_version < \"3\")\n",
                 "Name: p\nRequires-Dist: torch @; os_name x\n"};
         },
         "core/wheel/wheel_stack.cpp"},
        {"zip-ranges", read_zip_by_ranges,
         [] {
             return Strings{made_by(R"(cd "${OUT%/*}" && mkdir p-1.dist-info && )"
                                    R"(echo Name: p >p-1.dist-info/METADATA && )"
                                    R"(python3 -m zipfile -c "$OUT" p-1.dist-info)")};
         }},
        {"installer-settings", read_installer_texts,
         [] {
             return Strings{"machine a.example login a password \"b\"\nmacdef x\n\ndefault",
                            "global.extra-index-url='\\nhttp://a:b@127.0.0.1:1\\nc'\n"};
         },
         "core/wheel/logins.cpp"},
    };
}

}  // namespace khub
