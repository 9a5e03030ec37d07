#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace khub {

/// The zstd settings for one HTTP content coding.
struct ZstdCoding {
    /// The name used in `Accept-Encoding` and `Content-Encoding`.
    std::string_view name;
    int level;
    /// A reader keeps up to 2^`window_log` bytes of history, and refuses a stream that needs more.
    int window_log;
};

/// HTTP's own `zstd`, whose window RFC 9659 limits to 8 MiB.
inline constexpr ZstdCoding standard_zstd{"zstd", 3, 23};
/// A GPU library repeats similar code far apart, so a 32 MiB window compresses it a third smaller.
/// This coding needs its own name because browsers and Python ask for `zstd` but may refuse such a
/// large window.
inline constexpr ZstdCoding long_zstd{"khub-zstd", 6, 25};

/// If compression saves less than a tenth, decompressing costs more time than the transfer saves.
inline bool is_worth_compressing(std::uint64_t size, std::uint64_t compressed_size) {
    return compressed_size < size - size / 10;
}

using ByteSink = std::function<void(std::string_view)>;

/// Compresses a stream, and passes the result to `sink` a piece at a time.
class ZstdWriter {
public:
    /// `size` must be the exact number of input bytes that will be written.
    ZstdWriter(const ZstdCoding& coding, std::uint64_t size, ByteSink sink);

    void write(std::string_view bytes) { compress(bytes, false); }
    void finish() { compress({}, true); }

private:
    void compress(std::string_view bytes, bool is_last);

    std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> context_;
    ByteSink sink_;
    std::string buffer_;
};

/// Decompresses an untrusted stream. Throws `Errc::integrity` for damaged input, too large a
/// window, or output beyond `most_bytes`. `sink` never gets more than `most_bytes`.
class ZstdReader {
public:
    ZstdReader(const ZstdCoding& coding, std::uint64_t most_bytes, ByteSink sink);

    void feed(std::string_view bytes);
    /// Throws if the stream was cut short.
    void finish() const;

private:
    std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> context_;
    const std::uint64_t most_bytes_;
    std::uint64_t produced_ = 0;
    bool is_whole_ = false;
    ByteSink sink_;
    std::string buffer_;
};

}  // namespace khub
