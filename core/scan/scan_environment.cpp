#include "scan/scan_environment.hpp"

#include <algorithm>

#include "backend/backends.hpp"
#include "check/loader_limits.hpp"
#include "check/memo.hpp"
#include "check/stack_check.hpp"
#include "scan/advice.hpp"
#include "scan/kernels.hpp"
#include "scan/package_scanner.hpp"
#include "scan/scan_memo.hpp"

namespace khub {
namespace {

constexpr std::string_view scan_memo_kind = "scanned-v1";

std::optional<std::string> cpu_of(const fs::path& file) {
    try {
        return ElfFile::open(file).machine();
    } catch (const Error& error) {
        if (error.is_system_fault()) {
            throw;
        }
        return std::nullopt;
    }
}

/// An image's Python may be a script, and then its libraries tell which CPU it is for.
std::string cpu_of_environment(const PythonEnvironment& python,
                               const std::vector<NativePackage>& packages) {
    std::optional<std::string> cpu = cpu_of(python.base_interpreter());
    for (auto package = packages.begin();
         !cpu && python.root().is_foreign() && package != packages.end(); ++package) {
        if (!package->libraries.empty()) {
            cpu = cpu_of(python.root().follow(package->folder / package->libraries.front()));
        }
    }
    return cpu.value_or(this_platform().machine);
}

struct EnvironmentScan {
    std::vector<PackageReport> reports;
    std::vector<fs::path> consulted;
    bool is_lasting = true;
};

EnvironmentScan scan_afresh(Services& services, const ScanTarget& target,
                            const PythonEnvironment& python,
                            const std::optional<fs::path>& interpreter) {
    EnvironmentScan scan{.consulted = python.site_folders()};
    std::vector<NativePackage> packages = find_native_packages(python, scan.consulted);
    const std::vector<LinkedKernel> kernels = find_kernels(python);
    for (const LinkedKernel& kernel : kernels) {
        std::erase_if(packages, [&](const NativePackage& package) {
            return package.name == kernel.package.name;
        });
    }
    const std::size_t first_kernel = packages.size();
    for (const LinkedKernel& kernel : kernels) {
        packages.push_back(kernel.package);
    }

    const LibraryExaminer examiner(services.backends(), target,
                                   cpu_of_environment(python, packages), &python);
    std::vector<PackageVerdict> verdicts = scan_packages(services, packages, examiner, interpreter);
    for (std::size_t index = 0; index < packages.size(); ++index) {
        const NativePackage& package = packages[index];
        auto& [report, consulted, is_lasting] = verdicts[index];
        if (index >= first_kernel) {
            judge_as_kernel(verdicts[index], kernels[index - first_kernel], examiner);
        }
        if (!python.root().is_foreign() && !package.libraries.empty() &&
            is_on_noexec_mount(package.folder)) {
            report.judgement.add(
                Verdict::no, "noexec",
                fmt::format("`{}` is on a noexec mount, from which no library loads",
                            package.folder.native()));
        }
        if (package.name == "triton" && !python.root().is_foreign() &&
            !examiner.machine().kind.is_host) {
            const StackCheck check = check_triton(python, examiner.machine().devices.front());
            report.judgement.merge(check.judgement);
            consulted.insert(consulted.end(), check.consulted.begin(), check.consulted.end());
        }
        report.environment = python.root().spell(python.prefix().native());
        advise(report, examiner, index < first_kernel);
        scan.reports.push_back(std::move(report));
        scan.is_lasting &= is_lasting;
        scan.consulted.insert(scan.consulted.end(), consulted.begin(), consulted.end());
        for (const std::string& library : package.libraries) {
            scan.consulted.push_back(package.folder / library);
        }
    }
    const LoaderModel& loader = *examiner.loader();
    scan.consulted.insert(scan.consulted.end(), loader.consulted().begin(),
                          loader.consulted().end());
    scan.is_lasting &= !loader.was_denied_access();
    std::ranges::sort(scan.reports, {}, &PackageReport::name);
    return scan;
}

}  // namespace

std::vector<PackageReport> scan_environment(Services& services, const ScanTarget& target,
                                            const PythonEnvironment& python,
                                            const std::optional<fs::path>& interpreter) {
    if (python.root().is_foreign()) {
        return scan_afresh(services, target, python, interpreter).reports;
    }
    const std::string key = scan_memo_key(services, target, &python, interpreter);
    StampChecker checker;
    if (const auto memo = recall_memo(scan_memo_kind, key, checker)) {
        std::vector<PackageReport> reports;
        for (const Value& package : memo->content.items_or_empty("packages")) {
            reports.push_back(PackageReport::from_memo(package));
        }
        services.reporter().detail("nothing has changed since the last scan");
        return reports;
    }

    EnvironmentScan scan = scan_afresh(services, target, python, interpreter);
    if (scan.is_lasting) {
        Value packages = Value::array();
        for (const PackageReport& report : scan.reports) {
            packages.push_back(report.to_memo());
        }
        remember_memo(
            scan_memo_kind, key,
            {Value::object({{"packages", packages}}), stamps_of_scan(services, scan.consulted)});
    }
    return std::move(scan.reports);
}

}  // namespace khub
