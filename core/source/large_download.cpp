#include "source/large_download.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "hub/answers.hpp"

namespace khub {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;
/// Up to this size, a single request finishes before a second connection would get up to speed.
constexpr std::uint64_t largest_single_piece = 16 * mebibyte;
constexpr std::uint64_t smallest_piece = 8 * mebibyte;
/// Parallel pieces share the bandwidth and finish together, so the last ones are unpacked only
/// after the download. Small pieces keep that delay short.
constexpr std::uint64_t smallest_compressed_piece = mebibyte;
constexpr std::uint64_t largest_piece = 64 * mebibyte;
/// Using more pieces than run at once, started in order, lets hashing keep up with the download.
constexpr std::uint64_t wanted_pieces = 32;
constexpr std::ptrdiff_t parallel_pieces = 8;
/// The most bytes that one `advance` hashes, so that it soon gets back to starting new pieces.
constexpr std::uint64_t step_bytes = 4 * mebibyte;
constexpr std::uint64_t sync_bytes = 16 * mebibyte;
constexpr std::uint64_t wake_bytes = mebibyte;
constexpr std::string_view progress_format = "1";

/// A compressed copy's name includes its size, because a hub may recompress the file into different
/// bytes.
std::string partial_name(const RepoFile& file, std::uint64_t compressed_size) {
    return compressed_size == 0 ? file.content_id() + ".part"
                                : fmt::format("{}.{}.zst.part", file.content_id(), compressed_size);
}

/// The progress file holds the format version, then each piece's byte count at a fixed width so
/// that it can be overwritten in place. It is not synced: after a power cut it may claim too much,
/// which the hash check catches.
fs::path progress_of(const fs::path& partial) {
    return partial.native() + ".progress";
}

}  // namespace

LargeDownload::LargeDownload(const WorkFolder& work, RepoFile file, std::uint64_t compressed_size,
                             const std::vector<fs::path>& others, Send send,
                             std::function<void()> wake)
    : work_(work),
      file_(std::move(file)),
      length_(compressed_size != 0 ? compressed_size : file_.size),
      partial_(work.path() / partial_name(file_, compressed_size)),
      content_(compressed_size != 0 ? work.path() / (file_.content_id() + ".unpacked") : partial_),
      send_(std::move(send)),
      wake_(std::move(wake)),
      check_(file_) {
    if (compressed_size != 0) {
        unpacker_.emplace(Unpacker::Sized{partial_, length_}, Unpacker::Sized{content_, file_.size},
                          wake_);
    }
    plan_pieces();
    resumed_ =
        std::ranges::any_of(others, [this](const fs::path& other) { return resume_from(other); });
    save_progress();
}

LargeDownload::~LargeDownload() {
    // Only the compressed bytes are of use for resuming.
    if (unpacker_) {
        unpacker_.reset();
        unlink(content_.c_str());
    }
}

bool LargeDownload::was_begun_uncompressed(const RepoFile& file,
                                           const std::vector<fs::path>& others) {
    return std::ranges::any_of(others, [&](const fs::path& other) {
        return path_exists(progress_of(other / partial_name(file, 0)));
    });
}

void LargeDownload::plan_pieces() {
    const std::uint64_t length =
        one_stream_ || length_ <= largest_single_piece
            ? length_
            : std::clamp((length_ + wanted_pieces - 1) / wanted_pieces,
                         unpacker_ ? smallest_compressed_piece : smallest_piece, largest_piece);
    pieces_.clear();
    for (std::uint64_t offset = 0; offset < length_; offset += length) {
        pieces_.emplace_back(offset, std::min(length, length_ - offset));
    }
}

bool LargeDownload::resume_from(const fs::path& other) {
    const fs::path theirs = other / partial_.filename();
    Strings counts;
    if (!write_if_allowed(
            [&] { counts = split(read_file_if_exists(progress_of(theirs)).value_or(""), ' '); }) ||
        counts.size() != pieces_.size() + 1 || counts[0] != progress_format) {
        return false;
    }
    // Copy the file if its process may still be writing to it; otherwise move it.
    std::error_code problem;
    if (is_work_folder_alive(other)) {
        fs::copy_file(theirs, partial_, problem);
    } else {
        if (unpacker_) {
            fs::remove(other / content_.filename(), problem);
        }
        fs::rename(theirs, partial_, problem);
    }
    if (problem || access(partial_.c_str(), R_OK | W_OK) != 0) {
        remove_tree(partial_);
        return false;
    }
    const std::uint64_t size = stamp_of(partial_).value_or(FileStamp()).size;
    for (std::size_t index = 0; index < pieces_.size(); ++index) {
        Piece& piece = pieces_[index];
        const auto count = static_cast<std::uint64_t>(parse_integer(counts[index + 1]).value_or(0));
        piece.written = count <= piece.length && piece.offset + count <= size ? count : 0;
    }
    return true;
}

std::uint64_t LargeDownload::bytes_present() const {
    std::uint64_t total = 0;
    for (const Piece& piece : pieces_) {
        total += piece.written;
    }
    return total;
}

std::uint64_t LargeDownload::bytes_done() const {
    // Downloading and unpacking count half each, so the number moves while either goes on.
    return unpacker_ ? (static_cast<std::uint64_t>(1.0 * bytes_present() / length_ * file_.size) +
                        check_.size()) /
                           2
                     : bytes_present();
}

std::uint64_t LargeDownload::unbroken_bytes() const {
    std::uint64_t unbroken = 0;
    for (auto piece = pieces_.begin(); piece != pieces_.end() && piece->offset == unbroken;) {
        unbroken += piece++->written;
    }
    return unbroken;
}

bool LargeDownload::is_idle() const {
    return std::ranges::none_of(pieces_, [](const Piece& piece) { return piece.running.load(); });
}

std::optional<std::string> LargeDownload::fault_of_copy() const {
    return is_idle() ? fault_of_copy_ : std::nullopt;
}

bool LargeDownload::save_progress() {
    const std::uint64_t present = bytes_present();
    if (one_stream_ || present == 0) {
        return false;
    }
    if (std::exchange(saved_, present) != present) {
        std::string text(progress_format);
        for (const Piece& piece : pieces_) {
            text += fmt::format(" {:012}", piece.written.load());
        }
        File::open(progress_of(partial_), O_WRONLY | O_CREAT).write(text);
    }
    return true;
}

std::optional<std::string> LargeDownload::advance() {
    try {
        return fault_of_copy_ ? std::nullopt : step();
    } catch (const Error& error) {
        if (!unpacker_ || error.code() != Errc::integrity) {
            throw;
        }
        fault_of_copy_ = error.message();
        return std::nullopt;
    }
}

std::optional<std::string> LargeDownload::step() {
    // Read this before `start_pieces` checks for failures, or a piece could fail unnoticed in
    // between.
    const bool was_idle = is_idle();
    start_pieces();
    if (bytes_present() >= saved_ + wake_bytes) {
        save_progress();
    }
    if (hash_more()) {
        wake_();
    }
    return was_idle && check_.size() == file_.size ? complete() : std::nullopt;
}

void LargeDownload::start_pieces() {
    std::ptrdiff_t running = 0;
    for (const Piece& piece : pieces_) {
        if (piece.running) {
            ++running;
        } else if (piece.failure && !ranges_refused_) {
            std::rethrow_exception(piece.failure);
        }
    }
    if (ranges_refused_) {
        if (running > 0) {
            return;
        }
        ranges_refused_ = false;
        one_stream_ = true;
        const std::uint64_t kept = unbroken_bytes();
        plan_pieces();
        pieces_.front().written = kept;
    }
    for (Piece& piece : pieces_) {
        if (!piece.started && piece.written < piece.length && running++ < parallel_pieces) {
            start(piece);
        }
    }
}

void LargeDownload::start(Piece& piece) {
    HttpRequest request;
    if (const std::uint64_t left = piece.length - piece.written; left < length_) {
        request.range = {piece.offset + piece.written, left};
    }
    if (unpacker_) {
        request.headers.emplace_back("Accept-Encoding", long_zstd.name);
    }
    request.own_connection = length_ > largest_single_piece;
    request.on_head = [this, is_one_of_many = pieces_.size() > 1](const HttpResponse& head) {
        refuse_web_page(head);
        // If the server ignores ranges, each piece would download the file from the start.
        if (is_one_of_many && head.status != 206) {
            ranges_refused_ = true;
            throw Error(Errc::network, "the server does not send ranges");
        }
    };
    request.on_body = [this, &piece](std::string_view bytes) { receive(piece, bytes); };
    piece.started = true;
    piece.running = true;
    send_(std::move(request), [this, &piece](std::exception_ptr failure) {
        try {
            flush(piece);
            if (!failure && piece.written < piece.length) {
                throw Error(Errc::integrity,
                            fmt::format("`{}` is shorter than the {} bytes that were listed",
                                        file_.path, file_.size));
            }
        } catch (const Error&) {
            failure = failure ? failure : std::current_exception();
        }
        piece.failure = std::move(failure);
        piece.output.close();
        std::string().swap(piece.buffer);
        piece.running = false;
    });
}

void LargeDownload::receive(Piece& piece, std::string_view bytes) {
    if (bytes.size() > piece.length - piece.written - piece.buffer.size()) {
        throw too_long_error(file_);
    }
    if (piece.buffer.size() + bytes.size() > copy_buffer_bytes) {
        flush(piece);
    }
    piece.buffer.reserve(copy_buffer_bytes);
    piece.buffer += bytes;
}

void LargeDownload::flush(Piece& piece) {
    const std::uint64_t count = piece.buffer.size();
    if (count == 0) {
        return;
    }
    if (piece.output.descriptor() < 0) {
        piece.output = File::open(partial_, O_WRONLY | O_CREAT);
    }
    piece.output.write_at(piece.offset + piece.written, piece.buffer);
    piece.buffer.clear();
    piece.written += count;
    if ((received_ += count) % wake_bytes < count) {
        wake_();
    }
}

/// Hashes the next step of the file. Returns whether more bytes are ready to hash.
bool LargeDownload::hash_more() {
    const std::uint64_t unbroken =
        unpacker_ ? unpacker_->advance(unbroken_bytes()) : unbroken_bytes();
    if (unbroken == check_.size()) {
        return false;
    }
    const File source = File::open_for_reading(content_);
    const std::uint64_t end = std::min(unbroken, check_.size() + step_bytes);
    if (end == file_.size || end - written_back_ >= step_bytes) {
        start_writeback(source, written_back_, end - written_back_);
        written_back_ = end;
    }
    sync_up_to(unbroken);
    check_.update_from(source, end);
    if (check_.size() < end) {
        throw Error(Errc::io, fmt::format("another program cut `{}` short", content_.native()));
    }
    return end < unbroken;
}

/// A disk with a large write cache does most of its work when it is synced. Syncing along the way
/// leaves little of that work for the end.
void LargeDownload::sync_up_to(std::uint64_t end) {
    if (sync_.valid() && sync_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) {
        return;
    }
    collect_sync();
    const bool is_due = end >= synced_bytes_ + sync_bytes ||
                        (end == file_.size && end > std::max(synced_bytes_, largest_single_piece));
    if (is_due) {
        synced_bytes_ = end;
        sync_ = std::async([file = File::open_for_reading(content_)] { file.sync(); });
    }
}

void LargeDownload::collect_sync() {
    if (sync_.valid()) {
        sync_.get();
    }
}

std::optional<std::string> LargeDownload::complete() {
    collect_sync();
    try {
        std::string sha256 = check_.finish();
        rename_path(content_, work_.blob(file_));
        remove_tree(partial_);
        return sha256;
    } catch (const Error& error) {
        if (error.code() != Errc::integrity || unpacker_ || !std::exchange(resumed_, false)) {
            throw;
        }
    }
    // The bytes resumed from an earlier run may be the bad ones, so start again from scratch.
    remove_tree(partial_);
    check_ = ContentCheck(file_);
    written_back_ = synced_bytes_ = saved_ = 0;
    plan_pieces();
    start_pieces();
    return std::nullopt;
}

}  // namespace khub
