#include "wheel/wheel_verdicts.hpp"

#include "check/memo.hpp"
#include "scan/scan_memo.hpp"

namespace khub {
namespace {

constexpr std::string_view wheel_verdict_memo_kind = "wheel-verdicts-v1";

}  // namespace

WheelVerdicts::WheelVerdicts(Services& services, const ScanTarget& target,
                             const Neighbourhood& around)
    : services_(services),
      target_(target),
      settings_(scan_memo_key(services, target, around.python, std::nullopt) + around.why_none) {}

std::optional<WheelVerdict> WheelVerdicts::recall(const WheelName& name,
                                                  const std::string& sha256) const {
    StampChecker checker;
    const auto memo = recall_memo(wheel_verdict_memo_kind, sha256 + name.file + settings_, checker);
    if (!memo) {
        return std::nullopt;
    }
    return WheelVerdict{read_reasons(memo->content.at("reasons").items()),
                        PackageMetadata::parse(memo->content.at("metadata").as_string())};
}

WheelVerdict WheelVerdicts::judge(const WheelName& name, const std::string& sha256,
                                  const fs::path& file) const {
    WheelVerdict verdict;
    JudgedWheel judged;
    try {
        judged = judge_wheel(services_, target_, file);
        verdict = {judged.report.judgement, PackageMetadata::parse(judged.metadata)};
        // Makers rename wheels to add a local version, so compare only the public part.
        const auto version = PackageVersion::try_parse(verdict.metadata.version);
        if (verdict.metadata.name != name.project || !version ||
            version->public_part() != name.version.public_part()) {
            verdict.judgement.reasons = {
                {Verdict::no, "binary",
                 fmt::format("it holds `{:.100} {:.100}`", verdict.metadata.name,
                             verdict.metadata.version)}};
        }
    } catch (const Error& error) {
        error.rethrow_unless(Errc::invalid_input);
        verdict.judgement.add(Verdict::no, "binary", error.message());
        return verdict;
    }
    if (judged.is_lasting) {
        remember_memo(wheel_verdict_memo_kind, sha256 + name.file + settings_,
                      {Value::object({{"reasons", write_reasons(verdict.judgement)},
                                      {"metadata", verdict.metadata.to_string()}}),
                       stamps_of_scan(services_, judged.consulted)});
    }
    return verdict;
}

}  // namespace khub
