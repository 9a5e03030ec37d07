#include "author/build/job_pool.hpp"

#include <doctest/doctest.h>

#include <latch>
#include <mutex>
#include <thread>

#include "base/atomic_file.hpp"
#include "base/error.hpp"

namespace khub {
namespace {

/// Makes jobs that note their names, and the most that ran at once.
struct PoolWitness {
    Job job(
        const std::string& name, std::uint64_t memory, const std::function<void()>& work = [] {}) {
        return {memory, [=, this] {
                    change(1, static_cast<std::int64_t>(memory), name);
                    std::this_thread::sleep_for(std::chrono::milliseconds(1));
                    work();
                    change(-1, -static_cast<std::int64_t>(memory), "");
                }};
    }

    void change(int jobs, std::int64_t bytes, const std::string& name) {
        const std::scoped_lock lock(mutex);
        most_jobs = std::max(most_jobs, running += jobs);
        most_memory = std::max(most_memory, memory_now += bytes);
        started += name;
    }

    std::mutex mutex;
    std::string started;
    int running = 0;
    int most_jobs = 0;
    std::int64_t memory_now = 0;
    std::int64_t most_memory = 0;
};

TEST_CASE("jobs of different groups run at once, up to the limit") {
    PoolWitness witness;
    std::latch all_three(3);
    const auto meet = [&] { all_three.arrive_and_wait(); };
    run_job_groups({{{witness.job("a", 1, meet), witness.job("b", 1, meet)}, witness.job("A", 1)},
                    {{witness.job("c", 1, meet), witness.job("d", 1)}, witness.job("C", 1)}},
                   {.jobs = 3, .memory = 100});
    CHECK(witness.most_jobs == 3);
    CHECK(witness.started.size() == 6);
}

TEST_CASE("memory bounds the pool, and a job that needs more than all of it runs alone") {
    PoolWitness witness;
    JobGroup group{.last = witness.job("z", 1)};
    for (const std::uint64_t memory : {4, 4, 4, 11, 4, 4, 4}) {
        group.jobs.push_back(witness.job("a", memory));
    }
    run_job_groups({group}, {.jobs = 8, .memory = 10});
    CHECK(witness.most_memory == 11);
    CHECK(witness.most_jobs <= 2);
    CHECK(witness.started == "aaaaaaaz");
}

TEST_CASE("a failure ends its own group, and no other") {
    PoolWitness witness;
    const auto fail = [] { throw Error(Errc::failure, "broken"); };
    const auto failures =
        run_job_groups({{{witness.job("a", 1, fail), witness.job("b", 1)}, witness.job("A", 1)},
                        {{witness.job("c", 1)}, witness.job("C", 1)},
                        {{}, witness.job("D", 1, fail)}},
                       {.jobs = 1, .memory = 10});
    CHECK(witness.started == "acCD");
    CHECK_THROWS_WITH(std::rethrow_exception(failures[0]), "broken");
    CHECK_FALSE(failures[1]);
    CHECK(failures[2]);
}

TEST_CASE("the pool keeps within the tightest of the machine and its cgroups") {
    const TempDir root;
    root.write("proc/meminfo", "MemTotal:   9000 kB\nMemAvailable:    8000 kB\n");
    CHECK(PoolLimits::of_this_machine(root.path()).memory == 8'192'000);

    root.write("proc/self/cgroup", "0::/jobs/mine\n");
    root.write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    root.write("sys/fs/cgroup/jobs/memory.max", "5000\n");
    root.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
    const PoolLimits limits = PoolLimits::of_this_machine(root.path());
    CHECK(limits.memory == 5000);
    CHECK(limits.jobs == 1);
}

}  // namespace
}  // namespace khub
