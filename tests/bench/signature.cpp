// bench_signature FILE BUNDLE ROOT RUNS: a line for each verification, with its signer and
// milliseconds.
#include <fmt/format.h>

#include <chrono>

#include "trust/sigstore/verify.hpp"

int main(int, char** argv) {
    namespace sigstore = khub::sigstore;
    for (int run = 0; run < std::stoi(argv[4]); ++run) {
        // Nothing of khub's is kept from one run to the next.
        const auto start = std::chrono::steady_clock::now();
        const sigstore::Identity identity = sigstore::verify_keyless(
            sigstore::Bundle::parse(khub::read_file(argv[2])), khub::read_file(argv[1]),
            sigstore::TrustedRoot::load(argv[3]));
        const std::chrono::duration<double, std::milli> time =
            std::chrono::steady_clock::now() - start;
        fmt::print("{} {}\n", identity.repository, time.count());
    }
}
