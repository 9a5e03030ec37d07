#include "select/judge_release.hpp"

namespace khub {
namespace {

/// The build, with what examining its files showed.
Build seen_build(const std::string& variant, const Finding& finding) {
    const Examination& examination = finding.examination;
    Build seen{
        .variant = variant, .needs = finding.build.needs, .files_hash = finding.build.files_hash};
    if (!seen.needs.archs || !examination.without_machine_code.empty()) {
        seen.needs.archs = examination.archs;
        seen.needs.without_machine_code = examination.without_machine_code;
    }
    return seen;
}

}  // namespace

std::vector<PlannedBuild> ReleaseJudge::rank(const FindingOf& finding_of) const {
    std::vector<Candidate> candidates;
    for (const Build& build : choice_.release().builds) {
        Candidate candidate{.variant = build.variant, .name = VariantName::parse(build.variant)};
        const auto& name = candidate.name;
        if (request_.without_python &&
            !(name && name->framework == Framework::tvm_ffi && name->is_compiled())) {
            continue;
        }
        if (machine_ != nullptr && name) {
            candidate.judgement = judge_name(*name, *machine_);
        }
        if (machine_ != nullptr && candidate.usable()) {
            candidate = judge(build);
            // The metadata may promise machine code although the files hold only code that the
            // driver must compile.
            if (const auto finding = finding_of(build.variant);
                finding && !finding->examination.without_machine_code.empty()) {
                const Candidate seen = judge(seen_build(build.variant, *finding));
                candidate.code = seen.usable() ? seen.code : candidate.code;
            }
        }
        add_vetoes(build, choice_.release().commit, candidate.judgement);
        candidates.push_back(std::move(candidate));
    }
    if (machine_ != nullptr) {
        sort_candidates(candidates);
    }
    std::vector<PlannedBuild> builds;
    builds.reserve(candidates.size());
    for (Candidate& candidate : candidates) {
        builds.push_back({std::move(candidate)});
    }
    return builds;
}

void ReleaseJudge::add_finding(PlannedBuild& build) const {
    const Finding& finding = *build.finding;
    const Examination& examination = finding.examination;
    if (finding.refusal) {
        build.judgement.add(Verdict::no, veto_topic::trust, finding.refusal->message());
        return;
    }
    const Build seen = seen_build(build.variant, finding);
    if (machine_ != nullptr && seen.needs != choice_.release().find_build(build.variant)->needs) {
        static_cast<Candidate&>(build) = judge(seen);
    }
    if (examination.symbols_checked) {
        std::erase_if(build.judgement.reasons, [](const Reason& reason) {
            return reason.verdict == Verdict::unproven && reason.topic == name_topic::prerelease;
        });
    }
    build.judgement.merge(examination.device_code);
    build.judgement.merge(examination.links);
    add_vetoes(seen, finding.release.commit, build.judgement);
}

void ReleaseJudge::explain(std::vector<PlannedBuild>& builds) const {
    for (PlannedBuild& build : builds) {
        if (machine_ != nullptr && !name_may_fit(build.variant, *machine_)) {
            build.judgement.merge(judge(*choice_.release().find_build(build.variant)).judgement);
        }
    }
}

Candidate ReleaseJudge::judge(const Build& build) const {
    return judge_build(build, *machine_, request_.judge);
}

void ReleaseJudge::add_vetoes(const Build& build, const std::string& commit,
                              Judgement& judgement) const {
    const RepoId& repo = choice_.release().repo;
    const auto& documents = choice_.known->documents;
    if (const auto found = documents.find(build.variant);
        found != documents.end() && !found->second.defect.empty()) {
        judgement.add(Verdict::no, veto_topic::defect, found->second.defect);
    }
    if (const Yank* yank = choice_.listing->advisories.find(commit, build)) {
        judgement.add(Verdict::no, veto_topic::yanked, yank->describe(repo));
    }
    if (const auto denial = request_.trust.denial({repo, choice_.asked_as}, commit, build)) {
        judgement.add(Verdict::no, veto_topic::denied, *denial);
    }
}

bool is_left_out_of_locks(const PlannedBuild& build) {
    return build.is_refused_for(veto_topic::defect) || build.is_refused_for(veto_topic::yanked) ||
           build.is_refused_for(veto_topic::trust);
}

}  // namespace khub
