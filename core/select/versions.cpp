#include "select/versions.hpp"

#include <algorithm>

namespace khub {

std::vector<int> versions_to_try(std::vector<int> offered, const VersionRange& allowed) {
    std::erase_if(offered, [&allowed](int version) { return !allowed.allows(version); });
    std::sort(offered.rbegin(), offered.rend());
    offered.erase(std::unique(offered.begin(), offered.end()), offered.end());
    if (offered.size() > 1 && offered.back() == 0) {
        offered.pop_back();
    }
    return offered;
}

}  // namespace khub
