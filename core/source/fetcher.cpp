#include "source/fetcher.hpp"

#include <algorithm>

#include "hub/answers.hpp"

namespace khub {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto progress_interval = 100ms;
constexpr auto unmentioned_wait = 2s;

Errc code_of(const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const Error& error) {
        return error.code();
    } catch (...) {
        return Errc::failure;
    }
}

}  // namespace

BlobSupply::Open Fetcher::from(const Hub& hub) {
    return [hub](const Store& store, BuildKey key, WorkFolder& work) {
        return std::make_unique<Fetcher>(hub, store, std::move(key), work);
    };
}

Fetcher::Fetcher(Hub hub, const Store& store, BuildKey key, WorkFolder& work)
    : hub_(std::move(hub)), store_(store), key_(std::move(key)), work_(work), thread_([this] {
          run();
      }) {}

Fetcher::~Fetcher() {
    if (thread_.joinable()) {
        fail(std::make_exception_ptr(Error(Errc::failure, "the download was cancelled")));
        thread_.join();
    }
}

void Fetcher::add(std::vector<RepoFile> files) {
    for (const RepoFile& file : files) {
        bytes_wanted_ += file.size;
    }
    const std::lock_guard lock(mutex_);
    batches_.push_back(std::move(files));
    changed_.notify_all();
}

std::map<std::string, std::string> Fetcher::finish() {
    {
        const std::lock_guard lock(mutex_);
        closed_ = woken_ = true;
        changed_.notify_all();
    }
    if (thread_.joinable()) {
        thread_.join();
    }
    if (failure_) {
        std::rethrow_exception(failure_);
    }
    return sha256_;
}

void Fetcher::run() {
    try {
        work();
    } catch (...) {
        fail(std::current_exception());
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return requests_ == 0; });
    if (failure_ && code_of(failure_) == Errc::network) {
        keep_for_resuming();
    }
    lock.unlock();
    // Clear after unlocking: this joins the unpacking threads, which take the mutex in `wake`.
    large_.clear();
    download_lock_.reset();
    show_progress(true);
}

void Fetcher::work() {
    for (;;) {
        std::unique_lock lock(mutex_);
        if (requests_ == 0 && batches_.empty() && singles_.empty() && packs_.empty() &&
            large_.empty()) {
            download_lock_.reset();
            if (closed_) {
                return;
            }
        }
        changed_.wait_for(lock, progress_interval,
                          [this] { return woken_ || failure_ || !batches_.empty(); });
        if (failure_) {
            return;
        }
        woken_ = false;
        std::list<Batch> batches = std::exchange(batches_, {});
        const std::vector<Single> singles = std::exchange(singles_, {});
        lock.unlock();

        const auto others = singles.empty() ? std::vector<fs::path>() : work_.others();
        for (const Single& single : singles) {
            download(single, others);
        }
        for (Batch& batch : batches) {
            fetch(std::move(batch));
        }
        start_next_pack();
        advance_large();
        show_progress(false);
    }
}

void Fetcher::fetch(Batch files) {
    if (path_exists(work_.layout().blobs()) || path_exists(store_.build_folder(key_))) {
        std::erase_if(files, [this](const RepoFile& file) { return adopt(file, {}); });
    }
    if (files.empty()) {
        return;
    }
    const HttpOptions& options = hub_.client().options();
    if (!download_lock_ && large_.empty()) {
        wait_for_download_lock(2 * options.timeout);
    }

    const std::vector<fs::path> others = work_.others();
    const auto lies_somewhere = [&](const RepoFile& file) {
        const std::vector<fs::path> sources = sources_of(file, others);
        return std::ranges::any_of(sources, path_exists);
    };
    if (large_.empty() && std::ranges::all_of(files, lies_somewhere)) {
        // Only hashing is left, so release the lock and let all waiting processes hash in parallel.
        const std::lock_guard lock(mutex_);
        if (requests_ == 0) {
            download_lock_.reset();
        }
    }

    // The largest first, since they take longest.
    std::ranges::stable_sort(files,
                             [](const RepoFile& a, const RepoFile& b) { return a.size > b.size; });
    const bool may_lie_somewhere = !others.empty() || path_exists(work_.layout().blobs());
    Batch packed;
    for (const RepoFile& file : files) {
        if (stop_.stop_requested() || (may_lie_somewhere && adopt(file, others))) {
            continue;
        }
        if (!hub_.has_extensions() || LargeDownload::was_begun_uncompressed(file, others)) {
            download({file}, others);
        } else if (file.size <= max_packed_file_bytes) {
            packed.push_back(file);
        } else {
            ask_for_compressed_copy(file);
        }
    }
    download_in_packs(packed);
}

void Fetcher::download_in_packs(const Batch& files) {
    Batch pack;
    std::uint64_t bytes = 0;
    for (const RepoFile& file : files) {
        if (pack.size() == max_pack_paths || bytes + file.size > max_pack_content_bytes) {
            packs_.push_back(std::exchange(pack, {}));
            bytes = 0;
        }
        pack.push_back(file);
        bytes += file.size;
    }
    if (!pack.empty()) {
        packs_.push_back(std::move(pack));
    }
    start_next_pack();
}

/// One at a time, since each needs a zstd window.
void Fetcher::start_next_pack() {
    if (!packs_.empty() && !pack_is_running_.exchange(true)) {
        download_pack(packs_.front());
        packs_.pop_front();
    }
}

void Fetcher::download_pack(const Batch& files) {
    const auto missing = std::make_shared<std::map<std::size_t, RepoFile>>();
    Strings paths;
    for (const RepoFile& file : files) {
        missing->emplace(paths.size(), file);
        paths.push_back(path_in_repo(file));
    }
    const auto take = [this, missing](std::size_t index, const std::optional<std::string>& bytes) {
        if (bytes) {
            const RepoFile& file = missing->at(index);
            record(file, work_.put(file, *bytes));
            received_ += bytes->size();
            missing->erase(index);
        }
    };
    start(hub_.pack_request(key_.repo, key_.commit, paths, take), "build/" + key_.variant,
          [this, missing](const std::exception_ptr& failure) {
              pack_is_running_ = false;
              wake();
              if (failure && code_of(failure) == Errc::io) {
                  std::rethrow_exception(failure);
              }
              // Request each file that the pack did not deliver on its own. That request either
              // succeeds or reports the real error.
              for (const auto& [index, file] : *missing) {
                  download_later({file});
              }
          });
}

void Fetcher::ask_for_compressed_copy(const RepoFile& file) {
    const auto single = std::make_shared<Single>(Single{file});
    HttpRequest request{.method = "HEAD"};
    request.headers.emplace_back("Accept-Encoding", long_zstd.name);
    request.on_head = [single](const HttpResponse& head) {
        const auto size = parse_integer(head.header("content-length").value_or("")).value_or(0);
        if (head.header("content-encoding") == long_zstd.name && size > 0 &&
            std::cmp_less(size, single->file.size)) {
            single->compressed_size = size;
        }
    };
    // If the HEAD fails, the file is fetched uncompressed, and that request reports any real error.
    send(file, std::move(request),
         [this, single](const std::exception_ptr&) { download_later(*single); });
}

/// Queues a download for the fetcher's thread, because the network thread must not touch `large_`.
void Fetcher::download_later(Single single) {
    const std::lock_guard lock(mutex_);
    singles_.push_back(std::move(single));
    woken_ = true;
    changed_.notify_all();
}

void Fetcher::download(const Single& single, const std::vector<fs::path>& others) {
    const RepoFile& file = single.file;
    if (file.size <= copy_buffer_bytes) {
        return download_small(file);
    }
    const auto sender = [this, file](HttpRequest request, const auto& done) {
        send(file, std::move(request), [this, done](const std::exception_ptr& failure) {
            done(failure);
            wake();
        });
    };
    large_.emplace_back(work_, file, single.compressed_size, others, sender, [this] { wake(); })
        .start_pieces();
}

std::vector<fs::path> Fetcher::sources_of(const RepoFile& file,
                                          const std::vector<fs::path>& others) const {
    // Check the store after the work folders, because a concurrent commit moves blobs in that
    // direction.
    std::vector<fs::path> sources;
    for (const fs::path& other : others) {
        sources.push_back(WorkFolder::blob_in(other, file));
    }
    sources.push_back(work_.layout().blobs() / file.content_id());
    // Where symlinks are unavailable, `huggingface_hub` stores the content in the snapshot itself.
    std::error_code ignored;
    if (fs::path plain = store_.build_folder(key_) / file.path; !fs::is_symlink(plain, ignored)) {
        sources.push_back(std::move(plain));
    }
    return sources;
}

bool Fetcher::adopt(const RepoFile& file, const std::vector<fs::path>& others) {
    for (const fs::path& source : sources_of(file, others)) {
        if (auto sha256 = work_.adopt(file, source)) {
            record(file, std::move(*sha256));
            return true;
        }
    }
    return false;
}

/// The lock's holder touches the lock file as bytes arrive. If the file stays unchanged for
/// `patience`, this returns without the lock.
void Fetcher::wait_for_download_lock(std::chrono::milliseconds patience) {
    const fs::path path = work_.layout().download_lock(key_.variant);
    const auto began = Clock::now();
    auto last_progress = began;
    auto stamp = stamp_of(path);
    bool mentioned = false;
    while (!stop_.stop_requested()) {
        const auto asked = Clock::now();
        download_lock_ = FileLock::acquire(path, progress_interval);
        const auto now = Clock::now();
        if (download_lock_ ||
            (now - asked < progress_interval && lock_state(path) != LockState::held)) {
            return;
        }
        if (const auto present = stamp_of(path); present != stamp) {
            stamp = present;
            last_progress = now;
        } else if (now - last_progress > patience) {
            return;
        }
        if (now - began > unmentioned_wait && !std::exchange(mentioned, true)) {
            store_.reporter().note(fmt::format(
                "waiting for another process, which is fetching `{}`", key_.repo.to_string()));
        }
        work_.touch();
    }
}

void Fetcher::download_small(const RepoFile& file) {
    if (file.size == 0) {
        record(file, work_.put(file, ""));
        return;
    }
    const auto bytes = std::make_shared<std::string>();
    HttpRequest request;
    request.on_head = refuse_web_page;
    request.on_body = [bytes, file](std::string_view more) {
        if (more.size() > file.size - bytes->size()) {
            throw too_long_error(file);
        }
        bytes->reserve(file.size);
        *bytes += more;
    };
    send(file, std::move(request), [this, bytes, file](const std::exception_ptr& failure) {
        if (failure) {
            std::rethrow_exception(failure);
        }
        received_ += bytes->size();
        record(file, work_.put(file, *bytes));
    });
}

std::string Fetcher::path_in_repo(const RepoFile& file) const {
    return fmt::format("build/{}/{}", key_.variant, file.path);
}

void Fetcher::send(const RepoFile& file, HttpRequest request, Done done) {
    const std::string path = path_in_repo(file);
    HttpRequest authorized = hub_.request("GET", hub_.file_url(key_.repo, key_.commit, path));
    request.url = std::move(authorized.url);
    request.token = std::move(authorized.token);
    request.token_origin = std::move(authorized.token_origin);
    request.on_token_dropped = std::move(authorized.on_token_dropped);
    start(std::move(request), path, std::move(done));
}

/// `subject` is the path that an error names.
void Fetcher::start(HttpRequest request, std::string subject, Done done) {
    request.stop = stop_.get_token();
    {
        const std::lock_guard lock(mutex_);
        ++requests_;
    }
    const bool is_for_copy = std::ranges::any_of(
        request.headers, [](const auto& header) { return header.second == long_zstd.name; });
    auto finish_request = [this, is_for_copy, path = std::move(subject), then = std::move(done)](
                              const HttpResponse& response, std::exception_ptr failure) {
        try {
            if (!failure && !response.ok()) {
                const Error error = hub_.error_for(
                    response, fmt::format("`{}` of `{}`", path, key_.repo.to_string()));
                // A compressed copy that is gone or unreadable counts as damaged, and is passed
                // over.
                const bool is_copy_lost =
                    is_for_copy &&
                    (response.status == 404 || response.status == 416 || response.status == 500);
                failure = std::make_exception_ptr(is_copy_lost ? error.with_code(Errc::integrity)
                                                               : error);
            }
            then(failure);
        } catch (...) {
            fail(std::current_exception());
        }
        const std::lock_guard lock(mutex_);
        if (--requests_ == 0) {
            woken_ = true;
            changed_.notify_all();
        }
    };
    hub_.client().start(std::move(request), std::move(finish_request));
}

void Fetcher::advance_large() {
    for (auto download = large_.begin(); download != large_.end();) {
        if (auto sha256 = download->advance()) {
            received_ += download->bytes_received();
            record(download->file(), std::move(*sha256));
            download = large_.erase(download);
        } else if (const auto fault = download->fault_of_copy()) {
            store_.reporter().warning(fmt::format("fetching `{}` of `{}` again, uncompressed: {}",
                                                  download->file().path, key_.repo.to_string(),
                                                  *fault));
            received_ += download->bytes_received();
            download_later({download->file()});
            download = large_.erase(download);
        } else {
            ++download;
        }
    }
}

void Fetcher::show_progress(bool is_last) {
    if (is_last ? bytes_shown_ == 0 : Clock::now() - last_shown_ < progress_interval) {
        return;
    }
    last_shown_ = Clock::now();
    std::uint64_t done = bytes_done_;
    for (const LargeDownload& download : large_) {
        done += download.bytes_done();
    }
    if (!is_last && std::exchange(bytes_shown_, done) == done) {
        return;
    }
    const std::uint64_t total = bytes_wanted_;
    store_.reporter().progress(key_.repo.to_string(), is_last ? total : std::min(done, total - 1),
                               total);
    work_.touch();
    if (download_lock_) {
        touch_file(work_.layout().download_lock(key_.variant));
    }
}

void Fetcher::keep_for_resuming() {
    try {
        std::ranges::for_each(large_, &LargeDownload::collect_sync);
        for (LargeDownload& download : large_) {
            if (download.save_progress()) {
                work_.keep();
            }
        }
    } catch (const Error& error) {
        store_.reporter().detail("the download will start afresh: " + error.message());
    }
}

void Fetcher::record(const RepoFile& file, std::string sha256) {
    bytes_done_ += file.size;
    const std::lock_guard lock(mutex_);
    sha256_.emplace(file.content_id(), std::move(sha256));
}

void Fetcher::fail(std::exception_ptr failure) {
    {
        const std::lock_guard lock(mutex_);
        if (!failure_) {
            failure_ = std::move(failure);
        }
        changed_.notify_all();
    }
    stop_.request_stop();
}

void Fetcher::wake() {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    changed_.notify_all();
}

}  // namespace khub
