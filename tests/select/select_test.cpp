#include "select/select.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "base/toml.hpp"
#include "select/refusal.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

constexpr const char* compiled = "torch213-cxx11-cu130-x86_64-linux";
constexpr const char* for_old_torch = "torch212-cxx11-cu130-x86_64-linux";
constexpr const char* pure = "torch-cuda";

Requirement requirement(std::string_view text) {
    const Spec spec = Spec::parse(text);
    return {RepoId::parse(spec.name), spec.versions, spec.revision};
}

Machine gpu(const std::string& arch) {
    const TargetKind cuda{.name = "cuda", .variant_token = "cu", .toolkit_attribute = "cuda"};
    Target device(cuda);
    device.set("arch", arch).set("torch", "2.13").set("cuda", "13.0").set("cxx11_abi", true);
    device.set("machine", "x86_64").set("os", "linux");
    return {.kind = cuda, .devices = {device}, .name = arch};
}

/// Stands for the plugin: a build runs on the archs that it lists, and "?" is unproven.
Fit judge_by_archs(std::string_view /*variant*/, const BuildNeeds& needs, const Target& device) {
    Fit fit;
    if (needs.archs && contains(*needs.archs, "?")) {
        fit.judgement.add(Verdict::unproven, "arch", "its archs are not known");
    } else if (needs.archs && !contains(*needs.archs, device.string("arch").value())) {
        fit.judgement.add(Verdict::no, "arch", "no code for this GPU");
    }
    return fit;
}

Build build(const char* variant, std::optional<Strings> archs = {}, const Strings& depends = {}) {
    Build made{.variant = variant};
    made.needs.archs = std::move(archs);
    for (const std::string& dependency : depends) {
        made.needs.kernel_depends.push_back(requirement(dependency));
    }
    return made;
}

/// Sources that are tables, and answer `select` as the real ones do.
struct World {
    /// By source, then repository. The highest version comes first.
    std::map<SourceId, std::map<std::string, Listing>> sources;
    /// By variant: what checking it adds.
    std::map<std::string, std::function<void(Finding&)>> checks;
    std::vector<Machine> machines{gpu("sm_90")};
    PlanRequest request{.judge = judge_by_archs};
    /// What was asked, a line for each round.
    Strings rounds;

    Listing& offer(const char* spec, std::vector<Build> builds, const SourceId& source = "hub") {
        const Requirement named = requirement(spec);
        const int version = named.versions.exact().value();
        Listing& listing = sources[source][named.repo.to_string()];
        listing.repo = named.repo;
        listing.is_pin = source == "lock";
        listing.releases.push_back(std::make_shared<KnownRelease>(
            KnownRelease{{named.repo, version, branch_of_version(version), source + "-commit",
                          std::move(builds)}}));
        return listing;
    }

    void trust(const std::string& table) {
        request.trust = TrustPolicy({.sources = {{parse_toml(table, "config.toml"), "."}}});
    }

    Plan plan(const Strings& specs, const std::vector<SourceId>& from = {"hub"}) {
        std::vector<std::size_t> all;
        while (all.size() < machines.size()) {
            all.push_back(all.size());
        }
        request.kernels.clear();
        for (const std::string& spec : specs) {
            request.kernels.push_back({requirement(spec), from, all});
        }
        for (const SourceId& source : from) {
            request.dependency_sources[source] = from;
        }
        rounds.clear();
        for (Knowledge known;;) {
            auto result = select(request, machines, known);
            if (const Plan* made = std::get_if<Plan>(&result)) {
                return *made;
            }
            rounds.push_back(answer(std::get<Needs>(result), known));
        }
    }

    /// `acme/rope@1 torch-cuda`, or the refusal's code.
    std::string outcome(const char* spec = "acme/rope",
                        const std::vector<SourceId>& from = {"hub"}) {
        const Plan made = plan({spec}, from);
        const Choice& choice = made.outcome(made.answers.front());
        return made.answers.front().refused
                   ? std::string(to_string(refusal_error(made, choice).code()))
                   : fmt::format("{} {}", choice.release().to_string(), choice.build().variant);
    }

private:
    std::string answer(const Needs& needs, Knowledge& known) {
        Strings asked;
        for (const ListNeed& need : needs.listings) {
            Listing listing = sources[need.source][need.requirement.repo.to_string()];
            listing.repo = listing.repo == RepoId() ? need.requirement.repo : listing.repo;
            std::erase_if(listing.releases, [&need](const ReleasePtr& one) {
                return !need.requirement.versions.allows(*one->release.version);
            });
            known.listings[need.key()] = std::make_shared<Listing>(listing);
            asked.push_back("list " + need.requirement.to_string());
        }
        for (const CheckNeed& need : needs.checks) {
            Finding finding{need.known->release.without_builds(),
                            *need.known->release.find_build(need.variant)};
            if (checks.contains(need.variant)) {
                checks[need.variant](finding);
            }
            known.findings[need.key()] = std::make_shared<Finding>(finding);
            asked.push_back("check " + finding.release.to_string());
        }
        REQUIRE_FALSE(asked.empty());
        return join(asked, ", ");
    }
};

void lacks_a_symbol(Finding& finding) {
    finding.examination.links.add(Verdict::no, "symbol", "needs `c10::stable(int)`");
}

void lacks_a_signer(Finding& finding) {
    if (finding.release.version == 2) {
        finding.refusal = Error(Errc::untrusted, "is not signed");
    }
}

TEST_CASE("which version and build is taken") {
    struct Row {
        const char* name;
        std::vector<Build> second;
        std::vector<Build> first;
        std::string expected;
    };
    const std::string newer = fmt::format("acme/rope@2 {}", compiled);
    const std::string older = fmt::format("acme/rope@1 {}", compiled);
    const Build fitting = build(compiled);
    const std::vector<Row> rows{
        {"the highest that fits", {fitting}, {fitting}, newer},
        {"compiled before pure", {build(pure), fitting}, {}, newer},
        {"pure if the GPU lacks code",
         {build(pure), build(compiled, Strings{"sm_80"})},
         {fitting},
         "acme/rope@2 torch-cuda"},
        {"unproven before older", {build(compiled, Strings{"?"})}, {fitting}, newer},
        {"older if it is a yes", {build(for_old_torch)}, {fitting}, older},
        {"not older and unproven",
         {build(for_old_torch)},
         {build(compiled, Strings{"?"})},
         "no_matching_build"},
        {"an empty branch is no release", {}, {build(compiled, Strings{"?"})}, older},
        {"older if a dependency is absent",
         {build(compiled, {}, {"acme/absent@1"})},
         {fitting},
         older},
        {"older if a dependency does not fit",
         {build(compiled, {}, {"acme/old@1"})},
         {fitting},
         older},
        {"another build without that dependency",
         {build(compiled, {}, {"acme/old@1"}), build(pure)},
         {fitting},
         "acme/rope@2 torch-cuda"},
        {"not older with an unproven dependency",
         {build(for_old_torch)},
         {build(compiled, {}, {"acme/vague@1"})},
         "no_matching_build"},
        {"a cycle",
         {build(compiled, {}, {"acme/rope@1"})},
         {build(compiled, {}, {"acme/rope@2"})},
         newer},
    };
    for (const Row& row : rows) {
        CAPTURE(row.name);
        World world;
        world.offer("acme/rope@2", row.second);
        world.offer("acme/rope@1", row.first);
        world.offer("acme/old@1", {build(for_old_torch)});
        world.offer("acme/vague@1", {build(compiled, Strings{"?"})});
        CHECK(world.outcome() == row.expected);
    }
}

TEST_CASE("what stands in the way of a build that fits") {
    struct Row {
        const char* name;
        std::function<void(World&, Listing&)> arrange;
        std::string expected;
    };
    const std::vector<Row> rows{
        {"a failed check", [](World& world, Listing&) { world.checks[compiled] = lacks_a_symbol; },
         "acme/rope@2 torch-cuda"},
        {"every check",
         [](World& world, Listing&) {
             world.checks[compiled] = world.checks[pure] = lacks_a_symbol;
         },
         "link_check"},
        {"a yank",
         [](World&, Listing& listing) { listing.advisories.yanks = {{"hub-commit", compiled}}; },
         "acme/rope@2 torch-cuda"},
        {"a denial", [](World& world, Listing&) { world.trust("deny = [{ kernels = 'acme/*' }]"); },
         "untrusted"},
        {"one unsigned build",
         [](World& world, Listing&) { world.checks[compiled] = lacks_a_signer; },
         "acme/rope@2 torch-cuda"},
        {"an unsigned release, never the older one",
         [](World& world, Listing&) {
             world.checks[compiled] = world.checks[pure] = lacks_a_signer;
         },
         "untrusted"},
        {"a stranger", [](World&, Listing& listing) { listing.publisher_is_vouched_for = false; },
         "untrusted"},
        {"an allowed stranger",
         [](World& world, Listing& listing) {
             listing.publisher_is_vouched_for = false;
             world.trust("publishers = ['acme']");
         },
         fmt::format("acme/rope@2 {}", compiled)},
        {"a build that is not on disk",
         [](World& world, Listing&) {
             world.checks[compiled] = [](Finding& finding) {
                 finding.is_absent = true;
                 finding.failure = Error(Errc::offline, "offline");
             };
         },
         "acme/rope@2 torch-cuda"},
        {"a damaged build that cannot be fetched",
         [](World& world, Listing&) {
             world.checks[compiled] = [](Finding& finding) {
                 finding.failure = Error(Errc::offline, "offline");
             };
         },
         "offline"},
    };
    for (const Row& row : rows) {
        CAPTURE(row.name);
        World world;
        world.offer("acme/rope@2", {build(compiled), build(pure)});
        row.arrange(world, world.offer("acme/rope@1", {build(compiled)}));
        CHECK(world.outcome() == row.expected);
    }
}

TEST_CASE_FIXTURE(World, "all that can be asked is asked at once, and builds are checked last") {
    offer("acme/rope@1", {build(compiled, {}, {"acme/base@1", "acme/util@1"})});
    offer("acme/norm@1", {build(compiled, {}, {"acme/base@1"})});
    offer("acme/base@1", {build(pure)});
    offer("acme/util@1", {build(pure)});
    CHECK(plan({"acme/rope", "acme/norm"}).all_taken().size() == 4);
    CHECK(rounds ==
          Strings{"list acme/rope, list acme/norm", "list acme/base@1, list acme/util@1",
                  "check acme/rope@1, check acme/norm@1, check acme/base@1, check acme/util@1"});

    plan({"acme/base", "acme/absent"});
    CHECK(rounds == Strings{"list acme/base, list acme/absent"});
}

TEST_CASE_FIXTURE(World, "the policy holds for the name that was asked for, past a redirect") {
    sources["hub"]["acme/rope"].redirect = Redirect{RepoId::parse("other/rope")};
    offer("other/rope@1", {build(pure)});
    CHECK(outcome() == "other/rope@1 torch-cuda");
    trust("deny = [{ kernels = 'acme/rope' }]");
    CHECK(outcome() == "untrusted");
    CHECK(outcome("other/rope") == "other/rope@1 torch-cuda");

    sources["hub"]["other/rope"].redirect = Redirect{RepoId::parse("acme/rope")};
    CHECK(outcome() == "not_found");
}

TEST_CASE_FIXTURE(World, "a cycle is refused whole if one of its kernels is") {
    offer("acme/rope@1", {build(pure, {}, {"acme/norm@1", "acme/absent@1"})});
    offer("acme/norm@1", {build(pure, {}, {"acme/rope@1"})});
    const Plan made = plan({"acme/rope", "acme/norm"});
    CHECK(made.answers[0].refused);
    CHECK(made.answers[1].refused);
}

TEST_CASE_FIXTURE(World, "one release serves all machines, each with its own build") {
    machines = {gpu("sm_90"), gpu("sm_75")};
    offer("acme/rope@2", {build(compiled, Strings{"sm_90"})});
    offer("acme/rope@1", {build(compiled, Strings{"sm_90"}), build(pure)});
    const Plan made = plan({"acme/rope"});
    const Answer& answer = made.answers.front();
    REQUIRE(answer.taken.size() == 2);
    CHECK(made.choices[answer.taken[0]].build().variant == compiled);
    CHECK(made.choices[answer.taken[1]].build().variant == pure);
    CHECK(made.choices[answer.rejected.at(0)].machine == 1);
}

TEST_CASE_FIXTURE(World, "a later source is asked only if the earlier one does not serve") {
    offer("acme/rope@2", {build(pure)});
    Listing& pinned = offer("acme/rope@1", {build(compiled)}, "lock");
    CHECK(outcome("acme/rope", {"lock", "hub"}) == fmt::format("acme/rope@1 {}", compiled));
    checks[compiled] = lacks_a_symbol;
    CHECK(outcome("acme/rope", {"lock", "hub"}) == "acme/rope@2 torch-cuda");
    pinned.is_binding = true;
    CHECK(outcome("acme/rope", {"lock", "hub"}) == "link_check");
}

TEST_CASE_FIXTURE(World, "a dependency's pin that one machine cannot use moves for all") {
    machines = {gpu("sm_90"), gpu("sm_75")};
    request.one_commit_per_release = true;
    offer("acme/rope@1", {build(pure, {}, {"acme/base@1"})}, "lock");
    offer("acme/base@1", {build(compiled, Strings{"sm_90"})}, "lock");
    offer("acme/base@1", {build(compiled, Strings{"sm_90", "sm_75"})});
    const Plan made = plan({"acme/rope"}, {"lock", "hub"});
    CHECK(made.all_taken().size() == 4);
    for (const std::size_t index : made.all_taken()) {
        const Release& release = made.choices[index].release();
        CHECK(release.commit == (release.repo.name() == "rope" ? "lock-commit" : "hub-commit"));
    }
}

TEST_CASE_FIXTURE(World, "too many dependencies are refused before they are asked for") {
    Strings names;
    while (names.size() < 1000) {
        names.push_back(fmt::format("acme/k{}@1", names.size()));
    }
    offer("acme/rope@1", {build(pure, {}, names)});
    check_mentions(error_of([this] { plan({"acme/rope"}); }), "more than 1000 kernels");
    CHECK(rounds.size() == 1);
}

TEST_CASE_FIXTURE(World, "a long chain is refused as soon as its paths are too many") {
    for (int number = 0; number < 500; ++number) {
        offer(fmt::format("acme/k{}@1", number).c_str(),
              {build(pure, {}, {fmt::format("acme/k{}@1", number + 1)})});
    }
    check_mentions(error_of([this] { plan({"acme/k0"}); }), "more than 4096 dependencies");
    CHECK(rounds.size() == 91);
}

}  // namespace
}  // namespace khub
