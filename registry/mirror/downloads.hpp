#pragma once

#include <chrono>
#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>

#include "common/log.hpp"
#include "format/release.hpp"
#include "http/http.hpp"
#include "storage/compressor.hpp"

namespace khub::registry {

/// A file being downloaded from upstream, which any number of clients may read as it arrives.
class Download {
public:
    /// Returns true once the file is verified and stored, and false on timeout. Throws a 502 if the
    /// download failed.
    bool wait_for(std::chrono::milliseconds patience);

    /// Streams a slice as it arrives, but holds back its last byte until the whole file is
    /// verified, so that no client completes a download of wrong bytes.
    static std::unique_ptr<ByteSource> follow(std::shared_ptr<Download> download, Slice slice);

private:
    friend class Downloads;
    class Follower;

    void require_no_failure() const;

    std::mutex mutex_;
    std::condition_variable changed_;
    File file_;
    std::uint64_t arrived_ = 0;
    bool done_ = false;
    bool followed_ = false;
    std::string failure_;
};

/// Fetches each missing file once. A download continues even if the client that asked for it
/// disconnects.
class Downloads {
public:
    Downloads(Storage& storage, Compressor& compressor, HttpClient& client, Metrics& metrics)
        : storage_(storage), compressor_(compressor), client_(client), metrics_(metrics) {}
    Downloads(const Downloads&) = delete;
    Downloads& operator=(const Downloads&) = delete;
    ~Downloads() { stop(); }

    /// Joins the download of this file, or starts it with `request`.
    std::shared_ptr<Download> join(const std::string& repo_id, const RepoFile& file,
                                   HttpRequest request);

    /// Returns false if a client received part of a download that then failed. Those bytes are
    /// unverified, so the client must not resume from them.
    bool may_resume(const RepoFile& file);

    /// Fails all current and future downloads.
    void stop() { stopping_.request_stop(); }

private:
    struct Running {
        std::weak_ptr<Download> download;
        std::future<void> thread;
    };

    void run(Download& download, const std::string& repo_id, const RepoFile& file,
             HttpRequest request);
    void fetch(Download& download, const std::string& repo_id, const RepoFile& file,
               HttpRequest request);

    Storage& storage_;
    Compressor& compressor_;
    HttpClient& client_;
    Metrics& metrics_;
    std::stop_source stopping_;
    std::mutex mutex_;
    std::set<std::string> unverified_;
    /// Declared last, because its destructor waits for threads that use the members above.
    std::map<std::string, Running> running_;
};

}  // namespace khub::registry
