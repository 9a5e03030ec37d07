#include "environment/link.hpp"

#include <atomic>

#include "base/parallel.hpp"
#include "environment/fixtures.hpp"
#include "support/errors.hpp"

namespace khub {

TEST_CASE_FIXTURE(LinkFixture, "a link is read back as it was made") {
    Link wanted = link("acme/fused-gelu", 2);
    wanted.dependencies = {build("acme/base", 1, {{"__init__.py", ""}})};
    wanted.build.depends = {{"Acme/Base", wanted.dependencies[0].folder}};
    wanted.judgement.add(Verdict::unproven, "arch", "no GPU was found");
    wanted.fingerprint = "f1";
    wanted.stamps.add(dir.write("lib m\n\xff.so", "x"));
    wanted.stamps.add(root / "none");
    wanted.details = Value::object({{"hub", "corp"}});
    CHECK(make_link(environment(), wanted).module == "fused_gelu");

    const auto links = list_links(environment());
    REQUIRE(links.size() == 1);
    CHECK(links[0].build == wanted.build);
    CHECK(links[0].dependencies == wanted.dependencies);
    CHECK(links[0].judgement.reasons == wanted.judgement.reasons);
    CHECK(links[0].fingerprint == "f1");
    CHECK(links[0].stamps == wanted.stamps);
    CHECK(link_staleness(links[0]) == "");
    CHECK(links[0].details == wanted.details);
    CHECK(find_link(environment(), RepoId::parse("ACME/fused-gelu")));
    CHECK_FALSE(find_link(environment(), RepoId::parse("other/fused-gelu")));
    CHECK_FALSE(make_link(environment(), wanted).changed);
}

TEST_CASE_FIXTURE(LinkFixture, "a link whose stamps are lost is stale until it is made again") {
    Link wanted = link("acme/gelu");
    wanted.stamps.add(dir.write("libm.so", "x"));
    add(wanted);
    const fs::path file = links / "gelu/khub-stamps";
    SUBCASE("gone") {
        remove_tree(file);
    }
    SUBCASE("emptied") {
        write_file(file, "");
    }
    const Link damaged = read_link(environment(), "gelu").value();
    CHECK(link_staleness(damaged) == "`" + file.string() + "` has changed");
    CHECK_FALSE(StampChecker().are_current(damaged.stamps));

    add(wanted);
    CHECK(link_staleness(read_link(environment(), "gelu").value()) == "");
}

TEST_CASE_FIXTURE(LinkFixture, "stamps of one file from two times are told apart in one run") {
    Stamps before;
    before.add(dir.write("libm.so", "x"));
    Stamps after;
    after.add(dir.write("libm.so", "longer"));
    StampChecker checker;
    for (int round = 0; round < 2; ++round) {
        CHECK(checker.are_current(after));
        CHECK_FALSE(checker.are_current(before));
    }
}

TEST_CASE_FIXTURE(LinkFixture, "a link is stale when anything that it rests on has changed") {
    install_torch("2.13.0");
    Link wanted = link("acme/gelu");
    wanted.stamps.add(root / "libnew.so");
    add(wanted);
    const Link made = read_link(environment(), "gelu").value();
    REQUIRE(link_staleness(made) == "");

    SUBCASE("a library appeared") {
        dir.write("libnew.so", "");
    }
    SUBCASE("Torch was upgraded") {
        install_torch("2.13.10");
    }
    SUBCASE("the cache was emptied") {
        remove_tree(root / "cache");
    }
    SUBCASE("the loader lost a file") {
        remove_tree(links / "gelu/_khub/builds.py");
    }
    SUBCASE("the metadata is gone") {
        remove_tree(links / list_folder(links).back());
    }
    SUBCASE("what type checkers read is gone") {
        remove_tree(links / "gelu-stubs");
    }
    SUBCASE("the file that puts links on the path is gone") {
        remove_tree(site / "khub.pth");
    }
    CHECK(link_staleness(made) != "");

    add(link("acme/gelu"));
    CHECK(link_staleness(read_link(environment(), "gelu").value()) == "");
}

TEST_CASE_FIXTURE(LinkFixture, "names that mean something else are never linked") {
    write_file(site / "taken/__init__.py", "mine = 1\n");
    write_file(site / "single.py", "");
    write_file(site / "spread/part.py", "");
    write_file(site / "extra.pth", (root / "extra").string());
    write_file(root / "extra/far.py", "");
    add(link("acme/gelu"));
    const Strings before = list_files(site.parent_path());
    for (const auto& [name, reason] : Files{{"json", "standard library"},
                                            {"sys", "standard library"},
                                            {"sitecustomize", "reserved"},
                                            {"usercustomize", "reserved"},
                                            {"torch", "reserved"},
                                            {"lambda", "cannot be"},
                                            {"3d-conv", "cannot be"},
                                            {"taken", "already importable"},
                                            {"single", "already importable"},
                                            {"spread", "already importable"},
                                            {"far", "already importable"},
                                            {"GELU", "pip could not tell"},
                                            {"gelu", "`acme/gelu@1`"}}) {
        const std::string refusal = make_link(environment(), link("other/" + name)).refusal;
        CHECK_MESSAGE(contains(refusal, reason), name << ": " << refusal);
    }
    CHECK(list_files(site.parent_path()) == before);
}

TEST_CASE_FIXTURE(LinkFixture, "of two majors the direct one is linked, in either order") {
    Link dependency = link("acme/gelu", 1);
    dependency.direct = false;
    add(dependency);
    add(link("acme/gelu", 2));
    CHECK(contains(make_link(environment(), dependency).refusal, "acme/gelu@2"));
    CHECK(read_link(environment(), "gelu").value().build.version == 2);
    const Strings entries = list_folder(links);
    REQUIRE(entries.size() == 4);
    CHECK(glob_match("_gelu_*.py", entries[0]));
    CHECK(entries[1] == "gelu");
    CHECK(entries[2] == "gelu-stubs");
    CHECK(entries[3] == "khub_kernel_gelu-2+khub.gaaaaaaa.dist-info");

    dependency.build = link("acme/gelu", 2).build;
    add(dependency);
    CHECK(read_link(environment(), "gelu").value().direct);
}

TEST_CASE_FIXTURE(LinkFixture, "a link stays until its last owner lets go") {
    Link wanted = link("acme/gelu");
    add(wanted);
    wanted.owners = {"/srv/project"};
    add(wanted);
    const Link made = read_link(environment(), "gelu").value();
    CHECK_FALSE(release_link(environment(), made, "/srv/stranger"));
    CHECK_FALSE(release_link(environment(), made, "/srv/project"));
    CHECK(python("import gelu; print(gelu.answer)") == "42");
    CHECK(release_link(environment(), made, plain_install));
    CHECK(list_files(site.parent_path()).empty());
    CHECK(is_file(wanted.build.folder / "__init__.py"));
}

TEST_CASE_FIXTURE(LinkFixture, "a damaged record is repaired, and a newer one is refused") {
    add(link("acme/gelu"));
    write_file(links / "gelu/khub-link.json", "{\"format\": 1, \"bui");
    CHECK(list_links(environment()).empty());
    CHECK(contains(try_python("import gelu").err, "is damaged; run `khub sync`"));
    add(link("acme/gelu"));
    CHECK(list_links(environment()).size() == 1);

    write_file(links / "gelu/khub-link.json", "{\"format\": 2}");
    check_mentions(error_of([&] { make_link(environment(), link("acme/gelu")); }), "newer khub");
}

TEST_CASE_FIXTURE(LinkFixture, "a link that cannot be finished leaves the old one in place") {
    add(link("acme/gelu", 1));
    const Strings before = list_files(site.parent_path());
    Link broken = link("acme/gelu", 2);
    broken.mode = LinkMode::copy;
    remove_tree(broken.build.folder);
    CHECK_THROWS_AS(make_link(environment(), broken), Error);
    CHECK(list_files(site.parent_path()) == before);
    CHECK(read_link(environment(), "gelu").value().build.version == 1);
}

TEST_CASE_FIXTURE(LinkFixture, "a reader always finds a link while others replace it") {
    const std::vector<Link> majors = {link("acme/gelu", 1), link("acme/gelu", 2)};
    const auto shared = environment();
    add(majors[0]);
    std::atomic<int> failures = 0;
    parallel_for(12, 4, [&](std::size_t index) {
        failures += make_link(shared, majors[index % 2]).linked() ? 0 : 1;
        for (int turn = 0; turn < 20; ++turn) {
            failures += read_link(shared, "gelu") ? 0 : 1;
        }
    });
    CHECK(failures == 0);
    // The link, its metadata, its stubs, and the module that pickles name.
    CHECK(list_folder(links).size() == 4);
}

}  // namespace khub
