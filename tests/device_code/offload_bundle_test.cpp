#include "rocm/offload_bundle.hpp"

#include <zlib.h>

#include "binary/elf_file.hpp"
#include "binary/fixtures.hpp"
#include "support/errors.hpp"

namespace khub::plugin {
namespace {

std::string compile_bundle(const Strings& flags) {
    const TempDir dir;
    Strings command{"clang-19",  "-x",
                    "hip",       "-nogpuinc",
                    "-nogpulib", "-mcode-object-version=6",
                    "-c",        "tests/device_code/data/twice.hip",
                    "-o",        dir.path() / "k.o"};
    command.insert(command.end(), flags.begin(), flags.end());
    run_tool(command);
    return std::string(ElfFile::open(dir.path() / "k.o").find_section(".hip_fatbin")->bytes());
}

const std::string& plain_bundle() {
    static const std::string bytes =
        compile_bundle({"--offload-arch=gfx90a", "--offload-arch=gfx942:sramecc+:xnack-"});
    return bytes;
}

const std::string& zstd_bundle() {
    static const std::string bytes =
        compile_bundle({"--offload-arch=gfx11-generic", "--offload-compress"});
    return bytes;
}

Strings read(std::string_view bytes) {
    return read_offload_targets({bytes, "k.so"});
}

template <typename... Numbers>
std::string pack(Numbers... numbers) {
    return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string padded(std::string bundle) {
    bundle.resize((bundle.size() + 4095) / 4096 * 4096);
    return bundle;
}

const Strings all_targets{"gfx11-generic", "gfx90a", "gfx942:sramecc+:xnack-"};

TEST_CASE("plain and compressed bundles in one section add up") {
    REQUIRE(zstd_bundle().starts_with("CCOB"));
    CHECK(read(zstd_bundle()) == Strings{"gfx11-generic"});
    CHECK(read(padded(zstd_bundle()) + padded(plain_bundle()) + zstd_bundle() + '\0') ==
          all_targets);
}

TEST_CASE("every version of the compressed header is read, and zlib too") {
    const ByteView second(zstd_bundle(), "");
    REQUIRE(second.at<std::uint16_t>(2, "the version") == 2);
    const auto expanded = second.at<std::uint32_t>(3, "the size");
    const std::string stream = zstd_bundle().substr(24);
    const std::uint16_t zstd = 1;
    const std::uint64_t hash = 0;
    for (const std::string& header :
         {pack(std::uint16_t{1}, zstd, expanded, hash),
          pack(std::uint16_t{3}, zstd, 32 + stream.size(), std::uint64_t{expanded}, hash)}) {
        CHECK(read(padded("CCOB" + header + stream) + plain_bundle()) == all_targets);
    }

    std::string deflated(compressBound(plain_bundle().size()), '\0');
    uLongf size = deflated.size();
    REQUIRE(compress(reinterpret_cast<Bytef*>(deflated.data()), &size,
                     reinterpret_cast<const Bytef*>(plain_bundle().data()),
                     plain_bundle().size()) == Z_OK);
    const auto with_version = [&](std::uint16_t version) {
        return "CCOB" + pack(version, std::uint16_t{0}, 32 + size, plain_bundle().size(), hash) +
               deflated.substr(0, size);
    };
    CHECK(read(with_version(3)) == read(plain_bundle()));
    check_mentions(error_of([&] { read(with_version(4)); }), "version 4");
}

TEST_CASE("a damaged bundle is refused by name, and never crashes") {
    for (const std::string& bytes : {plain_bundle(), zstd_bundle()}) {
        check_mentions(error_of([&] { read(bytes.substr(0, bytes.size() / 2)); }),
                       "`k.so` is truncated or malformed");
        CHECK(count_refused_damage(bytes, 3, read) > 10);
    }
}

}  // namespace
}  // namespace khub::plugin
