#include "source/unpacker.hpp"

#include <fcntl.h>

#include <algorithm>
#include <memory>

#include "http/zstd.hpp"
#include "store/work_folder.hpp"

namespace khub {
namespace {

constexpr std::uint64_t window_bytes = std::uint64_t{1} << long_zstd.window_log;
/// The memory that an unpacker needs in addition to its window.
constexpr std::uint64_t unpacker_buffer_bytes = std::uint64_t{1} << 20;
constexpr std::uint64_t unpacking_budget = 3 * (window_bytes + unpacker_buffer_bytes);
constexpr std::uint64_t bytes_between_wakes = std::uint64_t{2} << 20;

/// Reserves `bytes` of the process's budget until the result is dropped. Returns null if too little
/// is left.
std::shared_ptr<void> reserve_memory(std::uint64_t bytes) {
    static std::atomic<std::uint64_t> in_use = 0;
    for (std::uint64_t used = in_use; used + bytes <= unpacking_budget;) {
        if (in_use.compare_exchange_weak(used, used + bytes)) {
            return {&in_use, [bytes](void*) { in_use -= bytes; }};
        }
    }
    return nullptr;
}

}  // namespace

Unpacker::Unpacker(Sized input, Sized output, std::function<void()> wake)
    : input_(std::move(input)), output_(std::move(output)), wake_(std::move(wake)) {}

std::uint64_t Unpacker::advance(std::uint64_t end) {
    const std::lock_guard lock(mutex_);
    if (failure_) {
        std::rethrow_exception(failure_);
    }
    available_ = end;
    changed_.notify_all();
    if (end == 0 || thread_.joinable()) {
        return written_;
    }
    if (auto memory =
            reserve_memory(std::min(output_.size, window_bytes) + unpacker_buffer_bytes)) {
        thread_ = std::jthread([this, memory](const std::stop_token& stop) mutable {
            try {
                unpack(stop);
            } catch (...) {
                const std::lock_guard failing(mutex_);
                failure_ = std::current_exception();
            }
            memory.reset();
            wake_();
        });
    }
    return 0;
}

void Unpacker::unpack(const std::stop_token& stop) {
    const File input = File::open_for_reading(input_.path);
    const File output = File::open(output_.path, O_WRONLY | O_CREAT | O_TRUNC);
    std::uint64_t produced = 0;
    ZstdReader reader(long_zstd, output_.size, [&](std::string_view bytes) {
        output.write(bytes);
        produced += bytes.size();
        // Hold back the last byte until the stream has ended cleanly, so that a bad stream never
        // looks complete.
        written_ = std::min(produced, output_.size - 1);
        if (produced % bytes_between_wakes < bytes.size()) {
            wake_();
        }
    });
    std::string buffer(copy_buffer_bytes, '\0');
    for (std::uint64_t position = 0; position < input_.size;) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, stop, [&] { return available_ > position; });
        if (stop.stop_requested()) {
            return;
        }
        const auto wanted = std::min<std::uint64_t>(buffer.size(), available_ - position);
        lock.unlock();
        const std::size_t count = input.read_at(position, buffer.data(), wanted);
        if (count == 0) {
            break;
        }
        reader.feed({buffer.data(), count});
        position += count;
    }
    reader.finish();
    if (produced != output_.size) {
        throw Error(Errc::integrity, "the compressed bytes unpack to less than was listed");
    }
    written_ = produced;
}

}  // namespace khub
