#include "fuzz_target.hpp"
#include "hub/pack.hpp"

namespace khub {
namespace {

std::string compressed(const ZstdCoding& coding, std::string_view text) {
    std::string result;
    ZstdWriter writer(coding, text.size(), [&](std::string_view bytes) { result += bytes; });
    writer.write(text);
    writer.finish();
    return result;
}

void read_zstd_body(std::string_view input) {
    constexpr std::size_t most_bytes = 300'000;
    std::size_t size = 0;
    ZstdReader reader(long_zstd, most_bytes, [&](std::string_view bytes) {
        require_property((size += bytes.size()) <= most_bytes, "output stops at the limit");
    });
    reader.feed(input.substr(0, input.size() / 2));
    reader.feed(input.substr(input.size() / 2));
    reader.finish();
}

/// The input is the pack's text, so that the fuzzer gets past zstd.
void read_pack(std::string_view input) {
    constexpr std::size_t paths = 4;
    std::size_t next = 0;
    PackReader reader(paths, [&](std::size_t index, const std::optional<std::string>& bytes) {
        require_property(index >= next && index < paths, "each path is reported once, in order");
        require_property(!bytes || contains(input, *bytes), "a file is a part of the pack");
        next = index + 1;
    });
    reader.feed(compressed(standard_zstd, input));
}

}  // namespace

std::vector<FuzzTarget> transfer_fuzz_targets() {
    return {
        {"zstd-body", read_zstd_body,
         [] {
             return Strings{compressed(long_zstd, std::string(200'000, 'a')) +
                            compressed(standard_zstd, "one, two, one, two, three")};
         }},
        {"pack", read_pack, [] { return Strings{"2\na\nabsent\n0\nskipped\n"}; },
         "core/hub/pack.hpp"},
    };
}

}  // namespace khub
