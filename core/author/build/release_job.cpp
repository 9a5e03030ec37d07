#include "author/build/release_job.hpp"

#include <algorithm>
#include <chrono>

#include "author/build/portability.hpp"
#include "author/build/step_record.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

constexpr std::uint64_t gibibyte = std::uint64_t{1} << 30;
constexpr std::size_t most_output_lines = 60;

/// Generous guesses: a file with Torch's headers takes about 1 GiB, and CUTLASS's templates
/// several.
std::uint64_t memory_for(const CompileUnit& unit, const Compilation& plan) {
    if (unit.language.flags != Language::Flags::device) {
        return 3 * gibibyte / 2;
    }
    return (plan.libraries.empty() ? 3 : 6) * gibibyte;
}

Value record_of(const ReleaseVariant& variant, const std::string& builder) {
    Value tools = Value::object();
    for (const auto& [role, tool] : variant.tools) {
        tools.set(role, Value::object({{"name", tool->name},
                                       {"version", tool->version.to_string()},
                                       {"sha256", digest_of_files(*tool)}}));
    }
    return Value::object({{"format", toolchain_record_format},
                          {"khub", builder},
                          {"devices", variant.archs},
                          {"tools", tools}});
}

}  // namespace

std::function<void()> StepCounter::counted(const std::string& variant, const std::string& what,
                                           std::function<void()> step) {
    ++total_;
    return [=, this, step = std::move(step)] {
        reporter_.note(fmt::format("[{}/{}] {}: {}", ++started_, total_, variant, what));
        try {
            step();
        } catch (const Error& error) {
            // Warn now: the details are printed only after the other variants, which may take
            // hours.
            reporter_.warning(fmt::format("{} failed: {}", variant, error.message()));
            throw;
        }
    };
}

ReleaseJob::ReleaseJob(Services& services, const KernelSource& source, const BuildRequest& request,
                       const ReleaseVariant& variant, HeaderLibraries& libraries, Options options)
    : services_(services),
      source_(source),
      variant_(variant),
      options_(std::move(options)),
      folder_(fs::canonical(source.folder)),
      work_(fmt::format("{}/release/{}", work_folder_name, variant.name.to_string())),
      record_(record_of(variant, options_.builder)) {
    for (const auto& [role, tool] : variant.tools) {
        links_[role] = folder_of(*tool);
    }
    const std::string& backend = variant.name.backend;
    std::vector<Target> devices;
    for (const std::string& arch : variant.archs) {
        devices.emplace_back(services.backends().require(backend).kind()).set("arch", arch);
    }
    const PinnedCompilers pinned = pinned_compilers();
    plan_ = plan_compilation({source, request, nullptr, services.backends(), services.reporter()},
                             backend, devices, &pinned);

    Value digests = Value::object();
    for (std::size_t index = 0; index < plan_.libraries.size(); ++index) {
        const std::string& name = plan_.libraries[index];
        const std::string link = fmt::format("library{}", index);
        links_[link] = libraries.folder(name);
        for (const fs::path include : libraries.include_folders({name})) {
            plan_.library_includes.push_back(
                (link_to(link) / include.lexically_relative(links_[link])).lexically_normal());
        }
        digests.set(name, libraries.digest(name));
    }
    record_.set("libraries", digests);
    plan_.toolchain.identity += to_json(record_.at("tools")) + to_json(digests);
    use_relative_paths();
    add_portable_link_flags();
}

std::string ReleaseJob::link_to(const std::string& role) const {
    return work_ + "/tools/" + role;
}

std::string ReleaseJob::stand_in(const std::string& soname) const {
    return work_ + "/stand-ins/" + soname;
}

PinnedCompilers ReleaseJob::pinned_compilers() const {
    const VariantName& name = variant_.name;
    const fs::path cxx = links_.at("gcc") / "bin" / (name.machine + "-conda-linux-gnu-g++");
    PinnedCompilers pinned{
        name,
        FrameworkSetup::of_headers(source_.manifest.framework, name.backend, links_.at("framework"),
                                   variant_.tools.at("framework")->version),
        Value::object({{"cxx", cxx.string()}})};
    if (links_.contains("python")) {
        pinned.framework.use_python_headers(links_.at("python"));
    }
    for (const char* role : {"toolkit", "runtime"}) {
        if (links_.contains(role)) {
            pinned.programs.set(role, links_.at(role).string());
        }
    }
    return pinned;
}

void ReleaseJob::use_relative_paths() {
    std::vector<Strings*> lists = {&plan_.framework.includes, &plan_.toolchain.includes,
                                   &plan_.toolchain.linker, &plan_.toolchain.link_flags};
    for (CompileUnit& unit : plan_.units) {
        lists.push_back(&unit.language.command);
    }
    for (Strings* words : lists) {
        for (std::string& word : *words) {
            for (const auto& [role, tool] : variant_.tools) {
                word = replace_all(word, links_.at(role).string(), link_to(role));
            }
        }
    }
}

void ReleaseJob::add_portable_link_flags() {
    // The old libstdc++ comes first, so that only what it lacks is copied in from the new static
    // libstdc++, with hidden symbols. libgcc works the same way. A fully static libstdc++ crashes
    // beside the process's own copy.
    Strings& flags = plan_.framework.link_flags;
    flags = {"-nostdlib++",
             link_to("libstdcxx") + "/libstdc++.so.6",
             "-l:libstdc++.a",
             "-lgcc",
             "-Wl,--exclude-libs,ALL",
             "-Wl,-z,noexecstack",
             "-Wl,--strip-all",
             "-Wl,--no-as-needed"};
    // The framework's libraries are empty stand-ins, so that no libstdc++ symbol resolves to them.
    needed_ = plan_.framework.name == "torch"
                  ? Strings{"libtorch.so", "libtorch_cpu.so", "libc10.so"}
                  : Strings{"libtvm_ffi.so"};
    append(needed_, plan_.toolchain.needed);
    for (const std::string& soname : needed_) {
        flags.push_back(stand_in(soname));
    }
    // In glibc 2.28 these are still separate libraries, and `-nostdlib++` leaves out libm too.
    append(flags, {"-Wl,--as-needed", "-lm", "-lpthread", "-ldl", "-lrt"});
}

void ReleaseJob::make_tool_links() const {
    for (const char* name : {"tools", "stand-ins", "library", "tmp"}) {
        remove_tree(folder_ / work_ / name);
        make_folders(folder_ / work_ / name);
    }
    for (const auto& [name, target] : links_) {
        fs::create_directory_symlink(target, folder_ / link_to(name));
    }
}

JobGroup ReleaseJob::prepare(StepCounter& counter) {
    make_work_folder(source_, "release/" + plan_.variant);
    lock_ = FileLock::acquire(folder_ / work_ / "lock", std::chrono::hours(24));
    make_tool_links();
    make_folders(folder_ / work_ / "objects");
    const BuildSteps recipe(source_, plan_, work_);
    package_.emplace(source_, plan_.variant, plan_.backend, recipe.code_identity(), record_);
    steps_ = recipe.prepare(package_->id());

    JobGroup group;
    for (std::size_t index = 0; index < plan_.units.size(); ++index) {
        const BuildStep& step = steps_[index];
        if (options_.afresh || !StepRecord(folder_, step, plan_.toolchain.identity).is_current()) {
            group.jobs.push_back({memory_for(plan_.units[index], plan_),
                                  counter.counted(plan_.variant, step.description,
                                                  [this, &step] { compile(step); })});
        }
    }
    group.last = {gibibyte, counter.counted(plan_.variant, "Linking", [this] { finish(); })};
    return group;
}

void ReleaseJob::run_command(const Strings& arguments, const std::string& action) const {
    // Clear the environment, since compilers read many variables, such as CPATH, LD_RUN_PATH and
    // NVCC_APPEND_FLAGS.
    Strings command = {"/usr/bin/env",        "-i",
                       "PATH=/usr/bin:/bin",  "LC_ALL=C",
                       "SOURCE_DATE_EPOCH=0", "TMPDIR=" + work_ + "/tmp"};
    append(command, arguments);
    services_.reporter().detail(shell_join(arguments));
    const ProcessResult result = run_process({.arguments = command, .folder = folder_});
    Strings lines = split_lines(result.out + result.err);
    if (result.succeeded()) {
        for (const std::string& line : lines) {
            services_.reporter().detail(line);
        }
        return;
    }
    if (lines.size() > most_output_lines) {
        const std::string log =
            fmt::format("{}/{}.log", work_, fs::path(arguments.back()).filename().string());
        write_file(folder_ / log, result.out + result.err);
        // Skip to the first error, since warnings may come before it.
        const auto error = std::ranges::find_if(
            lines, [](const std::string& line) { return contains(line, "error"); });
        lines.erase(lines.begin(), error == lines.end() ? lines.begin() : error);
        lines.resize(std::min(lines.size(), most_output_lines));
        lines.push_back(fmt::format("all of the output is in `{}`", (folder_ / log).string()));
    }
    throw Error(Errc::failure, fmt::format("cannot {}: the compiler {}", action, result.ending()))
        .with_notes(lines);
}

void ReleaseJob::compile(const BuildStep& step) {
    StepRecord record(folder_, step, plan_.toolchain.identity);
    record.begin();
    run_command(step.arguments, fmt::format("compile `{}`", step.inputs.front()));
    record.end({link_to(""), tools_folder().string()});
    ++compiled_;
}

void ReleaseJob::finish() {
    for (const std::string& soname : needed_) {
        run_command({plan_.toolchain.linker.front(), "-shared", "-nostdlib", "-x", "c", "/dev/null",
                     "-Wl,-soname," + soname, "-o", stand_in(soname)},
                    fmt::format("make a stand-in for `{}`", soname));
    }
    run_command(steps_.back().arguments, "link the library");
    const fs::path library = folder_ / steps_.back().output;
    require_portable(library, variant_, {folder_, tools_folder()});
    package_->add_library(library, plan_.archs);
    outcome_ = package_->write_in(
        options_.parent, source_.manifest.build_layout == "zip" ? services_.python() : nullptr);
    outcome_->compiled = compiled_;
    lock_.reset();
}

}  // namespace khub
