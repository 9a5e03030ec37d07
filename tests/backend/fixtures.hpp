#pragma once

#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "target/target_parser.hpp"

namespace khub {

/// The plugins that were built with this test.
inline const Backends& real_backends() {
    static const Backends backends;
    return backends;
}

inline const Catalog& real_catalog() {
    static const Catalog catalog = Catalog::load();
    return catalog;
}

inline Target target_of(std::string_view spec) {
    return TargetParser(real_backends(), real_catalog().tags()).parse(spec).at(0);
}

}  // namespace khub
