#include "binary/loader_model.hpp"

#include "binary/fixtures.hpp"
#include "binary/link_faults.hpp"

namespace khub {
namespace {

/// A program, a library that needs `libdep.so.1`, and a copy of that in each of several folders.
struct LibraryFolder {
    LibraryFolder() {
        const std::string dependency = read_file(compile_library(dir, "libdep.so.1", "int dep;"));
        for (const char* folder : {"program", "rpath", "variable", "runpath", "cached"}) {
            dir.write(fs::path(folder) / "libdep.so.1", dependency);
        }
        settings.machine = ElfFile::open(executable_path()).machine();
        settings.system_settings = dir.path() / "etc";
    }

    fs::path library(const std::string& name, const std::string& flag = "-s") const {
        return compile_library(dir, name, "extern int dep; int* use = &dep;",
                               {dir.path() / "libdep.so.1", flag});
    }

    fs::path program() const {
        run_tool({"cc", dir.write("bin/main.c", "int main(void) { return 0; }"), "-o",
                  dir.path() / "bin/main", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../program"});
        return dir.path() / "bin/main";
    }

    /// The name of the folder that `libdep.so.1` is taken from.
    static std::string source(LoaderModel model, const fs::path& library) {
        model.open(library, LoaderModel::Visibility::local);
        const LoadedObject* found = model.find_loaded("libdep.so.1");
        return found == nullptr ? "" : found->path.parent_path().filename().string();
    }

    TempDir dir;
    LoaderSettings settings;
};

TEST_CASE_FIXTURE(LibraryFolder, "libraries are searched in the loader's order") {
    const fs::path plain = library("plain.so");
    const fs::path rpath = library("rpath.so", "-Wl,--disable-new-dtags,-rpath,${ORIGIN}/rpath");
    const fs::path runpath = library("run.so", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/runpath");
    CHECK(source(LoaderModel(settings), plain).empty());
    CHECK(source(LoaderModel(settings), runpath) == "runpath");

    make_folders(settings.system_settings);
    // An ldconfig lists only libraries for its own CPU, so under qemu another one is named.
    const std::string ldconfig = get_variable("KHUB_TEST_LDCONFIG").value_or("/sbin/ldconfig");
    for (const std::string format : {"new", "compat"}) {
        // `-X` keeps it from changing any link.
        run_tool({ldconfig, "-X", "-c", format, "-f", dir.write("ld.so.conf", ""), "-C",
                  settings.system_settings / "ld.so.cache", dir.path() / "cached"});
        CHECK(source(LoaderModel(settings), plain) == "cached");
        CHECK(source(LoaderModel(settings), runpath) == "runpath");
    }

    settings.library_path = "/nowhere;" + (dir.path() / "variable").string();
    CHECK(source(LoaderModel(settings), plain) == "variable");
    CHECK(source(LoaderModel(settings), runpath) == "variable");
    CHECK(source(LoaderModel(settings), rpath) == "rpath");

    // This is how conda's Python makes every extension take conda's libstdc++.
    LoaderModel process(settings);
    process.start(program());
    CHECK(source(process, plain) == "program");
    CHECK(source(process, rpath) == "rpath");
    CHECK(source(process, runpath) == "variable");

    process.open(runpath, LoaderModel::Visibility::local);
    CHECK(source(process, rpath) == "variable");
    CHECK(process.consulted().contains("/nowhere"));
}

TEST_CASE_FIXTURE(LibraryFolder,
                  "a file for another machine is passed over, and named if none is left") {
    std::string foreign = read_file(dir.path() / "libdep.so.1");
    foreign[18] = 21;
    dir.write("rpath/libdep.so.1", foreign);
    const fs::path user = library("user.so", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/rpath");

    LoaderModel model(settings);
    const auto faults = find_link_faults(model, model.open(user, LoaderModel::Visibility::local));
    REQUIRE_FALSE(faults.empty());
    CHECK(contains(explain(faults.front(), model), "is for ppc64le"));

    settings.library_path = dir.path() / "variable";
    CHECK(source(LoaderModel(settings), user) == "variable");
}

TEST_CASE_FIXTURE(LibraryFolder,
                  "only a global or a preloaded library shows its symbols to others") {
    const fs::path user = compile_library(dir, "user.so", "extern int dep; int* use = &dep;");
    const auto count_faults = [&](LoaderModel model) {
        return find_link_faults(model, model.open(user, LoaderModel::Visibility::local)).size();
    };
    LoaderModel model(settings);
    model.open(dir.path() / "libdep.so.1", LoaderModel::Visibility::local);
    CHECK(count_faults(model) == 1);
    model.open(dir.path() / "libdep.so.1", LoaderModel::Visibility::global);
    CHECK(count_faults(model) == 0);

    settings.preload = "libdep.so.1";
    LoaderModel preloaded(settings);
    preloaded.start(program());
    CHECK(count_faults(preloaded) == 0);
}

}  // namespace
}  // namespace khub
