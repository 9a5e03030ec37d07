#include "author/build/job_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <thread>

#include "base/parallel.hpp"

namespace khub {
namespace {

class JobPool {
public:
    JobPool(const std::vector<JobGroup>& groups, std::uint64_t memory)
        : groups_(groups), states_(groups.size()), failures_(groups.size()), memory_(memory) {}

    void work() {
        std::unique_lock lock(mutex_);
        for (;;) {
            const auto [group, job] = next_job();
            if (job == nullptr && running_ == 0) {
                return;
            }
            // Smaller jobs must not overtake a job that waits for memory, or that job might never
            // start.
            if (job == nullptr || (running_ > 0 && memory_in_use_ + job->memory > memory_)) {
                changed_.wait(lock);
                continue;
            }
            ++states_[group].started;
            ++running_;
            memory_in_use_ += job->memory;
            lock.unlock();
            std::exception_ptr failure;
            try {
                job->run();
            } catch (...) {
                failure = std::current_exception();
            }
            lock.lock();
            if (!failures_[group]) {
                failures_[group] = failure;
            }
            ++states_[group].ended;
            --running_;
            memory_in_use_ -= job->memory;
            changed_.notify_all();
        }
    }

    [[nodiscard]] const std::vector<std::exception_ptr>& failures() const { return failures_; }

private:
    struct GroupState {
        std::size_t started = 0;
        std::size_t ended = 0;
    };

    [[nodiscard]] std::pair<std::size_t, const Job*> next_job() const {
        for (std::size_t index = 0; index < groups_.size(); ++index) {
            const std::vector<Job>& jobs = groups_[index].jobs;
            const GroupState& state = states_[index];
            if (failures_[index]) {
                continue;
            }
            if (state.started < jobs.size()) {
                return {index, &jobs[state.started]};
            }
            if (state.started == jobs.size() && state.ended == jobs.size()) {
                return {index, &groups_[index].last};
            }
        }
        return {0, nullptr};
    }

    const std::vector<JobGroup>& groups_;
    std::vector<GroupState> states_;
    std::vector<std::exception_ptr> failures_;
    std::uint64_t memory_;
    std::uint64_t memory_in_use_ = 0;
    std::size_t running_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
};

/// The words of the first line that starts with `start`.
Strings words_in(const fs::path& file, std::string_view start = "") {
    for (const std::string& line : split_lines(is_file(file) ? read_file(file) : "")) {
        if (line.starts_with(start)) {
            Strings words = split(std::string_view(line).substr(start.size()), ' ');
            std::erase(words, "");
            return words;
        }
    }
    return {};
}

/// Returns nothing if the word is missing or is not a positive number, such as `max`.
std::optional<std::uint64_t> number_at(const Strings& words, std::size_t index) {
    const auto number = index < words.size() ? parse_integer(words[index]) : std::nullopt;
    return number > 0 ? std::optional<std::uint64_t>(number) : std::nullopt;
}

std::size_t usable_processors() {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return static_cast<std::size_t>(CPU_COUNT(&allowed));
    }
#endif
    return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

PoolLimits PoolLimits::of_this_machine(const fs::path& root) {
    PoolLimits limits{usable_processors(), std::numeric_limits<std::uint64_t>::max()};
    const auto limit_memory = [&](const Strings& words, std::uint64_t unit) {
        if (const auto number = number_at(words, 0)) {
            limits.memory = std::min(limits.memory, *number * unit);
        }
    };
    const fs::path cgroups = root / "sys/fs/cgroup";
    limit_memory(words_in(root / "proc/meminfo", "MemAvailable:"), 1024);
    limit_memory(words_in(cgroups / "memory/memory.limit_in_bytes"), 1);
    // The limits of every cgroup above this process's own cgroup apply too.
    fs::path group = join(words_in(root / "proc/self/cgroup", "0::/"), " ");
    for (bool is_top = false; !is_top; group = group.parent_path()) {
        is_top = !group.has_relative_path();
        limit_memory(words_in(cgroups / group / "memory.max"), 1);
        const Strings share = words_in(cgroups / group / "cpu.max");
        const auto quota = number_at(share, 0);
        if (const auto period = number_at(share, 1); quota && period) {
            limits.jobs = std::min<std::size_t>(limits.jobs, (*quota + *period - 1) / *period);
        }
    }
    return limits;
}

std::vector<std::exception_ptr> run_job_groups(const std::vector<JobGroup>& groups,
                                               const PoolLimits& limits) {
    std::size_t count = 0;
    for (const JobGroup& group : groups) {
        count += group.jobs.size() + 1;
    }
    JobPool pool(groups, limits.memory);
    const std::size_t threads = std::max<std::size_t>(1, std::min(limits.jobs, count));
    parallel_for(threads, threads, [&](std::size_t /*thread*/) { pool.work(); });
    return pool.failures();
}

}  // namespace khub
