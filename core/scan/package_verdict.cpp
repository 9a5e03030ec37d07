#include "scan/package_verdict.hpp"

#include <algorithm>
#include <set>

#include "backend/backend.hpp"
#include "binary/native_library.hpp"
#include "scan/beside_numpy.hpp"
#include "scan/beside_torch.hpp"
#include "scan/library_use.hpp"
#include "scan/toolkit_choice.hpp"

namespace khub {
namespace {

using Findings = std::vector<const LibraryFinding*>;

/// At most this many libraries add reasons to a package's verdict. `libraries` reports them all.
constexpr std::size_t max_libraries_blamed = 3;
/// Bounds the work, since each failing library is compared with every other library.
constexpr std::size_t max_library_pairs = 1'000'000;

/// Whether this is another project's library that auditwheel or a similar tool bundled.
bool is_carried(const LibraryFinding& library) {
    return contains(library.path, ".libs/");
}

/// The path without digits. Builds of a library for several toolkits, GPUs or CPUs differ only in
/// those.
std::string family_of(const LibraryFinding& library) {
    std::string family = library.path;
    std::erase_if(family, [](char letter) { return letter >= '0' && letter <= '9'; });
    return family;
}

bool has_topic(const Judgement& judgement, std::string_view topic) {
    return std::ranges::any_of(judgement.reasons,
                               [&](const Reason& reason) { return reason.topic == topic; });
}

/// Whether the library has a fault other than this machine lacking a GPU, driver or environment.
bool is_failing(const LibraryFinding& library) {
    const auto is_fault = [](const Reason& reason) {
        return reason.verdict == Verdict::no ||
               !contains(Strings{"device", "driver", "link-check"}, reason.topic);
    };
    return std::ranges::any_of(library.links.reasons, is_fault) ||
           std::ranges::any_of(library.code.reasons, is_fault);
}

class PackageJudge {
public:
    PackageJudge(const NativePackage& package, std::vector<LibraryFinding>& libraries,
                 const DistributionHabits& habits, const LibraryExaminer& examiner)
        : package_(package),
          libraries_(libraries),
          habits_(habits),
          examiner_(examiner),
          use_(package, habits) {}

    Judgement run(const std::optional<fs::path>& interpreter) {
        choose_by_toolkit();
        for (LibraryFinding& library : libraries_) {
            apply_habits(library);
        }
        const auto is_in_doubt = [this](const LibraryFinding& library) {
            return !is_set_aside(library) && (is_failing(library) || library.needs_torch_first ||
                                              library.is_for_another_python);
        };
        const auto in_doubt =
            static_cast<std::size_t>(std::ranges::count_if(libraries_, is_in_doubt));
        if (in_doubt * libraries_.size() > max_library_pairs) {
            judge_as_a_whole();
            judgement_.add(Verdict::unproven, "limit",
                           fmt::format("{} of its libraries fail, too many to weigh", in_doubt));
            return judgement_;
        }
        if (in_doubt > 0 && !choice_) {
            use_.trace(interpreter);
        }
        for (LibraryFinding& library : libraries_) {
            apply_use(library);
        }
        judge_as_a_whole();
        for (const LibraryFinding& library : libraries_) {
            judge_one(library);
        }
        return judgement_;
    }

    [[nodiscard]] const ImportTrace& trace() const { return use_.found(); }

private:
    template <typename Test>
    [[nodiscard]] Findings select(Test test) const {
        Findings chosen;
        for (const LibraryFinding& library : libraries_) {
            if (!is_set_aside(library) && test(library)) {
                chosen.push_back(&library);
            }
        }
        return chosen;
    }

    /// Whether the library is left out of the verdict, unless the import is certain to load it.
    [[nodiscard]] bool is_set_aside(const LibraryFinding& library) const {
        const bool is_passed_over = choice_ && choice_->chosen != library.path;
        return is_carried(library) || library.is_no_library || is_passed_over ||
               matches_any(habits_.optional, library.path) ||
               (library.is_for_another_python && has_build_for_this_python(library));
    }

    [[nodiscard]] bool has_build_for_this_python(const LibraryFinding& library) const {
        const std::string start =
            fs::path(library.path).replace_filename(library_stem(library.path) + ".");
        // The libraries are sorted, and a module has a build for a few Pythons at most.
        constexpr std::ptrdiff_t most_builds = 64;
        const auto first = std::ranges::lower_bound(libraries_, start, {}, &LibraryFinding::path);
        return std::any_of(first, first + std::min(most_builds, libraries_.end() - first),
                           [&](const LibraryFinding& other) {
                               return !other.is_for_another_python && other.path.starts_with(start);
                           });
    }

    void choose_by_toolkit() {
        const InstalledTorch* torch = examiner_.torch();
        if (habits_.by_toolkit.empty() || torch == nullptr || !torch->toolkit ||
            torch->backend != examiner_.backend().name()) {
            return;
        }
        choice_ = ToolkitChoice::of(package_, habits_, *torch, examiner_.python()->root());
        if (choice_ && choice_->chosen.empty()) {
            const std::string title = examiner_.toolkit_title(torch->backend);
            judgement_.add(Verdict::no, "toolkit-version",
                           fmt::format("built for {} {}, but {}", title,
                                       join(choice_->offered, ", "), choice_->wanted));
        }
    }

    void apply_habits(LibraryFinding& library) const {
        if (habits_.hidden_device_code && library.has_device_code) {
            std::erase_if(library.code.reasons,
                          [](const Reason& reason) { return reason.topic == "arch"; });
        }
        const InstalledTorch* torch = examiner_.torch();
        if (torch == nullptr || !torch->toolkit || !library.toolkit ||
            library.backend != torch->backend ||
            library.toolkit->major() == torch->toolkit->major()) {
            return;
        }
        // Two toolkit runtimes can share a process, so a different toolkit is blamed only if a
        // library is missing or the catalog requires the same toolkit.
        const std::string ending = fmt::format(".so.{}", library.toolkit->major());
        const bool lacks_library =
            library.links.verdict() == Verdict::no && has_topic(library.links, "library") &&
            std::ranges::any_of(library.needed,
                                [&](const std::string& name) { return name.ends_with(ending); });
        if (lacks_library || (habits_.same_toolkit && !is_carried(library))) {
            library.links.reasons.insert(
                library.links.reasons.begin(),
                {Verdict::no, "toolkit-version",
                 fmt::format("built for {} {}, but Torch has {}",
                             examiner_.toolkit_title(library.backend), library.toolkit->major(),
                             torch->toolkit->major())});
        }
    }

    /// Corrects a library's verdict using the trace of the package's Python code.
    void apply_use(LibraryFinding& library) const {
        const std::optional<Reach> reach = use_.reach_of(library);
        const bool is_opened_by_path = use_.is_named(library) || (!reach && use_.computed_load());
        if (library.is_for_another_python && (library.is_extension || package_.is_lone_library) &&
            (!is_opened_by_path || has_build_for_this_python(library))) {
            // If the package also has modules for this Python, a module that is never imported may
            // be opened by path, where its tag does not matter.
            const bool is_certain =
                trace().failure.empty() &&
                (reach || has_build_for_this_python(library) ||
                 std::ranges::all_of(libraries_, [](const LibraryFinding& other) {
                     return !other.is_extension || other.is_for_another_python;
                 }));
            library.links.add(is_certain ? Verdict::no : Verdict::unproven, "python",
                              fmt::format("`{}` is named for another Python than {}", library.path,
                                          examiner_.python()->version().to_string()));
            return;
        }
        // An extension module may itself open the library that has the device code.
        const bool may_be_loaded = reach >= Reach::conditional ||
                                   (library.needs_torch_first && library.has_device_code &&
                                    std::ranges::any_of(libraries_, &LibraryFinding::is_extension));
        if (library.needs_torch_first && !use_.imports_torch() && may_be_loaded) {
            library.links.add(
                Verdict::unproven, "library",
                fmt::format("`{}` finds its libraries only if Torch is imported first",
                            library.path));
        } else if ((has_topic(library.links, "library") || has_topic(library.links, "symbol")) &&
                   !has_topic(library.links, "toolkit-version")) {
            link_again(library, reach);
        }
    }

    void link_again(LibraryFinding& library, std::optional<Reach> reach) const {
        // If the import is not seen to open a backend's library, assume that it is a plugin of the
        // package's native code, which has already loaded what the plugin calls.
        const bool is_native_plugin =
            reach < Reach::caught && !library.is_extension && !library.backend.empty();
        if (!reach && !use_.computed_load() && !is_native_plugin) {
            return;
        }
        OpenedBefore before{.are_global = is_native_plugin,
                            .siblings = siblings_opened_for(library)};
        for (const LibraryFinding& other : libraries_) {
            const bool is_host = is_native_plugin && other.backend.empty() && !is_set_aside(other);
            if (other.links.verdict() == Verdict::yes &&
                (is_host || use_.reach_of(other) >= Reach::caught)) {
                before.loaded.push_back(other.path);
            }
        }
        examiner_.link_again(package_, library, trace(), before);
    }

    /// The package's own libraries that `library` needs, in load order. Code that opens libraries
    /// by computed paths is assumed to open these first.
    [[nodiscard]] Strings siblings_opened_for(const LibraryFinding& library) const {
        Findings found{&library};
        for (std::size_t next = 0; next < found.size() && use_.computed_load(); ++next) {
            for (const LibraryFinding& other : libraries_) {
                if (contains(found[next]->needed, fs::path(other.path).filename().native()) &&
                    !is_carried(other) && std::ranges::find(found, &other) == found.end()) {
                    found.push_back(&other);
                }
            }
        }
        Strings paths;
        std::transform(found.rbegin(), found.rend() - 1, std::back_inserter(paths),
                       std::mem_fn(&LibraryFinding::path));
        return paths;
    }

    /// The libraries that Python or a user would open, leaving out those that only other libraries
    /// need.
    [[nodiscard]] Findings entry_points() const {
        std::set<std::string> needed;
        for (const LibraryFinding& library : libraries_) {
            needed.insert(library.needed.begin(), library.needed.end());
        }
        const bool is_toolkit = trace().loads.empty() &&
                                std::ranges::none_of(libraries_, &LibraryFinding::is_extension);
        return select([&](const LibraryFinding& library) {
            return is_toolkit || library.is_extension || use_.reach_of(library) ||
                   !needed.contains(fs::path(library.path).filename());
        });
    }

    /// The libraries of which at least one must work for the package to use the machine's devices.
    [[nodiscard]] Findings for_the_devices() const {
        const TargetKind& kind = examiner_.machine().kind;
        if (kind.is_host) {
            // Without a known GPU, device code matters only if there may be a GPU that khub has not
            // seen.
            return select([](const LibraryFinding& library) {
                return library.links.verdict() != Verdict::no &&
                       library.code.verdict() != Verdict::yes;
            });
        }
        Findings found = select([&](const LibraryFinding& library) {
            return library.backend == kind.name && library.has_device_code;
        });
        if (found.empty()) {
            found =
                select([&](const LibraryFinding& library) { return library.backend == kind.name; });
        }
        return found.empty() ? select(std::mem_fn(&LibraryFinding::has_device_code)) : found;
    }

    /// Gives the package the verdict of the best library in `group`.
    void judge_best(const Findings& group, Verdict at_most) {
        const auto best = std::ranges::min_element(group, {}, &LibraryFinding::verdict);
        if (best == group.end()) {
            return;
        }
        Findings blamed = group;
        // A library that loads but has no code for the GPU is a more useful cause than a library
        // built for another toolkit.
        std::ranges::stable_sort(blamed, {}, [](const LibraryFinding* library) {
            return std::pair(library->is_for_another_cpu, library->links.verdict());
        });
        for (const LibraryFinding* library : blamed) {
            if (library->verdict() == (*best)->verdict()) {
                blame(*library, at_most);
            }
        }
    }

    void judge_as_a_whole() {
        const Findings for_devices = for_the_devices();
        // A library that lacks only another project's library may be an optional plugin. If some
        // other library for the backend works, the package may still be able to use the GPU.
        const auto may_be_plugin = [](const LibraryFinding* library) {
            return library->code.verdict() != Verdict::no && !library->links.reasons.empty() &&
                   std::ranges::all_of(library->links.reasons, [](const Reason& reason) {
                       return reason.topic == "library";
                   });
        };
        const bool has_way_out = std::ranges::any_of(for_devices, may_be_plugin) &&
                                 !select([&](const LibraryFinding& other) {
                                      return other.backend == examiner_.backend().name() &&
                                             other.verdict() != Verdict::no;
                                  }).empty();
        judge_best(for_devices, has_way_out ? Verdict::unproven : Verdict::no);
        judge_best(entry_points(), Verdict::no);
    }

    void judge_one(const LibraryFinding& library) {
        const bool is_chosen = choice_ && choice_->chosen == library.path;
        const std::optional<Reach> reach = is_chosen ? Reach::always : use_.reach_of(library);
        if (library.verdict() == Verdict::yes ||
            (library.is_for_another_python && is_set_aside(library))) {
            return;
        }
        if (reach == Reach::always) {
            // A library without code for this GPU still loads, and another library may have that
            // code.
            blame(library, library.links.verdict() == Verdict::no || is_chosen ? Verdict::no
                                                                               : Verdict::unproven);
        } else if (judgement_.verdict() != Verdict::no &&
                   !blamed_.contains({&library, Verdict::unproven}) && may_matter(library, reach)) {
            blame(library, Verdict::unproven,
                  trace().failure.empty()
                      ? "; the import may not load it"
                      : "; whether the import loads it is not known, since " + trace().failure);
        }
    }

    /// Whether a failing library that the import might not load affects the verdict. Optional
    /// plugins and builds for other machines do not.
    [[nodiscard]] bool may_matter(const LibraryFinding& library, std::optional<Reach> reach) const {
        const auto works = [](const LibraryFinding& other) {
            return other.links.verdict() != Verdict::no;
        };
        const bool is_for_elsewhere =
            library.is_for_another_cpu || has_topic(library.links, "cpu-level") ||
            (!library.backend.empty() && library.backend != examiner_.backend().name());
        if (is_set_aside(library) || is_for_elsewhere || !is_failing({.links = library.links})) {
            return false;
        }
        if (library.is_damaged || !trace().failure.empty()) {
            return true;
        }
        if (has_topic(library.links, "toolkit-version")) {
            return select([&](const LibraryFinding& other) {
                       return works(other) && other.backend == library.backend && other.toolkit &&
                              other.toolkit != library.toolkit;
                   })
                .empty();
        }
        const Findings family = select(
            [&](const LibraryFinding& other) { return family_of(other) == family_of(library); });
        if (std::ranges::any_of(
                family, [&](const auto* other) { return other != &library && works(*other); })) {
            return false;
        }
        const bool is_something_reached =
            !select([&](const LibraryFinding& other) {
                 return works(other) && use_.reach_of(other).has_value();
             }).empty();
        if (!reach && library.is_extension) {
            return !is_something_reached;
        }
        if (!reach && use_.computed_load() && (family.size() > 1 || !is_something_reached)) {
            // The code opens a library by a computed path, and no build of this library works.
            reach = family.size() > 1 ? Reach::conditional : use_.computed_load();
        }
        if (reach == Reach::conditional || reach == Reach::always) {
            return true;
        }
        // A missing library suggests an optional plugin, but these faults mean that the library
        // does not fit the environment.
        return reach &&
               (has_topic(library.links, "symbol-version") || has_topic(library.links, "python") ||
                (library.links_torch() && has_topic(library.links, "symbol")));
    }

    /// Adds a library's reasons to the package's, with their verdicts capped at `at_most`.
    void blame(const LibraryFinding& library, Verdict at_most, const std::string& doubt = {}) {
        const Verdict verdict = std::min(library.verdict(), at_most);
        if (verdict == Verdict::yes || blamed_.contains({&library, verdict}) ||
            ++counts_[verdict] > max_libraries_blamed) {
            return;
        }
        blamed_.emplace(&library, verdict);
        for (const Judgement* part : {&library.links, &library.code}) {
            for (const Reason& reason : part->reasons) {
                judgement_.add(std::min(reason.verdict, at_most), reason.topic,
                               reason.text + (reason.verdict > at_most ? doubt : ""));
            }
        }
    }

    const NativePackage& package_;
    std::vector<LibraryFinding>& libraries_;
    const DistributionHabits& habits_;
    const LibraryExaminer& examiner_;
    LibraryUse use_;
    std::optional<ToolkitChoice> choice_;
    std::set<std::pair<const LibraryFinding*, Verdict>> blamed_;
    std::map<Verdict, std::size_t> counts_;
    Judgement judgement_;
};

}  // namespace

PackageVerdict judge_package(const NativePackage& package, std::vector<LibraryFinding> libraries,
                             const DistributionHabits& habits, const LibraryExaminer& examiner,
                             const std::optional<fs::path>& interpreter) {
    PackageJudge judge(package, libraries, habits, examiner);
    PackageVerdict verdict{.report = {package.name, package.version}};
    verdict.report.judgement = judge.run(interpreter);
    verdict.is_lasting = judge.trace().failure.empty();
    verdict.consulted = judge.trace().consulted;
    for (const auto& [module, reach] : judge.trace().modules) {
        verdict.consulted.emplace_back(module);
    }
    if (examiner.python() != nullptr) {
        verdict.report.judgement.merge(judge_beside_numpy(package, libraries, *examiner.python()));
    }
    judge_beside_torch(verdict.report.judgement, package, libraries, examiner);
    for (LibraryFinding& library : libraries) {
        // Do not cache a verdict on an unreadable file: its mode can change without its time
        // changing.
        verdict.is_lasting &= !library.is_damaged || library.links.verdict() == Verdict::no;
        library.links.merge(library.code);
        if (!library.is_no_library || package.is_lone_library) {
            verdict.report.libraries.push_back({library.path, std::move(library.links)});
        }
    }
    return verdict;
}

}  // namespace khub
