#include "project/run_plan.hpp"

#include "base/json.hpp"
#include "environment/alias.hpp"
#include "environment/site_package.hpp"
#include "environment/startup_file.hpp"
#include "store/layout.hpp"

namespace khub {
namespace {

BuildKey key_in_plan(const Value& kernel) {
    const std::vector<Value>& builds = kernel.at("builds").items();
    if (builds.empty()) {
        throw kernel.error("a kernel has at least one build");
    }
    return {RepoId::parse(builds.front().at("repo").as_string()),
            builds.front().at("commit").as_string(), builds.front().at("variant").as_string()};
}

/// Returns null if the plan is missing or damaged. The next `sync` repairs it.
Value parse_bound_plan(const PythonEnvironment& python, const fs::path& project) {
    try {
        // Python reads `\udcXX` as a path's non-UTF-8 byte, but `parse_json` refuses it, so escape
        // it.
        const std::string text =
            replace_all(read_bound_plan(python, project).value_or(""), "\\udc", "\\\\udc");
        Value plan = parse_json(text, "plan.json");
        std::ranges::for_each(plan.at("kernels").items(), key_in_plan);
        return plan;
    } catch (const Error& error) {
        if (error.is_system_fault()) {
            throw;
        }
        return {};
    }
}

void save_plan(const PythonEnvironment& python, const fs::path& project, const std::string& text) {
    write_if_allowed([&] {
        const auto lock = lock_site(python.install_folder());
        bind_plan(python, project, text.empty() ? std::nullopt : std::optional(text));
    });
}

}  // namespace

RunPlan RunPlan::of(Services& services, const std::vector<InstalledKernel>& kernels,
                    Strings for_others) {
    RunPlan plan{.for_others = std::move(for_others)};
    for (const InstalledKernel& kernel : kernels) {
        const auto on_disk = kernel.linked && kernel.link.mode == LinkMode::copy
                                 ? read_link(services.require_python(), kernel.link.module)
                                 : std::nullopt;
        const bool has_copies = on_disk && on_disk->mode == LinkMode::copy &&
                                on_disk->build.commit == kernel.link.build.commit;
        Link& link = plan.kernels.emplace_back(has_copies ? *on_disk : kernel.link);
        link.mode = has_copies ? LinkMode::copy : LinkMode::cache;
        if (!kernel.linked) {  // Links already have the names, and the catalog is slow to load.
            add_catalog_names(link, services.catalog());
        }
        std::ranges::sort(link.names);
    }
    return plan;
}

std::string RunPlan::to_text(const PythonEnvironment* python, const fs::path& base) const {
    Value entries = Value::array();
    for (const Link& link : kernels) {
        const fs::path location =
            base.empty() ? link.location : link.location.lexically_relative(base);
        entries.push_back(describe_for_loader(python, link).set("location", location.string()));
    }
    return to_json(Value::object({{"format", link_format},
                                  {"strict", strict},
                                  {"record", requests_file},
                                  {"for_others", requests_file ? Strings() : for_others},
                                  {"kernels", std::move(entries)}}),
                   StrayBytes::escape);
}

void bind_lock(const PythonEnvironment& python, const fs::path& project, const RunPlan& plan) {
    const bool is_empty = plan.kernels.empty() && plan.for_others.empty();
    save_plan(python, project, is_empty ? "" : plan.to_text(&python, python.link_folder()));
}

void unbind_kernels(const PythonEnvironment& python, const fs::path& project,
                    const std::function<bool(const RepoId&)>& is_unwanted) {
    Value plan = parse_bound_plan(python, project);
    if (plan.is_null()) {
        return;
    }
    std::vector<Value> kernels = plan.at("kernels").items();
    std::erase_if(kernels, [&](const Value& one) { return is_unwanted(key_in_plan(one).repo); });
    Strings for_others = plan.strings_or_empty("for_others");
    std::erase_if(for_others,
                  [&](const std::string& id) { return is_unwanted(RepoId::parse(id)); });
    const bool is_empty = kernels.empty() && for_others.empty();
    plan.set("kernels", Value::array(std::move(kernels))).set("for_others", for_others);
    save_plan(python, project, is_empty ? "" : replace_all(to_json(plan), "\\\\udc", "\\udc"));
}

std::optional<std::set<BuildKey>> bound_builds(const PythonEnvironment& python,
                                               const fs::path& project) {
    const Value plan = parse_bound_plan(python, project);
    if (plan.is_null()) {
        return std::nullopt;
    }
    std::set<BuildKey> builds;
    std::ranges::transform(plan.at("kernels").items(), std::inserter(builds, builds.end()),
                           key_in_plan);
    return builds;
}

}  // namespace khub
