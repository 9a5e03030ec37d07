#include "project/audit.hpp"

#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

int run_audit(Services& services, Console& console) {
    Audit audit;
    try {
        audit = audit_project(services, Project::require(services));
    } catch (const Error& error) {
        throw with_air_gap_hint(error, "`--offline` checks the yanks that came with the bundle");
    }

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
        console.prose("  " + finding.yank.describe(release.repo));
        console.prose("  fix: " + finding.fix);
        add_unique(fixes, finding.fix);
    }
    console.result(Value::object({{"kernels", audit.kernels}, {"yanked", yanked}}));
    if (!audit.findings.empty()) {
        throw Error(Errc::yanked, fmt::format("the lock holds {}",
                                              count_of(audit.findings.size(), "yanked build")))
            .with_hint(join(fixes, "; "));
    }
    console.line(fmt::format("No yanked build in {}", count_of(audit.kernels, "locked kernel")));
    return 0;
}

}  // namespace

void define_audit(Command& root) {
    root.add("audit", Section::projects,
             "Ask the hub for yanked builds in the lock (exit 7 if any)")
        .explain(
            "`khub sync` and `khub run` ask no hub while their builds are in the cache, so they "
            "hear of a new yank only after this command or a download. Run it in CI.")
        .example("khub audit")
        .action = run_audit;
}

}  // namespace khub
