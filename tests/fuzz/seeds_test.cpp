#include <doctest/doctest.h>

#include "fuzz_target.hpp"

namespace khub {
namespace {

// A fuzzer that starts from input which is refused at once explores nothing.
TEST_CASE("every fuzz target accepts its seeds") {
    for (const FuzzTarget& target : all_fuzz_targets()) {
        CAPTURE(target.name);
        const Strings seeds = target.seeds();
        CHECK_FALSE(seeds.empty());
        CHECK(dictionary_of(target).empty() == target.sources.empty());
        for (const std::string& seed : seeds) {
            CHECK_NOTHROW(target.read(seed));
        }
    }
}

}  // namespace
}  // namespace khub
