#include "runtime/kernel.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/file_lock.hpp"
#include "base/process.hpp"
#include "binary/native_library.hpp"

namespace khub {
namespace {

std::array<std::uint64_t, 3> extent_of(const std::uint64_t (&given)[3]) {
    constexpr std::uint64_t least = 1;
    return {std::max(given[0], least), std::max(given[1], least), std::max(given[2], least)};
}

Task task_of(const khub_task& given) {
    return {.stream_k = given.stream_k != 0,
            .workgroup_size = extent_of(given.workgroup_size),
            .workgroup_count = extent_of(given.workgroup_count),
            .global_split_u = given.global_split_u,
            .auto_global_split_u = given.auto_global_split_u,
            .output_elements = given.output_elements,
            .workspace_bytes_per_element = given.workspace_bytes_per_element,
            .grouped = given.grouped != 0,
            .workspace_needed = given.workspace_needed,
            .grouped_workspace_needed = given.grouped_workspace_needed,
            .workspace_supplied = given.workspace_supplied};
}

}  // namespace

TaskGuard::TaskGuard(Predicate predicate, Target target)
    : predicate_(std::move(predicate)),
      target_(std::move(target)),
      allows_no_task_(predicate_.test(target_) == Verdict::yes) {
    for (const bool is_launchable : {false, true}) {
        for (const bool has_workspace : {false, true}) {
            Task task{.workspace_needed = has_workspace ? 0U : 1U};
            task.workgroup_count[0] = is_launchable ? 1 : std::numeric_limits<std::uint64_t>::max();
            // With a task, only a hardware clause can be `unproven`, and opening the kernel already
            // accepted that.
            allows_[is_launchable][has_workspace] = predicate_.test(target_, &task) != Verdict::no;
        }
    }
}

[[gnu::flatten]] void TaskGuard::check(const khub_task* given) const {
    if (given == nullptr) {
        if (!allows_no_task_) {
            refuse(nullptr);
        }
        return;
    }
    const Task task = task_of(*given);
    if (!allows_[launch_fits(task)][workspace_fits(task)]) {
        refuse(given);
    }
}

[[gnu::noinline]] void TaskGuard::refuse(const khub_task* given) const {
    const Task task = given != nullptr ? task_of(*given) : Task();
    const Judgement judgement = predicate_.evaluate(target_, given != nullptr ? &task : nullptr);
    throw StatusError(KHUB_ERROR_TASK, "the build " + join(judgement.texts(), "; "));
}

namespace {

bool try_load(const fs::path& library) {
    return dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr;
}

/// Wheels put a vendor's libraries in `VENDOR/PACKAGE/lib`, and conda puts them in its own `lib`. A
/// library that is not found is ignored here; loading the kernel's library then reports it.
void preload(const std::string& soname, const PythonEnvironment* python) {
    if (contains(soname, "/") || try_load(soname) || python == nullptr ||
        try_load(python->prefix() / "lib" / soname)) {
        return;
    }
    const auto folders_in = [](const fs::path& folder) {
        return is_folder(folder) ? list_folder(folder) : Strings();
    };
    for (const fs::path& site : python->site_folders()) {
        for (const std::string& vendor : folders_in(site)) {
            for (const std::string& package : folders_in(site / vendor)) {
                const fs::path file = site / vendor / package / "lib" / soname;
                if (is_file(file) && try_load(file)) {
                    return;
                }
            }
        }
    }
}

/// Returns the plan for the first device that the build runs on, and sets `kernel` up for that
/// device.
InstallPlan plan_loading(const RuntimeContext& context, const LocatedBuild& located,
                         const Predicate& predicate, khub_kernel& kernel) {
    const Build& build = located.build;
    const Backend& backend = context.backends.require(located.machine.kind.name);
    Judgement obstacles;
    for (const Target& device : located.machine.devices) {
        InstallPlan plan = backend.install(build.variant, build.needs, located.folder, device);
        plan.judgement.merge(predicate.evaluate_hardware(device));
        if (plan.judgement.verdict() != Verdict::no) {
            kernel.device_type = device.device_type();
            if (predicate.has_task_clauses()) {
                kernel.guard.emplace(predicate, device);
            }
            return plan;
        }
        obstacles.merge(plan.judgement);
    }
    throw Error(Errc::no_matching_build,
                fmt::format("{} does not run on {}", build.variant, located.machine.to_string()))
        .with_notes(obstacles.texts(Verdict::no));
}

/// Unrelated kernels may use the same operation name, so a preset's signature applies only to the
/// kernels that the preset lists.
bool catalog_speaks_for(const Catalog& catalog, const std::string& name,
                        const std::optional<RepoId>& repo) {
    const auto offers = catalog.offers().find(name);
    return !catalog.source_of(Catalog::Section::operations, name).starts_with("preset ") ||
           (repo && offers != catalog.offers().end() &&
            std::ranges::any_of(offers->second,
                                [&](const RepoId& one) { return one.same_as(*repo); }));
}

std::vector<Schema> find_signatures(const std::string& name,
                                    const std::map<std::string, std::string>& declared,
                                    const Catalog& catalog, const std::optional<RepoId>& repo) {
    if (const auto schema = declared.find(name); schema != declared.end()) {
        return {Schema::parse(schema->second)};
    }
    const Operation* known = catalog.find_operation(name);
    return known != nullptr && catalog_speaks_for(catalog, name, repo) ? signatures_of(*known)
                                                                       : std::vector<Schema>();
}

SharedLibrary open_library(const fs::path& path, const NativeLibrary& file) {
    const std::string embedded = fmt::format("{}_library_bin", tvm_ffi_prefix);
    if (std::ranges::count(file.exports, embedded) != 0) {
        throw StatusError(KHUB_ERROR_LOAD,
                          fmt::format("`{}` embeds modules, which only TVM's own loader can read",
                                      path.string()));
    }
    try {
        return SharedLibrary(path.string());
    } catch (const Error& error) {
        throw StatusError(KHUB_ERROR_LOAD, error);
    }
}

}  // namespace

std::unique_ptr<khub_kernel> load_kernel(const RuntimeContext& context, const LocatedBuild& build,
                                         const TvmFfi& ffi) {
    auto kernel = std::make_unique<khub_kernel>();
    kernel->ffi = &ffi;
    kernel->variant = build.build.variant;
    kernel->path = build.folder;
    kernel->held = hold(build.folder);
    const Value& requirement = build.build.needs.predicate;
    const Predicate predicate = requirement.is_null() ? Predicate() : Predicate::parse(requirement);
    const InstallPlan plan = plan_loading(context, build, predicate, *kernel);
    const fs::path path = build.folder / plan.library.value_or("");
    const auto file = plan.library ? NativeLibrary::open(path) : std::nullopt;
    if (!file) {
        throw StatusError(KHUB_ERROR_LOAD, fmt::format("`{}` has no library", kernel->path));
    }
    const fs::path metadata_path = build.folder / metadata_file;
    const auto text = read_file_if_exists(metadata_path, max_metadata_bytes);
    const auto declared =
        operations_in(text ? Metadata::parse(*text, metadata_path.native()) : Metadata());

    for (const std::string& soname : plan.needs_first) {
        preload(soname, build.python);
    }
    const SharedLibrary library = open_library(path, *file);
    const FoundOperations exported = find_operations({.exports = file->exports});
    std::map<std::string, std::string> symbols;
    // A CUDA library may export `relu` as `relu_cuda`. Drop the suffix, unless `relu` is exported
    // too or `relu_cuda` has a declared signature.
    const std::string suffix = "_" + build.machine.kind.name;
    for (const auto& [symbol, schemas] : exported) {
        const std::string stem = symbol.substr(0, symbol.size() - suffix.size());
        const bool is_suffixed =
            symbol.ends_with(suffix) && !stem.empty() && !exported.contains(stem) &&
            find_signatures(symbol, declared, context.catalog, build.repo).empty();
        symbols.emplace(is_suffixed ? stem : symbol, std::string(tvm_ffi_prefix) + symbol);
    }
    for (const auto& [name, symbol] : symbols) {
        auto& operation = *kernel->operations.emplace_back(std::make_unique<khub_operation>());
        operation.kernel = kernel.get();
        operation.name = name;
        operation.function = library.require<FfiFunction>(symbol.c_str());
        for (Schema& schema : find_signatures(name, declared, context.catalog, build.repo)) {
            operation.signatures.emplace_back(std::move(schema));
        }
    }
    return kernel;
}

}  // namespace khub
