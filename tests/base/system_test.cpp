#include <atomic>

#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "base/parallel.hpp"
#include "base/process.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

using namespace std::chrono_literals;

TEST_CASE("an abandoned write keeps the old file and leaves nothing behind") {
    const TempDir dir;
    const fs::path path = dir.write("khub.lock", "old");
    AtomicFile(path).write("ne");
    CHECK(read_file(path) == "old");
    replace_file(path, "new");
    CHECK(read_file(path) == "new");
    CHECK(list_folder(dir.path()) == Strings{"khub.lock"});
}

TEST_CASE("reading is bounded, also where the file misstates its size") {
    const TempDir dir;
    const fs::path path = dir.write("five", "12345");
    CHECK(read_file(path, 5) == "12345");
    check_mentions(error_of([&] { read_file(path, 4); }), "larger than 4 B");
    check_mentions(error_of([] { read_file("/dev/zero", 1 << 20); }), "larger than 1.0 MiB");
    CHECK_FALSE(read_file_if_exists(path / "below-a-file"));
}

TEST_CASE("a path that could leave its folder is unsafe") {
    for (const char* path :
         {"", "/etc/passwd", "..", "a/../b", "a//b", "./a", "a/", "a\\b", "a\nb"}) {
        CHECK_MESSAGE(!is_safe_relative_path(path), path);
    }
    CHECK(is_safe_relative_path("a/..b/c d+#.txt"));
}

TEST_CASE("a held lock is not given twice, and waiting for it ends") {
    const TempDir dir;
    auto first = FileLock::acquire(dir.path() / "a/lock", 0ms);
    CHECK(first);
    CHECK_FALSE(FileLock::acquire(dir.path() / "a/lock", 5ms));
    first.reset();
    CHECK(FileLock::acquire(dir.path() / "a/lock", 0ms));
}

TEST_CASE("a child gets its arguments and variables as written") {
    const ProcessResult result = run_process(
        {.arguments = {"sh", "-c", R"(printf %s "$1$X"; echo oh >&2; exit 3)", "sh", "a $b;"},
         .variables = {{"X", "c d"}}});
    CHECK(result.out == "a $b;c d");
    CHECK(result.err == "oh\n");
    CHECK(result.ending() == "exited with status 3");
}

TEST_CASE("a child that hangs or cannot start is reported") {
    CHECK(run_process({.arguments = {"sleep", "600"}, .time_limit = 20ms}).ending() == "timed out");
    check_mentions(error_of([] { run_process({.arguments = {"no-such-program"}}); }),
                   "cannot run `no-such-program`");
}

TEST_CASE("parallel work is all done, and a failure comes back") {
    std::atomic<std::size_t> sum = 0;
    parallel_for(100, 4, [&sum](std::size_t index) { sum += index; });
    CHECK(sum == 4950);
    CHECK(error_of([] {
              parallel_for(9, 3,
                           [](std::size_t index) { throw Error(Errc::io, std::to_string(index)); });
          }).message() == "0");
}

}  // namespace
}  // namespace khub
