#include "store/installed.hpp"

namespace khub {

BuildKey key_of(const LinkedBuild& build) {
    return {build.repo, build.commit, build.variant};
}

Store store_of(const LinkedBuild& build, Reporter& reporter) {
    fs::path root = build.folder;
    for (int level = 0; level < 5; ++level) {  // REPO/snapshots/COMMIT/build/VARIANT
        root = root.parent_path();
    }
    return {root, reporter};
}

}  // namespace khub
