#include "sdk/judging.hpp"
#include "sdk/plugin.hpp"
#include "sdk/staged.hpp"

namespace khub::plugin {

// Code may choose its instructions at run time, so the features that a build needs cannot be read
// from it. Its publisher states them as a predicate.
Value judge(const Value& request) {
    Assessment assessment{.code = "native"};
    assessment.judge_floors(OfferedBuild(request), request.at("target"));
    return assessment.to_answer();
}

Value install(const Value& request) {
    return StagedFiles(request).to_answer();
}

}  // namespace khub::plugin
