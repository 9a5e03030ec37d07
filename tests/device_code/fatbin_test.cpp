#include "cuda/fatbin.hpp"

#include "binary/fixtures.hpp"
#include "support/errors.hpp"

namespace khub::plugin {
namespace {

std::string fixture(const std::string& name) {
    return read_file("tests/device_code/data/" + name + ".fatbin");
}

Fatbin read(std::string_view bytes) {
    return Fatbin::read({bytes, "k.so"});
}

TEST_CASE("a fat binary lists its SASS and PTX with their suffixes") {
    const Fatbin fatbin = read(fixture("zstd"));
    CHECK(fatbin.archs() == Strings{"8.0", "9.0a", "10.0f", "12.0+PTX"});
    CHECK(fatbin.code.at({120, ""}).ptx == Version{9, 0});
    CHECK(fatbin.zstd_sass);
}

TEST_CASE("the empty image of nvcc's link step is no arch") {
    const std::string bytes = fixture("lz4");
    REQUIRE(ByteView(bytes, "").read<std::uint32_t>(16 + 28, "the first arch") == 75);
    const Fatbin fatbin = read(bytes);
    CHECK(fatbin.archs() == Strings{"8.0", "9.0+PTX"});
    CHECK_FALSE(fatbin.code.at({90, ""}).sass);
    CHECK_FALSE(fatbin.zstd_sass);
}

TEST_CASE("an empty image is no arch when it is compressed, either") {
    // The first container is the link step's, with an empty image for each arch.
    const std::string bytes = fixture("zstd");
    const auto size = ByteView(bytes, "").at<std::uint64_t>(1, "the first container's size");
    CHECK(read(bytes.substr(0, 16 + size)).archs().empty());
}

TEST_CASE("the containers of several source files add up") {
    CHECK(read(fixture("lz4") + std::string(8, '\0') + fixture("zstd")).archs() ==
          Strings{"8.0", "9.0+PTX", "9.0a", "10.0f", "12.0+PTX"});
}

TEST_CASE("source files are grouped by their archs, without those that have no code") {
    const Fatbin fatbin = read(fixture("zstd") + fixture("lz4") + fixture("lz4"));
    REQUIRE(fatbin.parts.size() == 2);
    CHECK(Fatbin::archs_of(fatbin.parts[0].code) == Strings{"8.0", "9.0a", "10.0f", "12.0+PTX"});
    CHECK(Fatbin::archs_of(fatbin.parts[1].code) == Strings{"8.0", "9.0+PTX"});
    CHECK(fatbin.parts[1].count == 2);
}

TEST_CASE("a damaged fat binary is refused by name, and never crashes") {
    for (const std::string name : {"lz4", "zstd"}) {
        const std::string bytes = fixture(name);
        check_mentions(error_of([&] { read(bytes.substr(0, bytes.size() - 1)); }),
                       "`k.so` is truncated or malformed");
        CHECK(count_refused_damage(bytes, 5, read) > 10);
    }
    std::string endless = fixture("lz4");
    std::fill_n(endless.begin() + 16 + 4, 12, '\0');
    check_mentions(error_of([&] { read(endless); }), "shorter than its header");
}

}  // namespace
}  // namespace khub::plugin
