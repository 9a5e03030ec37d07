#include "runtime/locate.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "environment/link_record.hpp"
#include "format/lock.hpp"
#include "select/refusal.hpp"
#include "source/local_sources.hpp"
#include "source/planner.hpp"
#include "source/verification.hpp"
#include "store/store.hpp"

namespace khub {
namespace {

BackendOptions beside_this_library() {
    BackendOptions options = BackendOptions::from_environment();
    Dl_info own{};
    if (dladdr(reinterpret_cast<const void*>(&beside_this_library), &own) != 0) {
        // Resolved only once, because a relative name means something else after a `chdir`.
        static const fs::path file = fs::canonical(own.dli_fname);
        options.library_folder = file.parent_path() / "khub";
    }
    return options;
}

}  // namespace

RuntimeContext::RuntimeContext(GlobalOptions options, const fs::path& folder)
    : settings(std::move(options), folder),
      catalog(Catalog::load(settings.catalog_files())),
      backends(beside_this_library()) {}

std::vector<Target> RuntimeContext::find_targets(const std::optional<std::string>& spec) const {
    if (const Strings& preset = settings.options().targets; spec || !preset.empty()) {
        const auto& project = settings.project();
        return TargetParser(backends, catalog.tags(), settings.named_targets(),
                            project ? project->folder : fs::path())
            .parse(spec ? *spec : preset.front());
    }
    std::vector<Target> targets;
    for (const Probe& probe : backends.probe_all()) {
        targets.insert(targets.end(), probe.devices.begin(), probe.devices.end());
    }
    if (targets.empty()) {
        // This throws with the reason why not even the CPU was found.
        targets.push_back(backends.probe_host());
    }
    return targets;
}

namespace {

class Locator {
public:
    Locator(const RuntimeContext& context, const LocateRequest& request)
        : context_(context),
          request_(request),
          trust_(context.settings.trust_options()),
          store_(context.settings.cache_root_for(context.settings.hub()), silent_) {}

    LocatedBuild locate() {
        const Spec& spec = request_.spec;
        if (spec.is_folder) {
            const auto folder = std::make_shared<FolderSource>(spec.name, store_);
            return take(plan_for(folder->requirement(), {folder}, std::nullopt));
        }
        Requirement wanted{context_.catalog.resolve_name(spec.name), spec.versions, spec.revision};
        if (request_.python != nullptr) {
            link_ = link_named(*request_.python, spec.name, wanted.repo);
        }
        // A bare name may be the import name of a kernel that the catalog does not know.
        if (link_ && !contains(spec.name, "/") &&
            !is_also_called(*link_, wanted.repo.to_string())) {
            wanted.repo = link_->build.repo;
        }
        if (const auto pin = find_pin(wanted)) {
            const bool is_linked = link_ && link_->build.commit == pin->commit;
            const auto lock = std::make_shared<LockSource>(
                "lock", store_, nullptr, [&pin](const Requirement&) { return KnownRelease{*pin}; },
                true);
            return take(plan_for(wanted, {lock}, is_linked ? backend_of_link() : std::nullopt));
        }
        std::vector<std::shared_ptr<Source>> sources;
        if (link_ && satisfies(link_->build, wanted)) {
            sources = {
                std::make_shared<LinkSource>(*request_.python, store_, nullptr, std::nullopt)};
            if (const Plan plan = plan_for(wanted, sources, backend_of_link());
                !plan.answers.front().refused) {
                return take(plan);
            }
        }
        if (wanted.repo.owner() == local_owner && !wanted.revision) {
            wanted.revision = local_owner;
        }
        sources.push_back(std::make_shared<CacheSource>(store_, nullptr, std::nullopt, false));
        return take(plan_for(wanted, sources, std::nullopt));
    }

private:
    /// The backend chosen when the kernel was installed, which may be the CPU even if there is a
    /// GPU.
    [[nodiscard]] std::optional<std::string> backend_of_link() const {
        const auto name = VariantName::parse(link_->build.variant);
        return !request_.targets_are_named && name && context_.backends.find(name->backend)
                   ? std::optional(name->backend)
                   : std::nullopt;
    }

    Plan plan_for(const Requirement& wanted, const std::vector<std::shared_ptr<Source>>& sources,
                  const std::optional<std::string>& suggested) {
        const Target* accelerator = first_accelerator(request_.targets);
        const std::string backend = context_.settings.options().backend.value_or(suggested.value_or(
            accelerator != nullptr ? accelerator->kind() : std::string(host_kind)));
        Machine machine = machine_of(context_.backends.require(backend).kind(), request_.targets,
                                     this_platform());
        for (Target& device : machine.devices) {
            device.set("tvm_ffi", request_.tvm_ffi.to_string());
        }
        Planner planner({machine}, plugin_judge(context_.backends), trust_,
                        [this](Source& source, const CheckNeed& need, Finding& found) {
                            find_on_disk(source, need, found);
                        });
        WantedKernel& kernel = planner.request.kernels.emplace_back(WantedKernel{wanted});
        for (const auto& source : sources) {
            kernel.sources.push_back(planner.add(source));
        }
        planner.request.depth = PlanRequest::Depth::builds;
        planner.request.without_python = true;
        planner.request.checks_publishers = !was_installed_by_name(wanted.repo);
        return planner.plan();
    }

    /// A program that uses libkhub has no `--trust` flag, so a kernel that the user installed
    /// explicitly counts as trusted.
    [[nodiscard]] bool was_installed_by_name(const RepoId& repo) const {
        const std::vector<Receipt> receipts =
            link_ ? std::vector<Receipt>() : store_.receipts(repo);
        auto uses = receipts.empty() ? decltype(store_.uses())() : store_.uses();
        return link_ || std::ranges::any_of(receipts, [&uses](const Receipt& receipt) {
                   return std::ranges::count(uses[receipt.key()], BuildUse::Kind::direct,
                                             &BuildUse::kind) > 0;
               });
    }

    void find_on_disk(const Source& source, const CheckNeed& need, Finding& found) {
        if (const auto folder = source.folder_of(found.build)) {
            found.folder = *folder;
            return;
        }
        const Build expected = found.build;
        const Verifier verifier{trust_, silent_, found.release, expected, need.asked_as};
        const BuildKey key{found.release.repo, found.release.commit, need.variant};
        const bool is_linked = link_ && key_of(link_->build) == key;
        if (const auto linked = is_linked ? release_of(*link_) : std::nullopt;
            linked && link_->mode == LinkMode::copy) {
            found.folder = folder_of(*link_);
            require_whole(found, {builds_damage(*link_)});
            found.build = verifier.check_kept(linked->builds.front(), found.folder);
            return;
        }
        std::vector<fs::path> roots = context_.settings.cache_roots();
        if (is_linked) {
            roots.insert(roots.begin(), store_of(link_->build, silent_).root());
        }
        for (const fs::path& root : roots) {
            const Store store(root, silent_);
            if (const auto receipt = store.find(key)) {
                Strings faults;
                for (const Damage& damage : store.check(*receipt)) {
                    faults.push_back(damage.to_string());
                }
                for (const auto hash : {&Build::files_hash, &Build::metadata_sha256}) {
                    if (!(expected.*hash).empty() && expected.*hash != receipt->build.*hash) {
                        add_unique(faults, "it is not the build that the lock pins");
                    }
                }
                require_whole(found, faults);
                found.folder = store.build_folder(key);
                found.build = verifier.check_kept(receipt->build, found.folder);
                return;
            }
        }
        found.is_absent = true;
        const std::string label = found.release.to_string();
        throw is_linked
            ? Error(Errc::not_found, fmt::format("the files of `{}` are gone from `{}`", label,
                                                 link_->build.folder.string()))
                  .with_hint("install it again")
            : Error(Errc::not_found,
                    fmt::format("the locked `{}` is not installed for this machine", label))
                  .with_hint("run `khub sync`");
    }

    static void require_whole(const Finding& found, Strings faults) {
        if (std::erase(faults, ""); !faults.empty()) {
            throw Error(Errc::integrity, describe(found.release, found.build) + " cannot be used")
                .with_notes(faults)
                .with_hint("install it again, or run `khub sync`");
        }
    }

    [[nodiscard]] LocatedBuild take(const Plan& plan) const {
        const Choice& choice = plan.outcome(plan.answers.front());
        if (choice.refusal == Refusal::none) {
            const Finding& found = *choice.build().finding;
            return {request_.spec.is_folder ? std::nullopt : std::optional(found.release.repo),
                    found.build, fs::absolute(found.folder).lexically_normal(),
                    plan.machines.front(), request_.python};
        }
        const Error error = refusal_error(plan, choice);
        if (choice.refusal == Refusal::not_offered) {
            throw error.with_note("the cache is " + context_.settings.cache().value)
                .with_hint("run `khub install " + shell_quote(choice.asked.to_string()) + "`");
        }
        if (choice.refusal != Refusal::no_build || is_withheld(choice)) {
            throw Error(error);
        }
        throw Error(
            Errc::no_matching_build,
            fmt::format("`{}` has no tvm-ffi build here for {}",
                        request_.spec.is_folder ? request_.spec.name : choice.release().to_string(),
                        plan.machines.front().to_string()))
            .with_notes(choice.builds.empty() ? Strings{"its other builds need Python"}
                                              : refusal_lines(plan, choice).lines);
    }

    /// The release that the project's lock has for the kernel, if it has the kernel at all.
    [[nodiscard]] std::optional<Release> find_pin(const Requirement& wanted) const {
        const Settings& settings = context_.settings;
        const bool in_project = settings.project() && !request_.must_be_locked;
        const fs::path path =
            (in_project ? settings.project()->folder : settings.working_folder()) / lock_file_name;
        const auto text = request_.must_be_locked ? read_file(path) : read_file_if_exists(path);
        const Lock lock = text ? Lock::parse(*text, path.native()) : Lock();
        const LockIndex index(lock);
        std::vector<const LockedKernel*> pins = index.kernels_of(wanted.repo);
        if (const LockedKernel* named = index.kernel_for(request_.spec.name)) {
            pins.insert(pins.begin(), named);
        }
        for (const LockedKernel* pin : pins) {
            const Release& release = pin->release;
            if (satisfies({release.repo, release.version, release.revision, release.commit},
                          wanted)) {
                return release;
            }
        }
        if (!pins.empty()) {
            throw Error(Errc::not_found,
                        fmt::format("`{}` was asked for, but {} pins `{}`", wanted.to_string(),
                                    lock_file_name, pins.back()->release.to_string()));
        }
        if (request_.must_be_locked) {
            throw Error(Errc::not_found,
                        fmt::format("`{}` is not in `{}`", wanted.to_string(), path.string()));
        }
        return std::nullopt;
    }

    const RuntimeContext& context_;
    const LocateRequest& request_;
    TrustPolicy trust_;
    Reporter silent_;
    Store store_;
    std::optional<Link> link_;
};

}  // namespace

LocatedBuild locate_build(const RuntimeContext& context, const LocateRequest& request) {
    return Locator(context, request).locate();
}

}  // namespace khub
