#include "author/inspection.hpp"

#include <algorithm>
#include <cerrno>
#include <set>

#include "backend/backend.hpp"
#include "backend/backends.hpp"
#include "install/spec_planner.hpp"
#include "install/this_machine.hpp"
#include "scan/scratch_folder.hpp"
#include "scan/wheel_file.hpp"
#include "source/hub_source.hpp"
#include "source/verification.hpp"
#include "store/local_builds.hpp"

namespace khub {
namespace {

void add_answer(InspectedLibrary& inspected, const Value& answer) {
    for (std::string& arch : answer.strings_or_empty("archs")) {
        add_unique(inspected.archs, std::move(arch));
    }
    for (const Value& entry : answer.items_or_empty("code")) {
        inspected.code.push_back({entry.at("arch").as_string(), entry.at("kind").as_string(),
                                  entry.optional_string("version")});
    }
    raise_floors(inspected.floors, floors_in(answer));
    if (const auto driver = answer.optional_string("driver")) {
        inspected.driver = driver;
    }
    if (const auto unreadable = answer.optional_string("unreadable")) {
        inspected.unreadable = unreadable;
    }
}

Value library_value(const InspectedLibrary& inspected) {
    Value code = Value::array();
    for (const DeviceCode& entry : inspected.code) {
        code.push_back(Value::object(
            {{"arch", entry.arch}, {"kind", entry.kind}, {"version", entry.version}}));
    }
    return Value::object({{"file", inspected.name},
                          {"os", inspected.library.os},
                          {"machines", inspected.library.machines},
                          {"archs", inspected.archs},
                          {"code", code},
                          {"unreadable", inspected.unreadable},
                          {"driver", inspected.driver},
                          {"needs", inspected.library.needed},
                          {"floors", write_floors(inspected.floors)}});
}

}  // namespace

std::optional<InspectedLibrary> inspect_library(const fs::path& path, std::string name,
                                                const std::vector<const Backend*>& backends) {
    auto library = NativeLibrary::open(path);
    if (!library) {
        return std::nullopt;
    }
    InspectedLibrary inspected{std::move(name), std::move(*library)};
    inspected.floors = inspected.library.floors;
    for (const Backend* backend : backends) {
        if (const auto answer = backend->inspect(Value::object({{"file", path.string()}}))) {
            add_answer(inspected, *answer);
        }
    }
    return inspected;
}

Inspection Inspection::of(const fs::path& path, const std::vector<const Backend*>& backends) {
    Inspection inspection;
    const auto add = [&](const fs::path& file, const std::string& name) {
        auto inspected = inspect_library(file, name, backends);
        if (!inspected) {
            const bool is_pointer = MappedFile(file).bytes().starts_with("version https://git-lfs");
            throw Error(Errc::invalid_input,
                        fmt::format("`{}` is neither an ELF nor a 64-bit Mach-O file", name))
                .with_hint(is_pointer ? "it is a Git LFS pointer; run `git lfs pull`" : "");
        }
        inspection.libraries.push_back(std::move(*inspected));
    };
    if (!is_folder(path)) {
        add(path, path.string());
        return inspection;
    }
    for (const std::string& name : list_files(path)) {
        if (has_library_name(name)) {
            add(path / name, name);
        }
    }
    return inspection;
}

Strings Inspection::archs() const {
    Strings all;
    for (const InspectedLibrary& inspected : libraries) {
        for (const std::string& arch : inspected.archs) {
            add_unique(all, arch);
        }
    }
    Strings archs;
    std::ranges::copy_if(all, std::back_inserter(archs),
                         [&](const std::string& arch) { return !contains(all, arch + "+PTX"); });
    return archs;
}

Strings Inspection::needs() const {
    std::set<std::string> own;
    for (const InspectedLibrary& inspected : libraries) {
        own.insert(fs::path(inspected.name).filename().string());
    }
    Strings needs;
    std::set<std::string_view> seen;
    for (const InspectedLibrary& inspected : libraries) {
        for (const std::string& name : inspected.library.needed) {
            if (!own.contains(fs::path(name).filename().string()) && seen.insert(name).second) {
                needs.push_back(name);
            }
        }
    }
    return needs;
}

Floors Inspection::floors() const {
    Floors floors;
    for (const InspectedLibrary& inspected : libraries) {
        raise_floors(floors, inspected.floors);
    }
    return floors;
}

FoundOperations Inspection::operations() const {
    FoundOperations operations;
    for (const InspectedLibrary& inspected : libraries) {
        for (const auto& [name, schemas] : find_operations(inspected.library)) {
            Strings& known = operations[name];
            known.insert(known.end(), schemas.begin(), schemas.end());
            std::sort(known.begin(), known.end());
            known.erase(std::unique(known.begin(), known.end()), known.end());
        }
    }
    return operations;
}

Value Inspection::to_value() const {
    Strings names;
    Value schemas = Value::object();
    for (const auto& [name, found] : operations()) {
        names.push_back(name);
        if (!found.empty()) {
            schemas.append(name, found);
        }
    }
    Value details = Value::array();
    for (const InspectedLibrary& inspected : libraries) {
        details.push_back(library_value(inspected));
    }
    const Value all_floors = write_floors(floors());
    return Value::object({{"archs", archs()},
                          {"needs", needs()},
                          {"glibc", all_floors.optional_string("glibc")},
                          {"glibcxx", all_floors.optional_string("glibcxx")},
                          {"floors", all_floors},
                          {"operations", names},
                          {"schemas", schemas},
                          {"libraries", details}});
}

namespace {

std::vector<const Backend*> working_backends(Services& services) {
    auto backends = services.backends().all();
    for (const Error& problem : services.backends().problems()) {
        services.reporter().warning(problem.message());
    }
    return backends;
}

Inspection inspect_path(Services& services, const fs::path& path) {
    return Inspection::of(path, working_backends(services));
}

Error no_such_build(Errc code, std::string message, const Strings& variants) {
    return Error(code, std::move(message))
        .with_note(variants.empty() ? "it has no builds" : "it has " + join(variants, ", "))
        .with_hint(variants.empty() ? "" : "name one with `--variant`");
}

/// The libraries stay mapped after the scratch folder is removed, so the result stays valid.
Inspection inspect_wheel(Services& services, const fs::path& wheel) {
    const ScratchFolder scratch;
    const fs::path site = scratch.path() / "site";
    const auto backends = working_backends(services);
    Inspection inspection;
    for (const std::string& name :
         UnpackedWheel::unpack(wheel, scratch.path(), site, services.reporter()).files) {
        const fs::path file = (site / name).lexically_normal();
        try {
            if (auto library =
                    has_library_name(name) ? inspect_library(file, name, backends) : std::nullopt) {
                inspection.libraries.push_back(std::move(*library));
            }
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
            services.reporter().warning(replace_all(error.message(), file.native(), name));
        }
    }
    return inspection;
}

InspectedKernel inspect_local(Services& services, const fs::path& path,
                              const std::optional<std::string>& variant) {
    if (path.extension() == ".whl" && !variant) {
        return {.inspection = inspect_wheel(services, path)};
    }
    const LocalBuilds local = is_folder(path) ? find_local_builds(path) : LocalBuilds{};
    if (local.builds.empty() && !variant) {
        return {.inspection = inspect_path(services, path)};
    }
    Strings variants;
    for (const LocalBuild& build : local.builds) {
        if (variant ? build.variant == *variant : local.builds.size() == 1) {
            return {.variant = build.variant, .inspection = inspect_path(services, build.folder)};
        }
        variants.push_back(build.variant);
    }
    throw no_such_build(Errc::usage,
                        variant ? fmt::format("`{}` has no build `{}`", path.string(), *variant)
                                : fmt::format("`{}` holds several builds", path.string()),
                        variants);
}

Inspection inspect_build(Services& services, const Release& release, const Build& build) {
    Inspection inspection;
    visit_build(services, release, build,
                [&](const fs::path& folder) { inspection = inspect_path(services, folder); });
    return inspection;
}

}  // namespace

// The build is not stored, because that could change which build an offline `kernels` loads.
void visit_build(Services& services, const Release& release, const Build& build,
                 const std::function<void(const fs::path&)>& visit) {
    const BuildKey key{release.repo, release.commit, build.variant};
    if (services.store().find_intact(key)) {
        visit(services.store().build_folder(key));
        return;
    }
    Staging staging(services.store(), key);
    services.hub_source()->supply(release, build, std::nullopt, staging);
    const StagedBuild& staged = staging.finish();
    static_cast<void>(
        Verifier{services.trust(), services.reporter(), release, build}.check_staged(staged));
    visit(staged.folder);
}

InspectedKernel inspect_kernel(Services& services, const std::string& subject,
                               const std::optional<std::string>& variant) {
    if (path_exists(subject)) {
        return inspect_local(services, subject, variant);
    }
    if (has_library_name(subject) || subject.ends_with(".whl") || Spec::parse(subject).is_folder) {
        throw os_error("read", subject, ENOENT).with_code(Errc::usage);
    }
    const Requirement requirement = requirement_of(services, Spec::parse(subject));
    Choice choice;
    if (variant) {
        choice = newest_release(services, requirement, true);
    } else {
        SpecPlanner planning(services, find_destination(services));
        planning.want(requirement);
        planning.planner.request.kernels.back().may_fall_back = false;
        planning.planner.request.depth = PlanRequest::Depth::releases;
        const Plan plan = planning.plan();
        choice = plan.outcome(plan.answers.front());
        if (!choice.known) {
            throw planning.explain(plan, plan.answers.front());
        }
    }
    const Release& release = choice.release();
    if (const Build* build = variant         ? release.find_build(*variant)
                             : choice.chosen ? release.find_build(choice.build().variant)
                                             : nullptr) {
        return {release.repo.to_string(), release.commit, build->variant,
                inspect_build(services, release, *build)};
    }
    Strings variants;
    for (const Build& build : release.builds) {
        variants.push_back(build.variant);
    }
    throw no_such_build(Errc::no_matching_build,
                        fmt::format("`{}` has no build {}", release.to_string(),
                                    variant ? "`" + *variant + "`" : "that fits this machine"),
                        variants);
}

}  // namespace khub
