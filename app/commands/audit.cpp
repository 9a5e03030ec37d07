#include "workflow/publish/audit.hpp"

#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "workflow/project/project.hpp"

namespace khub {
namespace {

int run_audit(Services& services, Console& console) {
    const Audit audit = audit_project(services, Project::require(services));

    Value yanked = Value::array();
    Strings fixes;
    for (const AuditFinding& finding : audit.findings) {
        const Release& release = finding.release;
        yanked.push_back(Value::object({{"kernel", release.repo.to_string()},
                                        {"version", release.version},
                                        {"commit", release.commit},
                                        {"variant", finding.yank.variant},
                                        {"reason", finding.yank.reason},
                                        {"use", finding.yank.use},
                                        {"fix", finding.fix}}));
        console.line(fmt::format("{} {}", release.to_string(), finding.yank.variant));
        console.line("  " + finding.yank.describe(release.repo));
        console.line("  fix: " + finding.fix);
        add_unique(fixes, finding.fix);
    }
    console.result(Value::object({{"kernels", audit.kernels}, {"yanked", yanked}}));
    if (!audit.findings.empty()) {
        throw Error(Errc::yanked, fmt::format("the lock holds {}",
                                              count_of(audit.findings.size(), "yanked build")))
            .with_hint(join(fixes, "; "));
    }
    console.line(fmt::format("no yanked build in {}", count_of(audit.kernels, "locked kernel")));
    return 0;
}

}  // namespace

void define_audit(Command& root) {
    root.add("audit", Section::projects, "Check the lock for yanked builds (exit 7 if any)")
        .example("khub audit")
        .action = run_audit;
}

}  // namespace khub
