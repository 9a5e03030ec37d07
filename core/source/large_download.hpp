#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <future>

#include "http/http.hpp"
#include "source/unpacker.hpp"
#include "store/work_folder.hpp"

namespace khub {

/// A file that goes to disk as it comes, in parallel ranges if it is large enough.
///
/// The network thread only writes. The owner's thread calls `advance`, which hashes the unbroken
/// start of the file behind it, and records how far each range got so that a killed run can resume.
/// Where the hub has a compressed copy, the ranges are those of the copy, and an `Unpacker` works
/// between the network thread and the hashing.
class LargeDownload {
public:
    /// Sends a request for the file, and later gives its failure, or null, to the callback.
    using Send = std::function<void(HttpRequest, std::function<void(std::exception_ptr)>)>;

    /// Takes over what a run in one of the `others` work folders had received. `wake` asks for a
    /// call of `advance`. Every request must have ended before destruction.
    /// `compressed_size` is that of the copy to fetch, or 0 for the file itself.
    LargeDownload(const WorkFolder& work, RepoFile file, std::uint64_t compressed_size,
                  const std::vector<fs::path>& others, Send send, std::function<void()> wake);

    /// Whether one of the `others` work folders has a part of the uncompressed file.
    static bool was_begun_uncompressed(const RepoFile& file, const std::vector<fs::path>& others);

    /// Sends as many requests as may run. Throws the failure of one that has ended.
    void start_pieces();
    /// Does what can be done now. At the end it returns the SHA-256, and the blob is in place.
    std::optional<std::string> advance();

    /// Why the compressed copy is of no use, once no request for it is running any more. The owner
    /// then drops this download, and fetches the file itself.
    [[nodiscard]] std::optional<std::string> fault_of_copy() const;

    [[nodiscard]] const RepoFile& file() const { return file_; }
    /// How much of the file itself is there, for the progress bar.
    [[nodiscard]] std::uint64_t bytes_done() const;
    [[nodiscard]] std::uint64_t bytes_received() const { return received_; }
    /// Whether a later run could resume from what is recorded.
    bool save_progress();

private:
    struct Piece {
        Piece(std::uint64_t first, std::uint64_t count) : offset(first), length(count) {}

        const std::uint64_t offset;
        const std::uint64_t length;
        std::atomic<std::uint64_t> written = 0;
        std::atomic<bool> running = false;
        bool started = false;
        /// The network thread's own while `running`.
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
    std::optional<std::string> complete();

    const WorkFolder& work_;
    const RepoFile file_;
    /// What is transferred, and where it goes: the file itself, or its compressed copy.
    const std::uint64_t length_;
    const fs::path partial_;
    /// Where the file itself grows.
    const fs::path content_;
    Send send_;
    std::function<void()> wake_;
    std::deque<Piece> pieces_;
    ContentCheck check_;
    std::uint64_t written_back_ = 0;
    /// Where hashing is slower than the network, the disk need not wait for it.
    std::future<void> synced_;
    std::uint64_t saved_ = 0;
    bool resumed_ = false;
    bool one_stream_ = false;
    std::atomic<bool> ranges_refused_ = false;
    std::atomic<std::uint64_t> received_ = 0;
    std::optional<std::string> fault_of_copy_;
    std::optional<Unpacker> unpacker_;
};

}  // namespace khub
