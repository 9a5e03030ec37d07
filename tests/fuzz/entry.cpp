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

/// Puts the seeds in the folder `corpus`, and the dictionary in `corpus.dict`.
void prepare(const khub::FuzzTarget& target, const khub::fs::path& corpus) {
    for (const std::string& seed : target.seeds()) {
        khub::write_file(corpus / khub::sha256_hex(seed), seed);
    }
    // libFuzzer refuses an empty file.
    khub::write_file(corpus.string() + ".dict", khub::dictionary_of(target) + "\n");
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
    using namespace khub;
    const auto wanted = get_nonempty_variable("KHUB_FUZZ_TARGET");
    for (const FuzzTarget& target : all_fuzz_targets()) {
        if (!wanted) {
            fmt::print("{}\n", target.name);
        } else if (target.name == wanted) {
            read_input = target.read;
            if (const fs::path corpus = (*arguments)[*count - 1]; is_folder(corpus)) {
                prepare(target, corpus);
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
