#include "mirror/downloads.hpp"

#include <algorithm>

#include "common/refusal.hpp"
#include "model/history.hpp"
#include "model/search.hpp"

namespace khub::registry {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_downloads = 512;

}  // namespace

class Download::Follower final : public ByteSource {
public:
    Follower(std::shared_ptr<Download> download, Slice slice)
        : download_(std::move(download)),
          position_(slice.offset),
          end_(slice.offset + slice.length) {}

    std::size_t read(char* buffer, std::size_t capacity) override {
        if (position_ == end_) {
            return 0;
        }
        auto& download = *download_;
        std::unique_lock lock(download.mutex_);
        download.followed_ = true;
        const auto released = [&] {
            return std::min(download.arrived_, download.done_ ? end_ : end_ - 1);
        };
        download.changed_.wait(lock, [&] { return download.done_ || released() > position_; });
        download.require_no_failure();
        if (released() <= position_) {
            throw Refusal(503, "the file was stored by another download");
        }
        const auto wanted = std::min<std::uint64_t>(capacity, released() - position_);
        lock.unlock();
        const auto count = download.file_.read_at(position_, buffer, wanted);
        position_ += count;
        return count;
    }

private:
    std::shared_ptr<Download> download_;
    std::uint64_t position_;
    std::uint64_t end_;
};

void Download::require_no_failure() const {
    if (!failure_.empty()) {
        throw Refusal(502, failure_);
    }
}

bool Download::wait_for(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [this] { return done_; });
    require_no_failure();
    return done_;
}

std::unique_ptr<ByteSource> Download::follow(std::shared_ptr<Download> download, Slice slice) {
    return std::make_unique<Follower>(std::move(download), slice);
}

std::shared_ptr<Download> Downloads::join(const std::string& repo_id, const RepoFile& file,
                                          HttpRequest request) {
    const std::lock_guard lock(mutex_);
    std::erase_if(running_, [](const auto& item) {
        return item.second.thread.wait_for(0s) == std::future_status::ready;
    });
    const auto key = repo_id + file.content_id();
    if (const auto found = running_.find(key); found != running_.end()) {
        // A failed download stays alive while clients still read it, but a new request gets a fresh
        // attempt.
        if (auto download = found->second.download.lock(); download && download->failure_.empty()) {
            return download;
        }
        running_.erase(found);
    }
    if (running_.size() >= max_downloads) {
        throw Refusal(429, "the mirror is fetching too many files").with_header("Retry-After", "2");
    }
    auto download = std::make_shared<Download>();
    // The thread drops its reference when it finishes, so that the file closes when the last reader
    // is done.
    auto thread = std::async(std::launch::async, [=, this, share = download]() mutable {
        run(*std::exchange(share, nullptr), repo_id, file, std::move(request));
    });
    running_.emplace(key, Running{download, std::move(thread)});
    return download;
}

bool Downloads::may_resume(const RepoFile& file) {
    const std::lock_guard lock(mutex_);
    return !unverified_.contains(file.content_id());
}

void Downloads::run(Download& download, const std::string& repo_id, const RepoFile& file,
                    HttpRequest request) {
    std::string failure;
    try {
        // Another download may have stored the file since the caller checked.
        if (!find_content(storage_.database(), repo_id, file.content_id())) {
            fetch(download, repo_id, file, std::move(request));
        }
    } catch (const std::exception& error) {
        ++metrics_.upstream_failures;
        log_line(fmt::format("error: cannot mirror `{}`: {}", file.path, error.what()));
        const auto* refusal = dynamic_cast<const Refusal*>(&error);
        failure = refusal != nullptr ? refusal->message()
                                     : fmt::format("the mirror could not fetch `{}`", file.path);
    }
    {
        const std::scoped_lock lock(mutex_, download.mutex_);
        if (!failure.empty() && download.followed_) {
            unverified_.insert(file.content_id());
        }
        download.failure_ = failure;
        download.done_ = true;
    }
    download.changed_.notify_all();
}

void Downloads::fetch(Download& download, const std::string& repo_id, const RepoFile& file,
                      HttpRequest request) {
    ++metrics_.upstream_downloads;
    StagedFile staged(storage_.staging());
    download.file_ = File::open_for_reading(staged.path());
    request.max_bytes = file.size;
    request.timeout = 30s;
    request.stop = stopping_.get_token();
    request.on_body = [&](std::string_view bytes) {
        staged.write(bytes);
        const std::lock_guard lock(download.mutex_);
        download.arrived_ = staged.size();
        download.changed_.notify_all();
    };
    if (const auto response = client_.send(std::move(request)).get(); !response.ok()) {
        throw Refusal(502,
                      fmt::format("upstream answered {} for `{}`", response.status, file.path));
    }
    staged.finish();
    const auto git_id = file.lfs_sha256 ? "" : staged.compute_git_id(git_hash_of(file.git_id));
    if (staged.size() != file.size ||
        (file.lfs_sha256 ? staged.sha256() : git_id) != file.content_id()) {
        throw Refusal(502,
                      fmt::format("upstream sent other bytes for `{}` than it lists", file.path));
    }
    store_contents(storage_, repo_id,
                   {{{file.content_id(), staged.sha256(), git_id, file.size}, staged.path()}});
    compressor_.request(staged.sha256(), file.size, Compressor::Turn::last);
    if (file.path == "README.md" || file.path.ends_with(metadata_file)) {
        storage_.database().write([&](Sql& sql) { mark_for_indexing(sql, repo_id); });
    }
}

}  // namespace khub::registry
