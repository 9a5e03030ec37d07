#include "installed_view.hpp"

namespace khub {

Value build_json(const LinkedBuild& build) {
    return Value::object({{"kernel", build.repo.to_string()},
                          {"version", build.version},
                          {"commit", build.commit},
                          {"variant", build.variant},
                          {"path", build.folder.native()}});
}

Value installed_json(const std::vector<InstalledKernel>& kernels) {
    Value list = Value::array();
    for (const InstalledKernel& kernel : kernels) {
        const Link& link = kernel.link;
        list.push_back(build_json(link.build)
                           .set("verdict", to_string(link.judgement.verdict()))
                           .set("reasons", link.judgement.texts())
                           .set("module", kernel.linked ? Value(link.module) : Value())
                           .set("changed", kernel.changed));
    }
    return list;
}

void print_installed(Console& console, const std::vector<InstalledKernel>& kernels) {
    for (const InstalledKernel& kernel : kernels) {
        const Link& link = kernel.link;
        const bool kept_unlinked = !kernel.changed && !kernel.linked && link.direct;
        console.prose(fmt::format("{} {} ({}){}", kernel.changed ? "Installed" : "Kept",
                                  link.build.release().to_string(), link.build.variant,
                                  kept_unlinked ? " in the cache, not linked" : ""));
        if (!kernel.replaced_commit.empty()) {
            console.line(fmt::format("  commit {:.10} -> {:.10}", kernel.replaced_commit,
                                     link.build.commit));
        }
        if (kernel.changed && link.direct) {
            console.line(kernel.linked ? "  import " + link.module
                                       : "  in " + link.build.folder.native());
        }
    }
}

}  // namespace khub
