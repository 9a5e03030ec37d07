#include "install/python_depends.hpp"

#include "base/process.hpp"
#include "check/declared_packages.hpp"

namespace khub {

Strings missing_python_packages(Services& services, const PythonEnvironment& python,
                                const Strings& names) {
    Strings missing;
    for (const std::string& name : names) {
        const DeclaredPackage package = find_declared_package(name, services.catalog(), python);
        if (!package.place && package.is_known) {
            add_unique(missing, package.distribution);
        } else if (!package.place) {
            services.reporter().warning(
                fmt::format("a kernel needs `{}`, a Python dependency that the catalog does "
                            "not know; install its package yourself",
                            name));
        }
    }
    return missing;
}

void add_depends_of_alias(Strings& names, Services& services, const RepoId& repo) {
    if (const StandIn* stand_in = services.catalog().stand_in_for(repo)) {
        for (const std::string& name : stand_in->python_depends) {
            add_unique(names, name);
        }
    }
}

bool provide_python_packages(Services& services, const PythonEnvironment& python,
                             const Strings& names, bool may_install) {
    const Strings missing = missing_python_packages(services, python, names);
    if (missing.empty()) {
        return false;
    }
    const Strings command = python.install_command(missing);
    if (!may_install) {
        services.reporter().warning(fmt::format(
            "Python packages are missing: {}\n  add them with `{}`, or give `--with-deps`",
            join(missing, ", "), shell_join(command)));
        return false;
    }
    if (services.settings().offline()) {
        throw Error(Errc::offline, fmt::format("cannot add {} while offline", join(missing, ", ")))
            .with_hint(
                fmt::format("run `{}` where a package index is in reach", shell_join(command)));
    }
    services.reporter().note(fmt::format("Running `{}`", shell_join(command)));
    const ProcessResult result =
        run_process({.arguments = command, .output = ProcessOptions::Output::to_stderr});
    if (!result.succeeded()) {
        throw Error(Errc::failure, fmt::format("`{}` {}", shell_join(command), result.ending()));
    }
    return true;
}

void check_kernels_package(Reporter& reporter, const PythonEnvironment& python,
                           std::string_view kernel, const fs::path& folder) {
    const auto installed = python.find_distribution("kernels");
    const auto text =
        installed ? read_file_if_exists(folder / metadata_file, max_metadata_bytes) : std::nullopt;
    if (!text) {
        return;
    }
    const Metadata metadata = Metadata::parse(*text, metadata_file);
    const Value* stated = metadata.document.find("kernels-minver");
    const auto needed = stated != nullptr && stated->is_string()
                            ? Version::try_parse(stated->as_string())
                            : std::nullopt;
    const auto present = Version::parse_prefix(installed->version);
    if (needed && present && *present < *needed) {
        reporter.warning(fmt::format(
            "`{}` needs `kernels` {} or newer, and this environment has {}, whose `get_kernel` "
            "refuses it\n  upgrade with `{}`",
            kernel, needed->to_string(), installed->version,
            shell_join(python.install_command({"kernels>=" + needed->to_string()}))));
    }
}

}  // namespace khub
