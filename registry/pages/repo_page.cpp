#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/encoding.hpp"
#include "base/parallel.hpp"
#include "pages/markdown.hpp"
#include "pages/pages.hpp"
#include "pages/release_view.hpp"
#include "select/ranking.hpp"
#include "select/select.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t max_other_versions = 8;
constexpr std::size_t signature_threads = 8;
constexpr std::size_t short_commit = 10;

/// The revision in the URL, or else the revision that `khub install` would take.
std::string chosen_revision(const Call& call, const Repo& repo) {
    if (const auto number = call.parameter("number"); !number.empty()) {
        return std::string(pull_request_prefix) + number;
    }
    if (auto revision = call.parameter("revision"); !revision.empty()) {
        return revision;
    }
    const auto versions = versions_to_try(versions_of(repo), {});
    return versions.empty() ? "main" : branch_of_version(versions.front());
}

std::vector<Candidate> rank(const std::vector<BuildView>& builds, const Machine& machine) {
    std::vector<Candidate> candidates;
    for (const auto& view : builds) {
        auto& judgement =
            candidates.emplace_back(Hardware::get().judge(view.build, machine)).judgement;
        if (view.yank) {
            judgement.add(Verdict::no, "yanked", "yanked: " + view.yank->reason);
        }
        if (!view.facts.problem.empty()) {
            judgement.add(view.facts.is_malformed ? Verdict::no : Verdict::unproven, "metadata",
                          view.facts.problem);
        }
    }
    sort_candidates(candidates);
    return candidates;
}

class RepoPage {
public:
    explicit RepoPage(Call& call)
        : call_(call),
          repo_(call.readable_repo()),
          path_(root_path(call.registry) + repo_->name.web_path()),
          revision_(chosen_revision(call, *repo_)),
          release_(call.registry, *repo_, revision_) {}

    Response render() {
        const auto& commit = release_.snapshot().commit;
        page_ = Value::object({{"title", repo_->name.id.to_string()},
                               {"path", path_},
                               {"private", repo_->is_private},
                               {"mirrored", repo_->is_mirrored()},
                               {"revision", revision_},
                               {"revision_path", path_of(revision_)},
                               {"commit", commit.id},
                               {"short_commit", commit.id.substr(0, short_commit)},
                               {"commit_title", commit.title},
                               {"author", commit.author},
                               {"date", format_time(commit.created_at).substr(0, 10)},
                               {"install", install_command()}});
        read_main();
        add_versions();
        if (const auto builds = release_.builds(advisories_); !builds.empty()) {
            page_.set("grid", build_grid(builds));
            add_builds(builds);
            add_operations(builds);
            add_machine_check(builds);
        }
        return render_page(call_, "repo", std::move(page_));
    }

private:
    [[nodiscard]] std::string path_of(std::string_view revision) const {
        return path_ + "/tree/" + percent_encode(revision);
    }

    [[nodiscard]] std::string install_command() const {
        const auto id = repo_->name.id.to_string();
        if (repo_->name.type == "model") {
            return "HF_ENDPOINT=" + shell_quote(call_.base_url()) + ' ' +
                   shell_join({"hf", "download", id, "--revision", revision_});
        }
        const auto version = version_of_branch(revision_);
        const auto spec = version ? fmt::format("{}@{}", id, *version) : id + "@rev:" + revision_;
        return shell_join({"khub", "install", spec, "--hub", call_.base_url()});
    }

    /// The card and the yanks are on `main`, whichever revision is shown.
    void read_main() {
        try {
            const ReleaseView main(call_.registry, *repo_, advisories_branch);
            if (const auto readme = main.read("README.md", max_card_bytes)) {
                page_.set("card",
                          render_markdown(Card::parse(*readme).markdown, path_ + "/resolve/main/"));
            }
            if (main.snapshot().tree.find_file(advisories_file) != nullptr) {
                advisories_ = Advisories::parse(
                    main.read(advisories_file, max_advisories_bytes).value_or(""), advisories_file);
            }
        } catch (const Refusal& refusal) {
            page_.set("warning", "Yanks are not known: " + refusal.message());
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
            page_.set("warning", "Yanks are not known: " + error.message());
        }
    }

    void add_versions() {
        Value versions = Value::array();
        for (const auto& branch : release_branches(*repo_)) {
            versions.push_back(Value::object(
                {{"name", branch}, {"link", path_of(branch)}, {"current", branch == revision_}}));
        }
        page_.set("versions", versions);
    }

    void add_builds(const std::vector<BuildView>& builds) {
        std::vector<Signature> signatures(builds.size());
        parallel_for(builds.size(), signature_threads, [&](std::size_t index) {
            signatures[index] = release_.signature(builds[index].build.variant);
        });
        Value rows = Value::array();
        Value yanks = Value::array();
        std::map<std::pair<std::string, std::string>, std::size_t> signers;
        Strings licenses;
        for (std::size_t index = 0; index < builds.size(); ++index) {
            const auto& [build, facts, yank] = builds[index];
            ++signers[{signatures[index].state, signatures[index].detail}];
            add_unique(licenses, facts.license);
            rows.push_back(
                Value::object({{"variant", build.variant},
                               {"archs", join(build.needs.archs.value_or(Strings()), " ")},
                               {"size", format_size(build.size)},
                               {"state", signatures[index].state},
                               {"yanked", yank.has_value()},
                               {"problem", facts.problem}}));
            if (yank) {
                yanks.push_back(
                    Value::object({{"variant", build.variant},
                                   {"reason", yank->reason},
                                   {"use", yank->use ? yank->use->substr(0, short_commit) : ""},
                                   {"link", path_of(yank->use.value_or(""))}}));
            }
        }
        Value summary = Value::array();
        for (const auto& [signer, count] : signers) {
            summary.push_back(Value::object({{"state", signer.first},
                                             {"detail", signer.second},
                                             {"count", count_of(count, "build")}}));
        }
        std::erase(licenses, "");
        page_.set("builds", rows).set("build_count", count_of(builds.size(), "build"));
        page_.set("yanks", yanks).set("signers", summary).set("license", join(licenses, ", "));
    }

    void add_operations(const std::vector<BuildView>& builds) {
        std::map<std::string, std::string> schemas;
        for (const auto& view : builds) {
            schemas.insert(view.facts.operations.begin(), view.facts.operations.end());
        }
        Value operations = Value::array();
        for (const auto& [name, schema] : schemas) {
            operations.push_back(Value::object(
                {{"name", name}, {"query", percent_encode(name)}, {"schema", schema}}));
        }
        page_.set("operations", operations).set("has_operations", !schemas.empty());
    }

    void add_machine_check(const std::vector<BuildView>& builds) {
        const auto& hardware = Hardware::get();
        const auto& form = call_.query;
        auto check = Value::object(
            {{"device_options", select_options(hardware.devices(), form.get("device"))},
             {"cpu_options", select_options({"x86_64", "aarch64"}, form.get("cpu"))},
             {"torch", form.get("torch")},
             {"toolkit", form.get("toolkit")},
             {"tvm_ffi", form.get("tvm_ffi")}});
        if (!form.get("device").empty()) {
            try {
                check.set("answer", answer(builds, hardware.machine(form)));
            } catch (const Error& error) {
                error.rethrow_unless(Errc::invalid_input);
                check.set("mistake", error.message());
            }
        }
        page_.set("check", check);
    }

    Value answer(const std::vector<BuildView>& builds, const Machine& machine) {
        const auto candidates = rank(builds, machine);
        const auto& best = candidates.front();
        auto result = Value::object(
            {{"verdict", to_string(best.verdict())}, {"machine", machine.to_string()}});
        if (best.usable()) {
            result.set("variant", best.variant).set("reasons", best.judgement.texts());
            return result.set("assumptions", best.assumptions);
        }
        auto obstacles = summarize_obstacles(candidates, machine);
        if (!obstacles.nearest.empty()) {
            obstacles.lines.push_back(obstacles.nearest);
        }
        return result.set("reasons", obstacles.lines).set("others", versions_that_fit(machine));
    }

    Value versions_that_fit(const Machine& machine) {
        auto branches = release_branches(*repo_);
        std::erase(branches, revision_);
        branches.resize(std::min(branches.size(), max_other_versions));
        Value fitting = Value::array();
        for (const auto& branch : branches) {
            try {
                const auto builds = ReleaseView(call_.registry, *repo_, branch).builds(advisories_);
                if (!builds.empty() && rank(builds, machine).front().verdict() == Verdict::yes) {
                    fitting.push_back(Value::object(
                        {{"name", branch}, {"link", path_of(branch) + '?' + call_.request.query}}));
                }
            } catch (const Refusal&) {
                continue;  // The mirror lacks that version, and upstream is unreachable.
            }
        }
        return fitting;
    }

    Call& call_;
    std::shared_ptr<const Repo> repo_;
    std::string path_;
    std::string revision_;
    ReleaseView release_;
    Advisories advisories_;
    Value page_;
};

}  // namespace

Response repo_page(Call& call) {
    return RepoPage(call).render();
}

}  // namespace khub::registry
