#pragma once

#include "base/value.hpp"
#include "store/store.hpp"

namespace khub {

/// How the `cache` commands name a build in their JSON.
inline Value describe_stored_build(const Store& store, const BuildKey& key) {
    return Value::object({{"kernel", key.repo.to_string()},
                          {"commit", key.commit},
                          {"variant", key.variant},
                          {"path", store.build_folder(key).native()}});
}

}  // namespace khub
