#include "storage/compressor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "common/log.hpp"

namespace khub::registry {
namespace {

/// Each thread needs about 42 MiB of memory.
constexpr std::size_t compressing_threads = 2;

}  // namespace

bool make_compressed_copy(Storage& storage, const std::string& sha256, std::uint64_t size,
                          const std::stop_token& stop) {
    auto& blobs = storage.blobs();
    if (!gets_compressed_copy(size) || blobs.size_of(compressed_key(sha256))) {
        return false;
    }
    StagedFile copy(storage.staging());
    Hasher hasher(HashKind::sha256);
    ZstdWriter writer(long_zstd, size, [&](std::string_view bytes) { copy.write(bytes); });
    blobs.open(blob_key(sha256), {0, size})->drain([&](std::string_view bytes) {
        if (stop.stop_requested()) {
            throw Error(Errc::failure, "the registry is stopping");
        }
        hasher.update(bytes);
        writer.write(bytes);
    });
    writer.finish();
    copy.finish();
    if (hasher.finish_hex() != sha256) {
        throw Error(Errc::integrity, fmt::format("`{}` has the wrong bytes", blob_key(sha256)))
            .with_hint("run `khub-registry fsck`");
    }
    if (!is_worth_compressing(size, copy.size())) {
        fs::resize_file(copy.path(), 0);
    }
    blobs.put(compressed_key(sha256), copy.path());
    return true;
}

Compressor::Compressor(Storage& storage) : storage_(storage) {}

std::shared_future<void> Compressor::request(const std::string& sha256, std::uint64_t size,
                                             Turn turn) {
    Job job{sha256, size};
    const std::lock_guard lock(mutex_);
    if (!gets_compressed_copy(size) || is_stopped_ ||
        (turn == Turn::last && failed_.contains(sha256))) {
        job.ended.set_value();
        return job.ended.get_future();
    }
    failed_.erase(sha256);
    if (workers_.size() < compressing_threads) {
        workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
    const auto [entry, is_new] = unfinished_.try_emplace(sha256, job.ended.get_future());
    if (is_new) {
        waiting_.push_back(std::move(job));
        changed_.notify_one();
    }
    if (const auto queued = std::ranges::find(waiting_, sha256, &Job::sha256);
        turn == Turn::first && queued != waiting_.end()) {
        std::rotate(waiting_.begin(), queued, std::next(queued));
    }
    return entry->second;
}

void Compressor::stop() {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    for (Job& job : std::exchange(waiting_, {})) {
        job.ended.set_value();
    }
    for (std::jthread& worker : workers_) {
        worker.request_stop();
    }
}

void Compressor::work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return !waiting_.empty(); }) &&
           !stop.stop_requested()) {
        Job job = std::move(waiting_.front());
        waiting_.pop_front();
        lock.unlock();
        try {
            make_compressed_copy(storage_, job.sha256, job.size, stop);
        } catch (const std::exception& error) {
            log_line(fmt::format("warning: `{}` is not compressed: {}", blob_key(job.sha256),
                                 error.what()));
            const std::lock_guard failing(mutex_);
            failed_.insert(job.sha256);
        }
        lock.lock();
        unfinished_.erase(job.sha256);
        job.ended.set_value();
    }
}

}  // namespace khub::registry
