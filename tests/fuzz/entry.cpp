// libFuzzer's entry points. KHUB_FUZZ_TARGET names the target; without it the names are listed.

#include <fmt/format.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "common/refusal.hpp"
#include "fuzz_target.hpp"

namespace {

void (*read_input)(std::string_view) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
    using namespace khub;
    const auto wanted = get_nonempty_variable("KHUB_FUZZ_TARGET");
    for (const FuzzTarget& target : all_fuzz_targets()) {
        if (!wanted) {
            fmt::print("{}\n", target.name);
        } else if (target.name == wanted) {
            read_input = target.read;
            const fs::path corpus = (*arguments)[*count - 1];
            for (const std::string& seed : is_folder(corpus) ? target.seeds() : Strings{}) {
                write_file(corpus / sha256_hex(seed), seed);
            }
            return 0;
        }
    }
    if (wanted) {
        fmt::print(stderr, "there is no fuzz target `{}`\n", *wanted);
    }
    std::exit(wanted ? 2 : 0);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    try {
        read_input({data, size});
    } catch (const khub::Error&) {
        return 0;
    } catch (const khub::registry::Refusal&) {
        return 0;
    }
    return 0;
}
