#include "scan/advice.hpp"

#include <algorithm>

#include "environment/import_path.hpp"

namespace khub {
namespace {

/// `Torch 2.16 with CUDA 13`; empty without Torch.
std::string describe_stack(const LibraryExaminer& examiner) {
    const InstalledTorch* torch = examiner.torch();
    if (torch == nullptr) {
        return {};
    }
    return fmt::format("Torch {}{}", torch->version.to_string(),
                       torch->toolkit
                           ? fmt::format(" with {} {}", examiner.toolkit_title(torch->backend),
                                         torch->toolkit->to_string())
                           : "");
}

std::string fix_for(const Reason& cause, const LibraryExaminer& examiner) {
    const Target& device = examiner.machine().devices.front();
    const std::string gpu = device.string("arch").value_or("this GPU");
    const std::string stack = describe_stack(examiner);
    const std::string rebuild =
        fmt::format("install a build of it for {}", stack.empty() ? "this environment" : stack);
    const std::string name_gpu = "name the GPU that it is for, as in `--target nvidia/h100`";
    const std::string newer_system =
        "use a newer system or base image, or a build for an older one";
    const std::map<std::string_view, std::string> fixes{
        {"arch", fmt::format("install a build that has code for {}, or compile one", gpu)},
        {"backend", fmt::format("install a build for {}", examiner.toolkit_title(device.kind()))},
        {"binary", "reinstall it"},
        {"device", name_gpu},
        {"driver", cause.verdict == Verdict::no
                       ? "upgrade the driver, or install a build for an older toolkit"
                       : name_gpu},
        {"framework", "repair Torch first"},
        {"framework-version", rebuild},
        {"glibc", newer_system},
        {"library", "install the package that has that library, from pip, conda or the system"},
        {"link-check", "scan it in an environment or an image like the target's"},
        {"machine", fmt::format("install a build for {} Linux",
                                device.host().string("machine").value_or("this"))},
        {"kernel", "install it again with `khub install` or `khub sync`"},
        {"numpy", "upgrade it, or install `numpy<2`"},
        {"python", "install a build for this Python"},
        {"requirement", "install the wheel's requirements, and scan it again"},
        {"stub-driver", "take that folder out of LD_LIBRARY_PATH"},
        {"symbol", rebuild},
        {"symbol-version", newer_system},
        {"toolkit-version", rebuild}};
    const auto found = fixes.find(cause.topic);
    return found == fixes.end() ? "" : found->second;
}

}  // namespace

void advise(PackageReport& report, const LibraryExaminer& examiner, bool is_distribution) {
    std::vector<Reason>& reasons = report.judgement.reasons;
    // An unknown GPU is the least useful cause, so it goes last.
    std::ranges::stable_sort(reasons, std::greater(), [](const Reason& reason) {
        return std::pair(reason.verdict, reason.topic != "device");
    });
    if (!reasons.empty()) {
        report.fix = fix_for(reasons.front(), examiner);
        // `khub pick` chooses wheels to fit the installed Torch, so it cannot choose Torch itself.
        const bool can_pick =
            is_distribution && report.name != "torch" && is_package_requirement(report.name);
        if (can_pick && contains(Strings{"arch", "backend", "framework-version", "machine",
                                         "python", "symbol", "toolkit-version"},
                                 reasons.front().topic)) {
            report.fix = fmt::format("use `khub pick {}` to {}", report.name, report.fix);
        }
    }
}

}  // namespace khub
