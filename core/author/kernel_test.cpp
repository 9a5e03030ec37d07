#include "author/kernel_test.hpp"

#include <algorithm>
#include <csignal>

#include "author/build/kernel_source.hpp"
#include "author/build/source_record.hpp"
#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "catalog/catalog.hpp"
#include "environment/link.hpp"
#include "environment/link_record.hpp"
#include "install/installer.hpp"
#include "install/spec_planner.hpp"
#include "install/this_machine.hpp"
#include "project/run.hpp"
#include "store/local_builds.hpp"

namespace khub {
namespace {

Link install_unlinked(Services& services, const Spec& spec, const Destination& destination) {
    SpecInstallOptions options;
    options.common.no_link = true;
    Link link = install_specs(services, {spec}, destination, options).front().link;
    link.mode = LinkMode::cache;
    return link;
}

void add_dependencies_of(Link& link, const BuildNeeds& needs, Services& services,
                         const Destination& destination) {
    for (const Requirement& wanted : needs.kernel_depends) {
        const Link other = install_unlinked(
            services, {wanted.repo.to_string(), false, wanted.versions, wanted.revision},
            destination);
        link.build.depends.push_back({wanted.repo.to_string(), other.build.folder});
        link.dependencies.push_back(other.build);
        link.dependencies.insert(link.dependencies.end(), other.dependencies.begin(),
                                 other.dependencies.end());
    }
}

Link from_folder(Services& services, const Spec& spec, const Destination& destination) {
    // Skip the symbol check: the test itself shows whether the build loads.
    SpecPlanner planning(services, destination, {.no_link = true, .no_link_check = true});
    planning.want(spec);
    planning.planner.request.depth = PlanRequest::Depth::builds;
    const Plan plan = planning.plan();
    const Answer& answer = plan.answers.front();
    if (answer.refused) {
        throw planning.explain(plan, answer);
    }
    Link link{.build = describe_as_link(plan, answer.taken.front()).build};
    link.build.folder = fs::canonical(link.build.folder);
    add_dependencies_of(link, plan.outcome(answer).build().finding->build.needs, services,
                        destination);
    return link;
}

/// The build that `khub test` loads, with its dependencies. A folder's build and an installed
/// kernel are used in place. Any other kernel is installed without a link.
Link find_test_subject(Services& services, const Spec& spec, const Destination& destination) {
    if (spec.is_folder) {
        return from_folder(services, spec, destination);
    }
    const Requirement wanted = requirement_of(services, spec);
    const auto link = link_named(*destination.python, spec.name, wanted.repo);
    return link && satisfies(link->build, wanted) ? *link
                                                  : install_unlinked(services, spec, destination);
}

/// Leaves out alias marks and parameter names, which differ between kernels but do not matter.
Value describe_signature(const Schema& schema) {
    const auto types = [](const std::vector<SchemaParameter>& parameters) {
        Strings names;
        for (const SchemaParameter& parameter : parameters) {
            names.push_back(parameter.type.name);
        }
        return names;
    };
    Value written = Value::array();
    for (const SchemaParameter& parameter : schema.parameters) {
        written.push_back(parameter.type.is_written());
    }
    return Value::object({{"parameters", types(schema.parameters)},
                          {"written", written},
                          {"results", types(schema.results)}});
}

/// What `khub/_selftest/__main__.py` reads.
Value describe_job(Services& services, const TestRequest& request, const Link& link,
                   const Destination& destination) {
    Value builtins = Value::object();
    for (const auto& [name, operation] : services.catalog().operations()) {
        if (operation.category == Operation::Category::builtin) {
            builtins.append(name, describe_signature(signatures_of(operation).front()));
        }
    }
    Value declared = Value::object();
    const fs::path metadata = folder_of(link) / metadata_file;
    if (const auto text = read_file_if_exists(metadata, max_metadata_bytes)) {
        for (const auto& [name, schema] :
             operations_in(Metadata::parse(*text, metadata.native()))) {
            declared.append(name, describe_signature(Schema::parse(schema)));
        }
    }
    const bool is_tvm_ffi = VariantName::parse(link.build.variant)->framework == Framework::tvm_ffi;
    return Value::object({{"kernel", describe_for_loader(destination.python, link)},
                          {"location", link.location.native()},
                          {"framework", is_tvm_ffi ? "tvm_ffi" : "torch"},
                          {"backend", destination.machine.kind.name},
                          {"device_type", destination.machine.kind.device_type},
                          {"seed", request.seed},
                          {"timeout", request.timeout_seconds},
                          {"builtins", builtins},
                          {"declared", declared}});
}

Strings last_lines(const std::string& output) {
    constexpr std::size_t most = 12;
    const Strings lines = split_lines(trim(output));
    return {lines.end() - static_cast<std::ptrdiff_t>(std::min(most, lines.size())), lines.end()};
}

/// A child process exits at its first fault, which may have left the device unusable. A new child
/// then runs the remaining operations.
std::vector<TestOutcome> run_operations(Services& services, const PythonEnvironment& python,
                                        const std::string& title, Value job) {
    const TempDir scratch;
    std::vector<TestOutcome> outcomes;
    for (Strings done;;) {
        const fs::path log = scratch.write("events", "");
        const fs::path job_file = scratch.write("job.json", to_json(job.set("done", done)));
        const ProcessResult child = run_process(
            {.arguments = {python.interpreter(), "-B", "-m", "khub._selftest", job_file, log},
             .variables = {{"PYTHONPATH", search_path_with("PYTHONPATH", python_files_folder())}},
             .folder = scratch.path()});
        services.reporter().detail(child.out + child.err);
        const std::string ending =
            child.signal == SIGALRM
                ? fmt::format("did not end within {} s", job.at("timeout").as_integer())
                : child.ending();
        const std::size_t before = outcomes.size();
        for (const std::string& line : split_lines(read_file(log))) {
            const Value event = parse_json(line, "the test's events");
            const auto name = event.optional_string("operation");
            if (!name) {
                return outcomes;
            }
            if (!contains(done, *name)) {
                done.push_back(*name);
                outcomes.push_back({*name, "crashed", "the process " + ending});
            }
            if (const auto status = event.optional_string("status")) {
                outcomes.back() = {*name, *status, event.at("detail").as_string()};
            }
        }
        if (outcomes.size() == before) {
            throw Error(Errc::failure, fmt::format("cannot run {}: Python {}", title, ending))
                .with_notes(last_lines(child.err))
                .with_hint(contains(child.err, "ModuleNotFoundError")
                               ? fmt::format("install that module for {}, or choose another "
                                             "environment with `--python`",
                                             python.interpreter().string())
                               : "");
        }
    }
}

TestOutcome run_project_tests(const PythonEnvironment& python, const fs::path& folder,
                              const Link& link, const std::optional<KernelSource>& source) {
    if (!python.find_module("pytest")) {
        return {"tests", "failed",
                "pytest is missing; run `" + shell_join(python.install_command({"pytest"})) + "`"};
    }
    ProcessOptions pytest{
        .arguments = {python.interpreter(), "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider",
                      "tests"},
        .variables = {{"PYTHONPATH", search_path_with("PYTHONPATH", link.build.folder)}},
        .folder = folder,
        .output = ProcessOptions::Output::to_stderr};
    if (source && source->manifest.repo) {
        // Make `kernels.get_kernel` in the tests load this build, and not a locked build.
        pytest.variables.emplace_back("KHUB_NO_HOOK", "1");
        pytest.variables.emplace_back(
            "LOCAL_KERNELS", source->manifest.repo->to_string() + "=" + link.build.folder.string());
    }
    constexpr int no_tests_collected = 5;
    const ProcessResult result = run_process(pytest);
    if (result.status == no_tests_collected) {
        return {"tests", "skipped", "pytest found no tests"};
    }
    return {"tests",
            result.succeeded()   ? "passed"
            : result.signal != 0 ? "crashed"
                                 : "failed",
            "pytest " + result.ending()};
}

Value describe_outcome(const TestOutcome& outcome) {
    return Value::object(
        {{"name", outcome.name}, {"status", outcome.status}, {"detail", outcome.detail}});
}

}  // namespace

Value TestReport::to_value() const {
    Value outcomes = Value::array();
    for (const TestOutcome& outcome : operations) {
        outcomes.push_back(describe_outcome(outcome));
    }
    return Value::object({{"kernel", kernel},
                          {"variant", variant},
                          {"operations", outcomes},
                          {"tests", project_tests ? describe_outcome(*project_tests) : Value()}});
}

TestReport test_kernel(Services& services, const TestRequest& request) {
    const PythonEnvironment& python = services.require_python();
    const Destination destination = find_destination(services);
    if (destination.python == nullptr) {
        throw Error(Errc::usage,
                    "cannot test for this target here: " + destination.no_python_reason);
    }
    // Like `khub build`, accept a kernel's folder without a leading `./`.
    const bool is_source = is_file(fs::path(request.subject) / "build.toml");
    const Spec spec = is_source ? Spec{request.subject, true} : Spec::parse(request.subject);
    const LocalBuilds local = is_source ? find_local_builds(spec.name) : LocalBuilds();
    if (is_source && local.builds.empty()) {
        throw Error(Errc::usage, fmt::format("`{}` has not been built", spec.name))
            .with_hint("run `khub build " + shell_quote(spec.name) + "`");
    }
    const Link link = find_test_subject(services, spec, destination);
    if (is_source &&
        contains(outdated_variants(local, KernelSource::load(spec.name)), link.build.variant)) {
        services.reporter().warning(
            fmt::format("{}: {}", link.build.variant, outdated_build_warning));
    }
    if (!destination.machine.no_device_reason.empty()) {
        services.reporter().note("No GPU was found; `--backend cpu` tests the CPU build");
    }
    TestReport report{link.build.repo.to_string(), link.build.variant};
    report.operations =
        run_operations(services, python, fmt::format("`{}` ({})", report.kernel, report.variant),
                       describe_job(services, request, link, destination));
    std::ranges::sort(report.operations, {}, &TestOutcome::name);
    if (spec.is_folder && !request.no_project_tests && is_folder(fs::path(spec.name) / "tests")) {
        report.project_tests =
            run_project_tests(python, spec.name, link, KernelSource::find(spec.name));
    }
    return report;
}

}  // namespace khub
