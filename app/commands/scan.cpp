#include "scan/scan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

struct ScanOptions {
    std::optional<std::string> path;
};

/// `cause. What to do`. A cause that names no file is followed by the first one that does.
std::string describe_problem(const PackageReport& package) {
    const Strings reasons = package.judgement.texts(package.judgement.verdict());
    std::string text = reasons.front();
    if (const auto detail = std::ranges::find_if(
            reasons, [](const std::string& reason) { return reason.starts_with('`'); });
        detail != reasons.begin() && detail != reasons.end() &&
        package.judgement.reasons.front().topic != "torch") {
        text += fmt::format(" ({})", *detail);
    }
    return package.fix.empty() ? text : fmt::format("{}; {}", text, package.fix);
}

/// All that is unknown about it is the GPU.
bool awaits_a_gpu(const PackageReport& package) {
    const std::vector<Reason>& reasons = package.judgement.reasons;
    return package.judgement.verdict() == Verdict::unproven &&
           std::ranges::all_of(reasons,
                               [](const Reason& reason) { return reason.topic == "device"; });
}

void print_scan(Console& console, const ScanResult& result) {
    std::set<std::string> environments;
    for (const PackageReport& package : result.packages) {
        environments.insert(package.environment);
    }
    std::map<Verdict, std::size_t> counts;
    std::vector<const PackageReport*> ordered;
    for (const PackageReport& package : result.packages) {
        ++counts[package.judgement.verdict()];
        ordered.push_back(&package);
    }
    std::ranges::stable_sort(
        ordered, {}, [](const PackageReport* package) { return package->judgement.verdict(); });

    std::vector<Strings> rows;
    std::vector<const PackageReport*> waiting;
    for (const PackageReport* package : ordered) {
        const Verdict verdict = package->judgement.verdict();
        const std::string title = std::string(trim(package->name + " " + package->version)) +
                                  (environments.size() > 1 ? " in " + package->environment : "");
        if (awaits_a_gpu(*package) && !console.is_verbose() && result.packages.size() > 1) {
            waiting.push_back(package);
        } else if (verdict != Verdict::yes || console.is_verbose()) {
            rows.push_back({std::string(to_string(verdict)), title,
                            verdict == Verdict::yes ? "" : describe_problem(*package)});
        }
    }
    console.table({}, rows);
    if (!waiting.empty()) {
        Strings names;
        std::ranges::transform(waiting, std::back_inserter(names), &PackageReport::name);
        console.prose(fmt::format("unproven  {}: there is no GPU to check device code against; {}",
                                  join(names, ", "), waiting.front()->fix));
    }
    Strings parts;
    for (const auto& [verdict, count] : counts) {
        parts.push_back(fmt::format("{} {}", count, to_string(verdict)));
    }
    console.prose(parts.empty() ? "No native code"
                                : fmt::format("{} with native code, for {}: {}",
                                              count_of(result.packages.size(), "package"),
                                              result.machine, join(parts, ", ")));
}

int run_scan(const ScanOptions& options, Services& services, Console& console) {
    const ScanResult result = scan(services, options.path);
    Value packages = Value::array();
    bool has_failure = false;
    for (const PackageReport& package : result.packages) {
        packages.push_back(package.to_value());
        has_failure |= package.judgement.verdict() == Verdict::no;
    }
    console.result(Value::object({{"packages", packages}}));
    print_scan(console, result);
    return has_failure ? exit_status(Errc::link_check) : 0;
}

}  // namespace

void define_scan(Command& root) {
    const auto options = std::make_shared<ScanOptions>();
    root.add("scan", Section::using_kernels, "Find the packages that will not load or launch")
        .explain(
            "It reads the libraries of an environment, a wheel or an image, and runs none of them. "
            "The exit status is 3 if a package is `no`. `-v` also lists those that are `yes`.")
        .example("khub scan")
        .example("khub scan torchvision-0.29.2-py3-none-manylinux_2_28_x86_64.whl")
        .example("khub scan image.tar --target nvidia/h100,driver=12.8")
        .argument("PATH", &options->path,
                  "An environment, a wheel, a library, a root file system, a `docker save` archive "
                  "or an OCI layout; `-` reads an archive from standard input")
        .runs(options, run_scan);
}

}  // namespace khub
