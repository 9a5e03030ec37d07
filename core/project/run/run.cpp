#include "project/run/run.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "environment/alias.hpp"
#include "environment/link_record.hpp"
#include "install/services.hpp"
#include "project/dependencies.hpp"
#include "project/run/foreground.hpp"
#include "project/run/search_paths.hpp"

namespace khub {
namespace {

constexpr const char* plan_variable = "KHUB_RUN_PLAN";
/// Linux takes 128 KiB for one variable, with its name.
constexpr std::size_t max_variable_bytes = 127 << 10;

/// With copies only where they exist; the sync has then checked those, and not the store.
Link loadable(Services& services, const InstalledKernel& kernel) {
    const auto on_disk = kernel.linked && kernel.link.mode == LinkMode::copy
                             ? read_link(services.require_python(), kernel.link.module)
                             : std::nullopt;
    if (on_disk && on_disk->mode == LinkMode::copy &&
        on_disk->build.commit == kernel.link.build.commit) {
        return *on_disk;
    }
    Link link = kernel.link;
    link.mode = LinkMode::cache;
    return link;
}

/// What `khub/_loader/plan.py` reads.
std::string plan_text(Services& services, const SyncResult& synced, bool strict,
                      const std::optional<std::string>& requests_file) {
    Value kernels = Value::array();
    for (const InstalledKernel& kernel : synced.kernels) {
        Link link = loadable(services, kernel);
        if (!kernel.linked) {  // A link has them already, and the catalog is slow to load.
            add_catalog_names(link, services.catalog());
        }
        kernels.push_back(
            describe_for_loader(services.python(), link).set("location", link.location.string()));
    }
    return to_json(Value::object({{"format", link_format},
                                  {"strict", strict},
                                  {"record", requests_file},
                                  {"kernels", std::move(kernels)}}));
}

/// A plan travels in the variable itself where it fits, so that a run writes no file. The file is
/// named by its content, since the children of an earlier run may still read theirs.
std::string plan_variable_value(std::string plan, const fs::path& folder) {
    if (plan.size() <= max_variable_bytes) {
        return plan;
    }
    const fs::path file = fs::absolute(folder) / (sha256_hex(plan) + ".json");
    try {
        replace_file(file, plan);
    } catch (const Error& error) {
        throw error.with_context("`khub run` needs a file to hand over so many kernels")
            .with_hint("set `XDG_CACHE_HOME` to a folder that can be written");
    }
    return to_json(Value::object({{"format", link_format}, {"file", file.string()}}));
}

void put_first(const char* variable, const fs::path& folder) {
    setenv(variable, search_path_with(variable, folder).c_str(), 1);
}

/// Changes this process's own variables, so that the command is looked up in the new `PATH` too.
void prepare_variables(const PythonEnvironment* python, std::string plan,
                       const fs::path& plan_folder) {
    setenv(plan_variable, plan_variable_value(std::move(plan), plan_folder).c_str(), 1);
    put_first("PYTHONPATH", python_files_folder());
    if (python == nullptr || !python->is_isolated()) {
        return;
    }
    put_first("PATH", python->interpreter().parent_path());
    if (python->kind() != EnvironmentKind::conda) {
        setenv("VIRTUAL_ENV", python->prefix().c_str(), 1);
    }
}

/// Why the project cannot take this kernel as well, or empty.
std::string conflict_with(const SyncResult& synced, const RepoId& repo) {
    for (const InstalledKernel& kernel : synced.kernels) {
        if (kernel.link.direct && kernel.link.build.repo.same_as(repo)) {
            return fmt::format("the project has its revision `{}`", kernel.link.build.revision);
        }
    }
    for (const RepoId& skipped : synced.skipped) {
        if (skipped.same_as(repo)) {
            return "the project has it for other machines";
        }
    }
    return {};
}

void add_requested(Services& services, const SyncResult& synced, const fs::path& requests_file,
                   const InstallOptions& install) {
    Strings requests;
    for (const std::string& line : split_lines(read_file_if_exists(requests_file).value_or(""))) {
        add_unique(requests, line);
    }
    Strings added;
    for (const std::string& request : requests) {
        try {
            const Spec spec = Spec::parse(request);
            const std::string conflict = contains(added, to_lower(spec.name))
                                             ? "another version of it was asked for first"
                                             : conflict_with(synced, RepoId::parse(spec.name));
            if (!conflict.empty()) {
                throw Error(Errc::usage, conflict);
            }
            // Each addition changes the project file, which `Services` reads only once.
            Services fresh(services.flags(), services.reporter());
            add_dependencies(fresh, {spec}, {.install = install});
            added.push_back(to_lower(spec.name));
            services.reporter().note(fmt::format("recorded `{}`", request));
        } catch (const Error& error) {
            services.reporter().warning(
                fmt::format("did not record `{}`: {}", request, error.message()));
        }
    }
    if (requests.empty()) {
        services.reporter().note("the command asked for no unlocked kernel");
    }
}

}  // namespace

int run_in_project(Services& services, const RunOptions& options) {
    const auto project = options.record ? Project::find(services) : Project::require(services);
    const SyncResult synced =
        project ? sync_project(services, *project, options.sync) : SyncResult();
    const PythonEnvironment* python = services.python();
    if (!options.record) {
        prepare_variables(python, plan_text(services, synced, options.strict, std::nullopt),
                          Settings::memo_folder() / "plans");
        become_command(options.command);
    }
    const TempDir scratch;
    const fs::path requests_file = scratch.write("requests", "");
    prepare_variables(python, plan_text(services, synced, options.strict, requests_file.string()),
                      scratch.path());
    const int status = wait_for_command(options.command);
    add_requested(services, synced, requests_file, options.sync.install);
    return status;
}

}  // namespace khub
