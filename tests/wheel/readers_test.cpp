#include <doctest/doctest.h>

#include "base/json.hpp"
#include "catalog/catalog.hpp"
#include "support/errors.hpp"
#include "wheel/candidates.hpp"
#include "wheel/logins.hpp"
#include "wheel/marker.hpp"

namespace khub {
namespace {

const BackendWords backend_words{
    {"cpu", "cpu"}, {"cu", "cuda"}, {"cuda", "cuda"}, {"rocm", "rocm"}, {"xpu", "xpu"}};

WheelStack stack_with_cuda_128() {
    return {.platform = {"x86_64", Version{3, 12}, false, Version{2, 36}},
            .pythons = {*PackageVersion::try_parse("3.12.1")},
            .torches = {*PackageVersion::try_parse("2.10.1")},
            .backend = "cuda",
            .toolkit = Version{12, 8},
            .cxx11_abi = true,
            .backend_words = backend_words};
}

std::vector<ListedWheel> wheels_on(const std::string& text) {
    return read_wheel_page(text, *WheelAddress::try_parse("https://a.example/simple/p/"), "p");
}

TEST_CASE("each maker's spelling is decoded") {
    const Catalog catalog = Catalog::load();
    const auto decoded = [&](const char* project, const char* local) {
        return stack_with_cuda_128().describe(
            WheelLabel::decode(local, catalog.makers_of(project).spellings, backend_words));
    };
    CHECK(decoded("flash-attn", "cu12torch2.9cxx11abitrue") == "Torch 2.9 for cuda 12");
    CHECK(decoded("flash-attn", "cu122torch2.10cxx11abifalse") ==
          "Torch 2.10 for cuda 12.2 and the pre-C++11 ABI");
    CHECK(decoded("mamba-ssm", "cu13torch25.09cxx11abitrue") ==
          "the Torch of NVIDIA's container 25.09");
    CHECK(decoded("natten", "torch2120cu132") == "Torch 2.12 for cuda 13.2");
    CHECK(decoded("natten", "torch290cu126") == "Torch 2.9 for cuda 12.6");
    CHECK(decoded("torch-sparse", "pt213cpu") == "Torch 2.13 for cpu");
    CHECK(decoded("sglang-kernel", "rocm720") == "a Torch for rocm 7.2");
    CHECK(decoded("torchvision", "rocm7.2") == "a Torch for rocm 7.2");
    CHECK(decoded("torchvision", "cu92") == "a Torch for cuda 9.2");
    CHECK(decoded("other", "cu.12.8.torch.2.11") == "Torch 2.11 for cuda 12.8");
    CHECK(decoded("other", "cu124torch2.5gite2743ab") == "Torch 2.5 for cuda 12.4");
    CHECK(decoded("other", "custom1").empty());
    CHECK(decoded("other", "cu99999999999999999999").empty());
}

TEST_CASE("within a version the closest label is first, whatever the order of its text") {
    const Strings best_first{"2+cu128torch2.10.1",
                             "2+cu128torch2.10.0",
                             "2+cu12torch2.10",
                             "2+cu126torch2.10",
                             "2+cu121torch2.10",
                             "2+cu129torch2.10",
                             "2+cu128-10",
                             "2+cu128-9",
                             "2+cu128",
                             "2",
                             "1+cu128torch2.10.1"};
    std::vector<WheelCandidate> candidates;
    for (const std::string& version : best_first) {
        candidates.insert(candidates.begin(),
                          {wheels_on("<a href=p-" + version + "-py3-none-any.whl>").at(0)});
    }
    Strings ranked;
    for (const WheelCandidate& candidate :
         rank_wheels(candidates, WantedWheel::parse("p"), stack_with_cuda_128(),
                     {"{backend}", "{backend}torch{torch}"})) {
        CHECK(candidate.judgement.reasons.empty());
        ranked.push_back(
            replace_all(candidate.listed.name.file.substr(2), "-py3-none-any.whl", ""));
    }
    CHECK(ranked == best_first);
}

TEST_CASE("a page's links are read as a browser would") {
    const auto wheels = wheels_on(R"(
        <!-- <a href="p-7-py3-none-any.whl"> --> <script>"<a href='p-8-py3-none-any.whl'>"</SCRIPT>
        <A title="a > b" HREF = '../../f/P-1%2Bcu1-py3-none-any.whl?a=1&amp;b#sha256=AB' data-yanked
           data-requires-python="&gt;=3.9,&#60;4" data-dist-info-metadata=true>p-9-py3-none-any.whl</A>
        <base href="//b.example/x/"><a href=p-2+cu1-py3-none-any.whl>
        <a href="q-3-py3-none-any.whl"> <a href="ftp://a.example/p-4-py3-none-any.whl"> <a href=")");
    REQUIRE(wheels.size() == 2);
    CHECK(wheels[0].address.to_string() == "https://a.example/f/P-1%2Bcu1-py3-none-any.whl?a=1&b");
    CHECK(wheels[0].name.version.to_string() == "1+cu1");
    CHECK(wheels[0].hashes == ListedHashes{{"sha256", "ab"}});
    CHECK(wheels[0].sha256().empty());
    CHECK(wheels[0].requires_python == ">=3.9,<4");
    CHECK(wheels[0].yanked == "");
    CHECK(wheels[0].metadata_hashes == ListedHashes());
    CHECK(wheels[1].address.to_string() == "https://b.example/x/p-2+cu1-py3-none-any.whl");
    CHECK(!wheels[1].yanked);
}

TEST_CASE("a release's assets have digests, and a draft's do not count") {
    const auto wheels = wheels_on(R"([
        {"draft": true, "assets": [{"browser_download_url": "/p-2-py3-none-any.whl"}]},
        {"assets": [{"browser_download_url": "/p-1-py3-none-any.whl", "digest": "sha256:ab"}]}])");
    REQUIRE(wheels.size() == 1);
    CHECK(wheels[0].hashes == ListedHashes{{"sha256", "ab"}});
}

TEST_CASE("metadata ends at its description, and its lines may be folded") {
    const auto metadata = PackageMetadata::parse(
        "name: My_Ops\r\nRequires-Dist: torch[x] (>=2,\r\n <3) ; os_name == 'posix'\r\n"
        "Requires-Dist: -e .\r\n\r\nRequires-Dist: other\r\n");
    CHECK(metadata.name == "my-ops");
    REQUIRE(metadata.requirements.size() == 1);
    CHECK(metadata.requirements[0].versions == ">=2, <3");
    CHECK(metadata.requirements[0].marker == "os_name == 'posix'");
}

TEST_CASE("a marker that cannot be read has no value") {
    const MarkerValues values{{"os_name", "posix"}};
    for (const std::string& text : {std::string("os_name =="), std::string("other == 'x'"),
                                    std::string("(os_name == 'x'"), std::string(100'000, '(')}) {
        CHECK(!evaluate_marker(text, values));
    }
}

TEST_CASE("netrc gives a host's own entry, and the default only on request") {
    const std::string text =
        "# machine a.example\nmacdef x\nmachine a.example login wrong\n\n"
        "machine A.example login me password \"a b\\\"\"\ndefault login all password machine";
    CHECK(find_in_netrc(text, "a.example", true)->password == "a b\"");
    CHECK(find_in_netrc(text, "a.example", true)->user == "me");
    CHECK(find_in_netrc(text, "b.example", true)->password == "machine");
    CHECK(!find_in_netrc(text, "b.example", false));
}

TEST_CASE("catalogs join what they know of a project's wheels, and refuse a bad source") {
    const auto merged = [](const std::string& entry) {
        const Value document =
            parse_json(R"({"presets": ["wheels"], "wheels": {"natten": )" + entry + "}}", "site");
        return Catalog::merge({{"site", document}}).makers_of("natten");
    };
    CHECK(merged(R"({"sources": [{"index": "https://a.example/{torch}"}]})").places.size() == 2);
    for (const char* entry :
         {R"({"sources": [{}]})", R"({"sources": [{"index": "a.example"}]})",
          R"({"sources": [{"index": "https://me:x@a.example"}]})", R"({"spellings": ["{cuda}"]})",
          R"({"also": ["a/b"]})", R"({"source": []})"}) {
        CHECK(error_of([&] { merged(entry); }).code() == Errc::invalid_input);
    }
}

}  // namespace
}  // namespace khub
