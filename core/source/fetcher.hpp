#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <thread>

#include "hub/hub.hpp"
#include "source/large_download.hpp"
#include "store/staging.hpp"

namespace khub {

/// Fills a work folder with blobs from a hub, on a thread of its own.
///
/// The fetcher holds the variant's download lock only while downloading, and waits for no other
/// lock meanwhile, so stagings cannot deadlock. A process that had to wait takes the files from the
/// downloading process's work folder, or from the store if that process has committed.
class Fetcher : public BlobSupply {
public:
    static Open from(const Hub& hub);

    Fetcher(Hub hub, const Store& store, BuildKey key, WorkFolder& work);
    Fetcher(const Fetcher&) = delete;
    Fetcher& operator=(const Fetcher&) = delete;
    ~Fetcher() override;

    void add(std::vector<RepoFile> files) override;
    std::map<std::string, std::string> finish() override;
    [[nodiscard]] std::uint64_t bytes_received() const override { return received_; }

private:
    using Batch = std::vector<RepoFile>;
    using Done = std::function<void(std::exception_ptr)>;

    /// A file to download separately rather than in a pack.
    struct Single {
        RepoFile file;
        /// The size of the hub's compressed copy, or 0 to download the file uncompressed.
        std::uint64_t compressed_size = 0;
    };

    void run();
    void work();
    void fetch(Batch files);
    bool adopt(const RepoFile& file, const std::vector<fs::path>& others);
    [[nodiscard]] std::vector<fs::path> sources_of(const RepoFile& file,
                                                   const std::vector<fs::path>& others) const;
    void wait_for_download_lock(std::chrono::milliseconds patience);
    void download_in_packs(const Batch& files);
    void start_next_pack();
    void download_pack(const Batch& files);
    void ask_for_compressed_copy(const RepoFile& file);
    void download_later(Single single);
    void download(const Single& single, const std::vector<fs::path>& others);
    void download_small(const RepoFile& file);
    [[nodiscard]] std::string path_in_repo(const RepoFile& file) const;
    void send(const RepoFile& file, HttpRequest request, Done done);
    void start(HttpRequest request, std::string subject, Done done);
    void advance_large();
    void show_progress(bool is_last);
    void keep_for_resuming();

    void record(const RepoFile& file, std::string sha256);
    void fail(std::exception_ptr failure);
    void wake();

    const Hub hub_;
    const Store store_;
    const BuildKey key_;
    WorkFolder& work_;
    std::stop_source stop_;
    std::atomic<std::uint64_t> received_ = 0;
    std::atomic<std::uint64_t> bytes_done_ = 0;
    std::atomic<std::uint64_t> bytes_wanted_ = 0;
    std::atomic<bool> pack_is_running_ = false;

    std::mutex mutex_;
    std::condition_variable changed_;
    std::list<Batch> batches_;
    std::vector<Single> singles_;
    std::map<std::string, std::string> sha256_;
    std::size_t requests_ = 0;
    bool woken_ = false;
    bool closed_ = false;
    std::exception_ptr failure_;

    // Only the fetcher's thread uses these members.
    std::optional<FileLock> download_lock_;
    std::list<Batch> packs_;
    std::list<LargeDownload> large_;
    std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
    std::uint64_t bytes_shown_ = 0;

    std::thread thread_;
};

}  // namespace khub
