#include "wheel/pick.hpp"

#include <algorithm>
#include <list>

#include "base/process.hpp"
#include "catalog/catalog.hpp"
#include "wheel/find_stack.hpp"
#include "wheel/handover.hpp"
#include "wheel/pick_refusal.hpp"
#include "wheel/wheel_fetcher.hpp"
#include "wheel/wheel_verdicts.hpp"

namespace khub {
namespace {

/// Whether every doubt is about the machine and not the wheel, so that no other wheel would do
/// better.
bool is_as_sure_as_any(const Judgement& judgement) {
    const bool has_no_gpu = std::ranges::count(judgement.reasons, "device", &Reason::topic) > 0;
    return std::ranges::all_of(judgement.reasons, [&](const Reason& reason) {
        return reason.topic == "device" || reason.topic == "link-check" ||
               (has_no_gpu && reason.topic == "driver");
    });
}

HttpOptions index_http_options(const Settings& settings) {
    HttpOptions options = HttpOptions::from_environment();
    options.offline = settings.offline().has_value();
    options.offline_hint = "go online, or name a folder of wheels with `--find-links`";
    options.server_noun = "index";
    if (options.ca_file.empty()) {
        options.ca_file = get_variable("PIP_CERT").value_or("");
    }
    return options;
}

/// A picked wheel, with the request and the search that found it.
struct Pick {
    WantedWheel wanted;
    WheelSearch search;
    WheelCandidate candidate;
    std::string sha256;
    PackageMetadata metadata;

    [[nodiscard]] PickedWheel result() const {
        return {wanted.name,
                wanted.with_extras(),
                candidate.listed.name.version.to_string(),
                candidate.listed.address.to_string(),
                sha256,
                candidate.judgement};
    }
};

class WheelPicker {
public:
    WheelPicker(Services& services, const PickOptions& options)
        : services_(services),
          options_(options),
          target_(ScanTarget::find(services)),
          around_(services, target_),
          stack_(find_wheel_stack(services, target_, around_)),
          verdicts_(services, target_, around_),
          installers_(services.python(), services.settings().working_folder()),
          http_(index_http_options(services.settings()), services.reporter()) {
        for (const auto& [kind, texts] : {std::pair(WheelSource::Kind::index, options.indexes),
                                          {WheelSource::Kind::links, options.find_links}}) {
            for (const std::string& text : texts) {
                named_.push_back(WheelSource::parse(kind, WheelSource::Role::user, text,
                                                    services.settings().working_folder()));
            }
        }
        if (options.install) {
            handover_.emplace(services, around_, named_);
        }
    }

    void pick(WantedWheel wanted) {
        const WheelMakers makers = services_.catalog().makers_of(wanted.name);
        add_companions(wanted, makers);
        Pick pick{wanted,
                  WheelSearch::run(http_, installers_, named_, wanted.name, makers, stack_)};
        for (const Error& failure : pick.search.failures) {
            if (!pick.search.wheels.empty()) {
                services_.reporter().warning("some wheels may be missed: " + failure.message());
            }
        }
        // Try the project's own spellings first, then other projects', which makers often copy.
        Strings spellings = makers.spellings;
        for (const auto& [name, others] : services_.catalog().wheels()) {
            spellings.insert(spellings.end(), others.spellings.begin(), others.spellings.end());
        }
        std::vector<WheelCandidate> ranked =
            rank_wheels(pick.search.wheels, wanted, stack_, spellings);
        const bool was_stopped = !try_in_order(ranked, pick);
        for (const WheelCandidate& candidate : ranked) {
            if (candidate.judgement.verdict() == Verdict::no) {
                services_.reporter().detail(fmt::format("{}: {}", candidate.listed.name.file,
                                                        join(candidate.judgement.texts(), "; ")));
            }
        }
        if (pick.sha256.empty()) {
            throw(was_stopped ? download_limit_error(wanted, stack_, ranked, options_.max_downloads)
                              : no_wheel_error(wanted, stack_, pick.search, ranked))
                .with_notes(kernel_notes(wanted.name, makers));
        }
        warn_of_doubts(pick.candidate);
        picks_.push_back(std::move(pick));
    }

    void install() {
        std::vector<HandedWheel> wheels;
        std::list<WheelFetcher> fetchers;
        for (const Pick& pick : picks_) {
            WheelFetcher& fetcher =
                fetchers.emplace_back(http_, cache_, services_.reporter(), pick.candidate);
            const auto file = cache_.find(pick.sha256, pick.candidate.listed.name.file);
            wheels.push_back({pick.result(), &pick.candidate,
                              stack_.requirements_of(pick.metadata, pick.wanted.extras),
                              file                 ? *file
                              : fetcher.is_local() ? *fetcher.find_file()
                                                   : *fetcher.download()});
        }
        try {
            handover_->install(wheels);
        } catch (const Error& error) {
            // The installer downloads the wheels again. If it reports a hash problem, download them
            // here too, so that a changed file gets khub's own error.
            for (WheelFetcher& fetcher : fetchers) {
                if (contains(to_lower(join(error.notes(), " ")), "hash") && !fetcher.is_local()) {
                    fetcher.download();
                }
            }
            throw;
        }
    }

    [[nodiscard]] PickedWheel result_for(const std::string& name) const {
        return std::ranges::find(picks_, name, [](const Pick& pick) { return pick.wanted.name; })
            ->result();
    }

private:
    void add_companions(WantedWheel& wanted, const WheelMakers& makers) const {
        for (const std::string& name : makers.same_version_as) {
            const auto installed =
                around_.python != nullptr ? around_.python->find_distribution(name) : std::nullopt;
            auto version = installed ? PackageVersion::try_parse(installed->version) : std::nullopt;
            for (const Pick& pick : picks_) {
                version = pick.wanted.name == name ? pick.candidate.listed.name.version : version;
            }
            if (version) {
                wanted.companions[name] = *version;
            }
        }
    }

    /// Fills in `pick` if a wheel works. Returns false if the download limit ended the search.
    bool try_in_order(std::vector<WheelCandidate>& ranked, Pick& pick) {
        int downloads = 0;
        for (WheelCandidate& candidate : ranked) {
            if (!pick.sha256.empty() && (is_as_sure_as_any(pick.candidate.judgement) ||
                                         candidate.listed.name.version.public_part() !=
                                             pick.candidate.listed.name.version.public_part())) {
                break;
            }
            if (candidate.judgement.verdict() == Verdict::no) {
                continue;
            }
            WheelFetcher fetcher(http_, cache_, services_.reporter(), candidate);
            const auto is_wanted = [&](const PackageMetadata& metadata) {
                return apply_metadata(candidate, metadata, pick.wanted.extras);
            };
            if (fetcher.known_metadata() && !is_wanted(*fetcher.known_metadata())) {
                continue;
            }
            const WheelName& name = candidate.listed.name;
            auto verdict = verdicts_.recall(name, fetcher.sha256());
            auto file = verdict ? std::nullopt : fetcher.find_file();
            if (!verdict && !file) {
                if (downloads >= options_.max_downloads) {
                    return false;
                }
                if (!(file = fetcher.download(is_wanted))) {
                    continue;
                }
            }
            // Count an earlier run's downloads too, so that repeating a command gives the same
            // result.
            downloads += fetcher.was_downloaded() ? 1 : 0;
            verdict = verdict ? verdict : verdicts_.judge(name, fetcher.sha256(), *file);
            is_wanted(verdict->metadata);
            candidate.judgement.merge(verdict->judgement);
            if (candidate.judgement.verdict() <
                (pick.sha256.empty() ? Verdict::no : Verdict::unproven)) {
                pick.candidate = candidate;
                pick.sha256 = fetcher.sha256();
                pick.metadata = verdict->metadata;
            } else if (candidate.judgement.verdict() == Verdict::no) {
                services_.reporter().note(
                    fmt::format("Passed over {}: {}", name.file,
                                candidate.judgement.texts(Verdict::no).front()));
            }
        }
        return true;
    }

    /// Returns false if the metadata rules the wheel out.
    bool apply_metadata(WheelCandidate& candidate, const PackageMetadata& metadata,
                        const Strings& extras) const {
        const Judgement judgement = stack_.judge(metadata, extras);
        candidate.judgement.merge(judgement);
        for (const PackageRequirement& requirement : stack_.requirements_of(metadata, extras)) {
            if (requirement.name == "torch" && requirement.url.empty() &&
                !judgement.reasons.empty()) {
                candidate.required_torch = fmt::format("torch{:.100}", requirement.versions);
            }
        }
        return judgement.reasons.empty();
    }

    void warn_of_doubts(const WheelCandidate& candidate) const {
        const ListedWheel& listed = candidate.listed;
        if (listed.yanked) {
            services_.reporter().warning(fmt::format("{} is yanked{}{:.200}", listed.name.file,
                                                     listed.yanked->empty() ? "" : ": ",
                                                     *listed.yanked));
        }
        if (candidate.judgement.verdict() == Verdict::unproven) {
            services_.reporter().warning(fmt::format("{} is unproven: {}", listed.name.file,
                                                     candidate.judgement.texts().front()));
        }
    }

    [[nodiscard]] Strings kernel_notes(const std::string& name, const WheelMakers& makers) const {
        Strings kernels = makers.kernels;
        if (const Alias* alias = services_.catalog().find_alias(name)) {
            add_unique(kernels, alias->repo.to_string());
        }
        for (std::string& kernel : kernels) {
            kernel =
                fmt::format("a kernel on the Hub does the same job: try `khub install {}`", kernel);
        }
        return kernels;
    }

    Services& services_;
    const PickOptions& options_;
    const ScanTarget target_;
    const Neighbourhood around_;
    const WheelStack stack_;
    const WheelVerdicts verdicts_;
    InstallerSettings installers_;
    HttpClient http_;
    WheelCache cache_;
    std::vector<WheelSource> named_;
    std::optional<Handover> handover_;
    std::list<Pick> picks_;
};

}  // namespace

std::string PickedWheel::requirement() const {
    return fmt::format("{} @ {}#sha256={}", with_extras, url, sha256);
}

Value PickedWheel::to_value() const {
    return Value::object({{"name", name},
                          {"version", version},
                          {"url", url},
                          {"sha256", sha256},
                          {"verdict", to_string(judgement.verdict())},
                          {"reasons", judgement.texts()}});
}

std::vector<PickedWheel> pick_wheels(Services& services, const PickOptions& options) {
    if (options.max_downloads < 0) {
        throw Error(Errc::usage, "`--max-downloads` cannot be negative");
    }
    std::vector<WantedWheel> wanted;
    Strings names;
    for (const std::string& text : options.requirements) {
        WantedWheel& one = wanted.emplace_back(WantedWheel::parse(text));
        one.takes_prereleases |= options.prereleases;
        if (contains(names, one.name)) {
            throw Error(Errc::usage, fmt::format("`{}` is asked for twice", one.name))
                .with_hint("join the versions with a comma, as in `'natten>=0.21,<0.22'`");
        }
        names.push_back(one.name);
    }
    // A project whose version must match another project's is picked after that project.
    std::ranges::stable_sort(wanted, {}, [&](const WantedWheel& one) {
        return !services.catalog().makers_of(one.name).same_version_as.empty();
    });
    WheelPicker picker(services, options);
    for (const WantedWheel& one : wanted) {
        picker.pick(one);
    }
    if (options.install) {
        picker.install();
    }
    std::vector<PickedWheel> picked;
    for (const std::string& name : names) {
        picked.push_back(picker.result_for(name));
    }
    return picked;
}

}  // namespace khub
