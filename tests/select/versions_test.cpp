#include "select/select.hpp"

#include <doctest/doctest.h>

namespace khub {
namespace {

TEST_CASE("the highest allowed version is tried first") {
    CHECK(versions_to_try({1, 10, 2, 3}, VersionRange::parse("!=3")) == std::vector{10, 2, 1});
    CHECK(versions_to_try({1, 2}, VersionRange::parse(">2")).empty());
}

TEST_CASE("version 0 is taken only when asked for or alone") {
    CHECK(versions_to_try({0, 1}, {}) == std::vector{1});
    CHECK(versions_to_try({0, 1}, VersionRange::exactly(0)) == std::vector{0});
    CHECK(versions_to_try({0}, {}) == std::vector{0});
}

}  // namespace
}  // namespace khub
