#include "scan/kernels.hpp"

#include <set>

#include "backend/backend.hpp"
#include "check/examination.hpp"
#include "environment/import_path.hpp"
#include "environment/link_record.hpp"
#include "install/this_machine.hpp"

namespace khub {
namespace {

NativePackage package_of(const Link& link, const PythonEnvironment& python) {
    const Root& root = python.root();
    const fs::path folder = root.resolve(
        link.mode == LinkMode::copy ? folder_of(link) : root.place_of(link.build.folder));
    Strings files;
    for (const std::string& name : root.list(folder)) {
        const Strings below = files_below(root, folder, name);
        files.insert(files.end(), below.begin(), below.end());
    }
    const std::string name = normalized_distribution_name("khub-kernel-" + link.module);
    const auto distribution = python.find_distribution(name);
    NativePackage package =
        NativePackage::of_files(name, distribution ? distribution->version : "", folder, files, "");
    if (contains(files, "__init__.py")) {
        package.entries = {{link.module, folder / "__init__.py", {folder}}};
    }
    package.requirements = {"torch"};
    return package;
}

}  // namespace

std::vector<LinkedKernel> find_kernels(const PythonEnvironment& python) {
    std::vector<LinkedKernel> kernels;
    const Root& root = python.root();
    std::set<std::string> seen;
    for (const fs::path& site : {python.install_folder(), python.link_folder()}) {
        for (const std::string& module : linked_modules(root.follow(site))) {
            const fs::path location = root.follow(site / module);
            auto link = root.has_file(location / link_record_file) ? read_link_record(location)
                                                                   : std::nullopt;
            if (link && seen.insert(module).second) {
                NativePackage package = package_of(*link, python);
                kernels.push_back({std::move(*link), std::move(package)});
            }
        }
    }
    return kernels;
}

void judge_as_kernel(PackageVerdict& verdict, const LinkedKernel& kernel,
                     const LibraryExaminer& examiner) {
    const auto& [link, package] = kernel;
    verdict.consulted.push_back(link.location / link_record_file);
    verdict.consulted.push_back(package.folder);
    Judgement judgement;
    const auto name = VariantName::parse(link.build.variant);
    if (!is_folder(package.folder)) {
        judgement.add(Verdict::no, "kernel",
                      fmt::format("its build is gone from `{}`", link.build.folder.native()));
    } else if (name) {
        Machine machine = examiner.machine();
        try {
            describe_environment(machine, *examiner.python());
        } catch (const Error& error) {
            // A damaged Torch library is reported in Torch's own verdict.
            error.rethrow_unless(Errc::invalid_input);
        }
        judgement = judge_name(*name, machine);
        // A prerelease is no cause for doubt, since the libraries were checked against this very
        // Torch.
        std::erase_if(judgement.reasons,
                      [](const Reason& reason) { return reason.topic == name_topic::prerelease; });
        for (const Target& device :
             is_for_backend(*name, machine.kind) ? machine.devices : std::vector<Target>()) {
            judgement.merge(examiner.backend()
                                .install(link.build.variant, {}, package.folder, device)
                                .judgement);
        }
    }
    if (const Value* examination = link.details.find("examination");
        examination != nullptr && !examiner.root().is_foreign() && !link.stamps.first_changed()) {
        for (const Reason& reason : Examination::from_value(*examination).links.reasons) {
            // The install's findings about the driver apply only to the machine that it ran on.
            if (reason.topic != "driver") {
                judgement.merge({{reason}});
            }
        }
        const std::vector<fs::path> paths = link.stamps.paths();
        verdict.consulted.insert(verdict.consulted.end(), paths.begin(), paths.end());
    }
    judgement.merge(verdict.report.judgement);
    verdict.report.judgement = std::move(judgement);
}

}  // namespace khub
