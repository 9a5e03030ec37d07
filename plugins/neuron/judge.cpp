#include <algorithm>

#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/staged.hpp"

namespace khub::plugin {

Value judge(const Value& request) {
    const OfferedBuild build(request);
    const auto arch = request.at("target").optional_string("arch");
    Assessment assessment;
    if (assessment.can_compare_archs(build, arch, "Neuron device")) {
        if (std::any_of(build.archs.begin(), build.archs.end(),
                        [&](const std::string& listed) { return to_lower(listed) == *arch; })) {
            assessment.code = "native";
        } else {
            assessment.refuse_archs(build, *arch);
        }
    }
    return assessment.to_answer();
}

Value install(const Value& request) {
    StagedFiles files(request);
    files.list_runtime({"libnrt.", "libnccom."});
    return files.to_answer();
}

}  // namespace khub::plugin
