#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <future>

#include "http/http.hpp"
#include "source/unpacker.hpp"
#include "store/work_folder.hpp"

namespace khub {

/// Downloads a file straight to disk, in parallel ranges if it is large enough.
///
/// The network thread only writes. The owner's thread calls `advance`, which hashes the part of the
/// file that has arrived without gaps, and saves each range's progress so that a killed run can
/// resume. If the hub has a compressed copy, the ranges refer to that copy, and an `Unpacker`
/// decompresses the bytes before they are hashed.
class LargeDownload {
public:
    /// Sends a request for the file, and calls the callback with the failure, or with null on
    /// success.
    using Send = std::function<void(HttpRequest, std::function<void(std::exception_ptr)>)>;

    /// Resumes from a partial download in one of the `others` work folders, if there is any. `wake`
    /// asks the owner to call `advance`. `compressed_size` is the size of the compressed copy to
    /// fetch, or 0 to fetch the file itself. Every request must have ended before destruction.
    LargeDownload(const WorkFolder& work, RepoFile file, std::uint64_t compressed_size,
                  const std::vector<fs::path>& others, Send send, std::function<void()> wake);
    LargeDownload(const LargeDownload&) = delete;
    LargeDownload& operator=(const LargeDownload&) = delete;
    ~LargeDownload();

    /// Whether one of the `others` work folders has a part of the uncompressed file.
    static bool was_begun_uncompressed(const RepoFile& file, const std::vector<fs::path>& others);

    /// Starts requests up to the parallel limit. Rethrows the failure of any request that has
    /// ended.
    void start_pieces();
    /// Makes progress without waiting for the network. Once the blob is complete and in place,
    /// returns its SHA-256.
    std::optional<std::string> advance();

    /// Why the compressed copy is unusable, reported only after all its requests have ended. The
    /// owner should then drop this download and fetch the file uncompressed.
    [[nodiscard]] std::optional<std::string> fault_of_copy() const;

    [[nodiscard]] const RepoFile& file() const { return file_; }
    /// Progress in uncompressed bytes, for the progress bar. An estimate for a compressed copy.
    [[nodiscard]] std::uint64_t bytes_done() const;
    [[nodiscard]] std::uint64_t bytes_received() const { return received_; }
    /// Saves each piece's progress. Returns whether a later run could resume from it.
    bool save_progress();
    /// Waits for the background sync, and throws if it failed. Linux reports a failed write only
    /// once, so call this before the file is kept.
    void collect_sync();

private:
    struct Piece {
        Piece(std::uint64_t first, std::uint64_t count) : offset(first), length(count) {}

        const std::uint64_t offset;
        const std::uint64_t length;
        std::atomic<std::uint64_t> written = 0;
        std::atomic<bool> running = false;
        bool started = false;
        /// Only the network thread may use these members while `running` is set.
        std::string buffer;
        File output;
        std::exception_ptr failure;
    };

    [[nodiscard]] std::uint64_t bytes_present() const;
    [[nodiscard]] std::uint64_t unbroken_bytes() const;
    [[nodiscard]] bool is_idle() const;
    std::optional<std::string> step();
    void plan_pieces();
    bool resume_from(const fs::path& other);
    void start(Piece& piece);
    void receive(Piece& piece, std::string_view bytes);
    void flush(Piece& piece);
    bool hash_more();
    void sync_up_to(std::uint64_t end);
    std::optional<std::string> complete();

    const WorkFolder& work_;
    const RepoFile file_;
    /// The size and the destination of the transferred bytes: the file itself, or its compressed
    /// copy.
    const std::uint64_t length_;
    const fs::path partial_;
    /// Where the uncompressed content is written. Equals `partial_` if there is no compressed copy.
    const fs::path content_;
    Send send_;
    std::function<void()> wake_;
    std::deque<Piece> pieces_;
    ContentCheck check_;
    std::uint64_t written_back_ = 0;
    /// The latest background sync, and how much of the content was there when it began.
    std::future<void> sync_;
    std::uint64_t synced_bytes_ = 0;
    std::uint64_t saved_ = 0;
    bool resumed_ = false;
    bool one_stream_ = false;
    std::atomic<bool> ranges_refused_ = false;
    std::atomic<std::uint64_t> received_ = 0;
    std::optional<std::string> fault_of_copy_;
    std::optional<Unpacker> unpacker_;
};

}  // namespace khub
