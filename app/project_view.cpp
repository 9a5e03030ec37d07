#include "project_view.hpp"

#include "installed_view.hpp"

namespace khub {
namespace {

Value report_synced(Console& console, const SyncResult& synced) {
    Value result =
        Value::object({{"kernels", installed_json(synced.kernels)}, {"unlinked", synced.unlinked}});
    print_installed(console, synced.kernels);
    for (const std::string& module : synced.unlinked) {
        console.line("Unlinked " + module);
    }
    for (const RepoId& repo : synced.skipped) {
        console.note(fmt::format("`{}` is for other machines", repo.to_string()));
    }
    return result;
}

}  // namespace

LockMode LockModeFlags::mode() const {
    if (locked && frozen) {
        throw Error(Errc::usage, "`--locked` and `--frozen` cannot be given together");
    }
    return locked ? LockMode::locked : frozen ? LockMode::frozen : LockMode::refresh;
}

Command& add_lock_mode_flags(Command& command, LockModeFlags& flags) {
    return command.flag("--locked", flags.locked, "Exit 6 if the lock is missing or out of date")
        .flag("--frozen", flags.frozen,
              "Take the lock as it is, without comparing it to the project");
}

Command& add_signer_change_flag(Command& command, bool& accept) {
    return command.flag("--accept-signer-change", accept,
                        "Move a signed pin to builds that are unsigned or signed by another");
}

Value pin_json(const Release& release) {
    return Value::object(
        {{"version", release.version}, {"revision", release.revision}, {"commit", release.commit}});
}

Value report_pin_changes(Console& console, const std::vector<PinChange>& changes) {
    Value listed = Value::array();
    for (const PinChange& change : changes) {
        console.line(change.to_string());
        listed.push_back(
            Value::object({{"kernel", change.repo().to_string()},
                           {"old", change.before ? pin_json(*change.before) : Value()},
                           {"new", change.after ? pin_json(*change.after) : Value()}}));
    }
    return listed;
}

void report_edit(Console& console, const EditResult& result) {
    Value changes = report_pin_changes(console, result.changes);
    console.result(report_synced(console, result.synced).set("changes", std::move(changes)));
}

Value report_bundled(Console& console, const std::vector<Receipt>& builds) {
    Value listed = Value::array();
    std::vector<Strings> rows;
    for (const Receipt& receipt : builds) {
        listed.push_back(Value::object({{"kernel", receipt.repo.to_string()},
                                        {"version", receipt.version},
                                        {"commit", receipt.commit},
                                        {"variant", receipt.build.variant},
                                        {"size", receipt.build.size}}));
        rows.push_back({Release{receipt.repo, receipt.version, receipt.revision}.to_string(),
                        receipt.build.variant, format_size(receipt.build.size)});
    }
    console.table({"Kernel", "Variant", "Size"}, rows);
    return listed;
}

Error with_air_gap_hint(const Error& error, std::string_view way_on) {
    return error.is_unreachable()
               ? error.with_hint(fmt::format("{}; in an air gap, {}", error.hint(), way_on))
               : error;
}

Project require_project(Services& services, std::string_view way_without) {
    if (auto project = Project::find(services)) {
        return std::move(*project);
    }
    try {
        return Project::require(services);
    } catch (const Error& error) {
        throw error.with_hint(fmt::format("without one, {}", way_without));
    }
}

int sync_and_report(Services& services, Console& console, const SyncOptions& options) {
    SyncResult synced;
    try {
        synced = sync_project(services, Project::require(services), options);
    } catch (const Error& error) {
        throw with_air_gap_hint(error, "bring the builds with `khub bundle import FILE`");
    }
    if (synced.kernels.empty() && synced.unlinked.empty() && synced.skipped.empty()) {
        console.note("The project has no dependencies");
    }
    console.result(report_synced(console, synced));
    return 0;
}

}  // namespace khub
