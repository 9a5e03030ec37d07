#include "install/build_checker.hpp"

#include <algorithm>

#include "backend/backends.hpp"
#include "base/encoding.hpp"
#include "base/process.hpp"
#include "check/head_start.hpp"
#include "install/linking.hpp"
#include "source/local_sources.hpp"
#include "source/verification.hpp"

namespace khub {
namespace {

/// What the checks of one planner share.
struct CheckContext {
    CheckContext(Services& all, std::vector<Destination> where, BuildCheckOptions how)
        : services(all), destinations(std::move(where)), options(std::move(how)) {}

    /// Begins a machine's head start unless it has begun. Gives nullptr where none applies.
    HeadStart* head_start(std::size_t machine) {
        const Destination& destination = destinations[machine];
        // `--with-deps` changes the environment between checks.
        if (destination.effort != Effort::fetch || destination.python == nullptr ||
            options.install.no_link_check || options.install.with_deps) {
            return nullptr;
        }
        const Backend& backend = services.backends().require(destination.machine.kind.name);
        const std::scoped_lock lock(mutex);
        return &head_starts
                    .try_emplace(machine, *destination.python, backend, destination.machine.devices)
                    .first->second;
    }

    Services& services;
    std::vector<Destination> destinations;
    BuildCheckOptions options;
    StampChecker stamps;
    std::mutex mutex;
    /// A mutex for each build, so that a build that two machines need is fetched only once.
    std::map<BuildKey, std::mutex> turns;
    /// Keyed by the machine's index and the folder that builds are imported from.
    std::map<std::pair<std::size_t, fs::path>, std::string> fingerprints;
    /// The environment's links, read on first use.
    std::optional<std::vector<Link>> links;
    std::map<std::size_t, HeadStart> head_starts;
};

/// Checks one build for one machine.
class BuildCheck {
public:
    BuildCheck(CheckContext& context, Source& source, const CheckNeed& need, Finding& found)
        : context_(context),
          services_(context.services),
          source_(source),
          store_(source.store()),
          need_(need),
          found_(found),
          destination_(need.machine == any_machine ? nullptr : &context.destinations[need.machine]),
          effort_(destination_ != nullptr ? destination_->effort
                                          : context.options.any_machine_effort),
          expected_(found.build) {}

    void run() {
        const auto documents = need_.known->documents.find(need_.variant);
        if (documents != need_.known->documents.end()) {
            metadata_ = documents->second.metadata;
            if (documents->second.signature_was_read) {
                found_.build.signer =
                    verifier().check_signature(metadata_, documents->second.signature);
            }
        }
        if (effort_ == Effort::portable) {
            return;
        }
        if (const auto folder =
                effort_ == Effort::read ? source_.folder_of(expected_) : std::nullopt) {
            found_.folder = *folder;
            static_cast<void>(verifier().check_signature(
                read_file_if_exists(*folder / metadata_file, max_metadata_bytes),
                read_file_if_exists(*folder / signature_file, max_metadata_bytes)));
            final_place_ = store_.root();
            found_.examination = examine_in(*folder);
            judge_beside_links();
            return;
        }
        if (found_.release.commit.empty()) {
            source_.identify(found_.release, expected_);
        }
        key_ = {found_.release.repo, found_.release.commit, need_.variant};
        found_.folder = store_.build_folder(key_);
        found_.policy = quick_hash_hex(services_.trust().fingerprint({key_.repo, need_.asked_as}) +
                                       found_.release.revision);

        std::unique_lock all(context_.mutex);
        std::mutex& turn = context_.turns[key_];
        all.unlock();
        const std::scoped_lock one(turn);
        const PythonEnvironment* python = linked_python();
        auto link = python != nullptr ? find_link_holding(*python, key_) : std::nullopt;
        const std::string mode = options().link_mode_asked_for().value_or(
            std::string(to_string(link ? link->mode : LinkMode::cache)));
        final_place_ =
            python != nullptr && mode == "copy" ? python->install_folder() : store_.root();
        found_.fingerprint = fingerprint();
        if (expected_.files_hash.empty() && (link || store_.find(key_))) {
            source_.identify(found_.release, expected_);
        }
        if (!link || !take_from_link(std::move(*link))) {
            take_from_store();
        }
        judge_beside_links();
    }

private:
    [[nodiscard]] const InstallOptions& options() const { return context_.options.install; }

    [[nodiscard]] const PythonEnvironment* linked_python() const {
        return destination_ != nullptr ? options().linked_python(*destination_) : nullptr;
    }

    /// `--with-deps` installs packages between checks, so the environment must then be read again.
    [[nodiscard]] std::optional<PythonEnvironment> current_python() const {
        if (destination_ == nullptr || destination_->python == nullptr) {
            return std::nullopt;
        }
        return options().with_deps ? destination_->python->reread() : *destination_->python;
    }

    [[nodiscard]] std::string fingerprint() const {
        const std::scoped_lock lock(context_.mutex);
        std::string& known = context_.fingerprints[{need_.machine, final_place_}];
        if (known.empty() || options().with_deps) {
            const auto python = current_python();
            known = check_fingerprint(python ? &*python : nullptr, final_place_,
                                      !options().no_link_check);
        }
        return known;
    }

    /// Namespace clashes are judged afresh each time, because any install can change the other
    /// links.
    void judge_beside_links() {
        const auto is_about_namespaces = [](const Reason& reason) {
            return reason.topic == namespace_topic;
        };
        const PythonEnvironment* python = linked_python();
        if (python == nullptr ||
            (found_.link_is_current &&
             std::ranges::none_of(found_.link->judgement.reasons, is_about_namespaces))) {
            return;
        }
        std::unique_lock lock(context_.mutex);
        if (!context_.links) {
            context_.links = list_links(*python);
        }
        lock.unlock();
        Judgement& judgement = found_.examination.links;
        std::erase_if(judgement.reasons, is_about_namespaces);
        judgement.merge(
            judge_beside(found_.examination.namespaces, found_.release.repo, *context_.links));
        found_.link_is_current = false;
    }

    [[nodiscard]] Verifier verifier() const {
        return {services_.trust(), services_.reporter(), found_.release, expected_, need_.asked_as};
    }

    bool take_from_link(Link link) {
        const auto linked = release_of(link);
        // A copy needs no cache, which an image usually leaves out.
        const bool needs_store =
            link.mode == LinkMode::cache || options().link_mode_asked_for() == "cache";
        if (!linked ||
            (needs_store && (link.build.folder != found_.folder || !store_.find_intact(key_)))) {
            return false;
        }
        found_.build = linked->builds.front();
        found_.build.signer = link.details.optional_string("signer").value_or("");
        require_expected_hashes(found_.release, expected_, found_.build);
        const bool is_trusted_alike =
            link.details.optional_string("policy") == found_.policy &&
            (expected_.signer.empty() || expected_.signer == found_.build.signer);
        if (!is_trusted_alike) {
            found_.build = verifier().check_kept(found_.build, folder_of(link));
        }
        if (!is_folder(found_.folder)) {
            found_.folder = link.build.folder;  // A copy's record keeps its source folder.
        }
        if (link.fingerprint == found_.fingerprint && context_.stamps.are_current(link.stamps)) {
            found_.link_is_current = is_trusted_alike;
            found_.examination = Examination::from_value(link.details.at("examination"));
            found_.examination.stamps = link.stamps;
            if (found_.examination.devices != devices_key(destination_->machine.devices)) {
                // The link was made for other devices. Judge the device code for this machine, but
                // leave the link unchanged.
                const Examination linked_examination = found_.examination;
                examine_once(folder_of(link));
                const Judgement here = found_.examination.device_code;
                found_.examination = linked_examination;
                found_.examination.device_code = here;
            }
        } else {
            // The build is the same but its environment changed, as when an image first runs on a
            // host with a driver.
            if (const std::string change = link_staleness(link); !change.empty()) {
                services_.reporter().detail(fmt::format("checking `{}` again, since {}",
                                                        found_.release.to_string(), change));
            }
            examine_once(folder_of(link));
        }
        found_.link = std::move(link);
        return true;
    }

    void take_from_store() {
        if (recall() && is_refused()) {
            return;
        }
        if (effort_ == Effort::fetch) {
            store_.add_use(key_, use());
        }
        const auto receipt = store_.find(key_);
        if (receipt) {
            require_expected_hashes(found_.release, expected_, receipt->build);
        }
        const std::vector<Damage> damage = receipt ? store_.check(*receipt) : std::vector<Damage>();
        if (receipt && damage.empty()) {
            found_.build = verifier().check_kept(receipt->build, found_.folder);
            examine_once(found_.folder);
            return;
        }
        found_.is_absent = services_.settings().offline() && !receipt && !is_folder(found_.folder);
        // A build that the policy refused is not stored, so the refusal is remembered to avoid
        // downloading the build again.
        const std::string refusal_key = join({found_.folder, found_.policy, found_.fingerprint,
                                              expected_.files_hash, expected_.signer},
                                             " ");
        if (const auto refusal = recall_refusal(refusal_key)) {
            throw Error(*refusal);
        }
        if (effort_ != Effort::fetch) {
            return;
        }
        if (receipt) {
            services_.reporter().warning(fmt::format("repairing {} in the cache: {}",
                                                     describe(found_.release, expected_),
                                                     damage.front().to_string()));
            expected_.files = receipt->build.files;
        }
        try {
            fetch(receipt ? receipt->hub : "");
        } catch (const Error& error) {
            if (error.code() == Errc::untrusted && !error.is_misplaced() &&
                !expected_.files_hash.empty()) {
                remember_refusal(refusal_key, error);
            }
            throw error.code() == Errc::offline ? offline_error(receipt.has_value()) : error;
        }
    }

    HeadStart* begin_head_start() const {
        HeadStart* started = destination_ != nullptr ? context_.head_start(need_.machine) : nullptr;
        if (started != nullptr && need_.variant.starts_with("torch")) {
            started->torch_code();
        }
        return started;
    }

    void fetch(const std::string& earlier_hub) {
        const bool offline = services_.settings().offline().has_value();
        Staging staging(store_, key_);
        source_.supply(found_.release, expected_, metadata_, staging);
        begin_head_start();
        const StagedBuild& staged = staging.finish();
        found_.build = verifier().check_staged(staged);
        examine_once(staged.folder);
        if (!is_refused()) {
            staging.commit(found_.release, found_.build,
                           offline ? earlier_hub : source_.endpoint());
            services_.note_fetched(key_);
        }
    }

    [[nodiscard]] Error offline_error(bool is_damaged) const {
        const std::string subject = describe(found_.release, expected_);
        if (!is_damaged && is_folder(found_.folder)) {
            return unverified_offline_error(subject);
        }
        return Error(Errc::offline, fmt::format("{} is not {}in the cache, and khub is offline",
                                                subject, is_damaged ? "intact " : ""))
            .with_hint(
                "run this once with a hub in reach, or bring the build with `khub bundle import`");
    }

    [[nodiscard]] BuildUse use() const {
        if (const PythonEnvironment* python = linked_python();
            python != nullptr && !context_.options.use) {
            return {BuildUse::Kind::environment, link_record_path(*python, key_.repo)};
        }
        return context_.options.use.value_or(direct_use(store_, found_.release));
    }

    /// A refused build must stay out of the store, where the `kernels` package could load it
    /// offline.
    [[nodiscard]] bool is_refused() const {
        const Examination& examination = found_.examination;
        return examination.device_code.verdict() == Verdict::no ||
               examination.links.verdict() == Verdict::no;
    }

    [[nodiscard]] Examination examine_in(const fs::path& folder) const {
        const Machine& machine = destination_->machine;
        const auto python = current_python();
        return examine(found_.build, found_.release.repo.name(), folder,
                       {services_.backends().require(machine.kind.name), machine.devices,
                        python ? &*python : nullptr,
                        [this]() -> const Catalog& { return services_.catalog(); }, final_place_,
                        !options().no_link_check, begin_head_start()});
    }

    /// The import and symbol checks do not depend on the devices, so their key leaves devices out.
    [[nodiscard]] std::string memo_key(bool with_devices) const {
        const PythonEnvironment* python = destination_->python;
        Strings parts{store_.build_folder(key_), source_.endpoint(), found_.fingerprint,
                      python != nullptr ? python->interpreter() : fs::path(),
                      get_variable("KHUB_PLUGIN_PATH").value_or("")};
        if (with_devices) {
            parts.push_back(devices_key(destination_->machine.devices));
        }
        return join(parts, "\n");
    }

    bool recall() {
        if (destination_ == nullptr || is_examined_) {
            return is_examined_;
        }
        const std::string& hash =
            found_.build.files_hash.empty() ? expected_.files_hash : found_.build.files_hash;
        auto recalled = recall_examination(memo_key(true), hash, context_.stamps);
        if (!recalled && (recalled = recall_examination(memo_key(false), hash, context_.stamps))) {
            recalled->device_code = {};
        }
        is_examined_ = recalled.has_value();
        found_.examination = std::move(recalled).value_or(Examination());
        return is_examined_;
    }

    void examine_once(const fs::path& folder) {
        if (destination_ == nullptr || recall()) {
            return;
        }
        const Examination& examination = found_.examination = examine_in(folder);
        remember_examination(memo_key(true), found_.build.files_hash, examination);
        if (examination.links.verdict() == Verdict::no) {
            remember_examination(memo_key(false), found_.build.files_hash, examination);
        }
        if (!examination.is_lasting) {
            found_.fingerprint.clear();
        }
    }

    CheckContext& context_;
    Services& services_;
    Source& source_;
    const Store& store_;
    const CheckNeed& need_;
    Finding& found_;
    /// nullptr for `any_machine`.
    const Destination* destination_;
    Effort effort_;
    /// The build as the source describes it, before verification.
    Build expected_;
    std::optional<std::string> metadata_;
    BuildKey key_;
    /// The folder that the build's files will be under when they are imported.
    fs::path final_place_;
    bool is_examined_ = false;
};

}  // namespace

std::optional<std::string> InstallOptions::link_mode_asked_for() const {
    return link_mode ? link_mode : get_nonempty_variable("KHUB_LINK_MODE");
}

void InstallOptions::require_usable(const std::string& no_link_reason) const {
    if (parse_link_mode(link_mode_asked_for().value_or("cache")) == LinkMode::copy && !no_link &&
        !no_link_reason.empty()) {
        throw no_copies_error(no_link_reason);
    }
}

std::string InstallOptions::no_link_reason(const Destination& destination) const {
    if (no_link) {
        return "`--no-link` was given";
    }
    if (destination.python == nullptr) {
        return destination.no_python_reason;
    }
    if (!destination.python->is_isolated() && !system) {
        return fmt::format("{} is not in a virtual environment; activate one, or give `--system`",
                           destination.python->interpreter().native());
    }
    return {};
}

const PythonEnvironment* InstallOptions::linked_python(const Destination& destination) const {
    return no_link_reason(destination).empty() ? destination.python : nullptr;
}

Planner make_planner(Services& services, std::vector<Destination> destinations,
                     BuildCheckOptions options) {
    std::vector<Machine> machines;
    bool will_fetch = false;
    for (const Destination& destination : destinations) {
        machines.push_back(destination.machine);
        will_fetch |= destination.effort == Effort::fetch;
    }
    const auto context =
        std::make_shared<CheckContext>(services, std::move(destinations), std::move(options));
    const auto check = [context](Source& source, const CheckNeed& need, Finding& found) {
        BuildCheck(*context, source, need, found).run();
    };
    Planner planner(std::move(machines), plugin_judge(services.backends()), services.trust(), check,
                    will_fetch);
    if (context->destinations.size() == 1) {
        planner.before_waiting = [context] { context->head_start(0); };
    }
    return planner;
}

std::string check_fingerprint(const PythonEnvironment* python, const fs::path& final_place,
                              bool checks_import) {
    return quick_hash_hex(
        fmt::format("{} {}", checks_import, examination_settings(python, final_place)));
}

Judgement judge_beside(const Namespaces& namespaces, const RepoId& repo,
                       const std::vector<Link>& links) {
    Judgement judgement;
    for (const Link& link : links) {
        const Value* other = link.details.find("examination");
        if (other != nullptr && !link.build.repo.same_as(repo)) {
            judgement.merge(namespaces.judge_beside(Namespaces::from_value(*other),
                                                    link.build.release().to_string()));
        }
    }
    return judgement;
}

Value link_details(const Finding& finding) {
    if (finding.link_is_current) {
        return finding.link->details;
    }
    const Build& build = finding.build;
    return Value::object(
        {{"files_hash", build.files_hash},
         {"metadata_sha256", build.metadata_sha256},
         {"signer", build.signer},
         {"policy", finding.policy},
         {"needs", parse_json(Metadata{.needs = build.needs}.to_text(), metadata_file)},
         {"examination", finding.examination.to_value()}});
}

bool has_ref(const Release& release) {
    return !is_commit_id(release.revision);
}

BuildUse direct_use(const Store& store, const Release& release) {
    return {BuildUse::Kind::direct,
            has_ref(release) ? store.ref_path(release.repo, release.revision) : fs::path()};
}

}  // namespace khub
