#include "http/zstd.hpp"

#include <fmt/format.h>
#include <zstd.h>

#include <new>

#include "base/error.hpp"

namespace khub {
namespace {

std::size_t checked_zstd(std::size_t result, Errc code, std::string_view action) {
    if (ZSTD_isError(result) != 0) {
        throw Error(code, fmt::format("cannot {}: {}", action, ZSTD_getErrorName(result)));
    }
    return result;
}

}  // namespace

ZstdWriter::ZstdWriter(const ZstdCoding& coding, std::uint64_t size, ByteSink sink)
    : context_(ZSTD_createCCtx(), ZSTD_freeCCtx),
      sink_(std::move(sink)),
      buffer_(ZSTD_CStreamOutSize(), '\0') {
    if (!context_) {
        throw std::bad_alloc();
    }
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, coding.level);
    ZSTD_CCtx_setPledgedSrcSize(context_.get(), size);
    // The standard coding uses its level's default window, which is within the RFC's limit.
    if (coding.window_log > standard_zstd.window_log) {
        ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, coding.window_log);
        ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_enableLongDistanceMatching, 1);
    }
}

void ZstdWriter::compress(std::string_view bytes, bool is_last) {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    for (bool has_more = true; has_more;) {
        ZSTD_outBuffer output{buffer_.data(), buffer_.size(), 0};
        const std::size_t unflushed =
            checked_zstd(ZSTD_compressStream2(context_.get(), &output, &input,
                                              is_last ? ZSTD_e_end : ZSTD_e_continue),
                         Errc::failure, "compress");
        sink_({buffer_.data(), output.pos});
        has_more = is_last ? unflushed != 0 : input.pos < input.size;
    }
}

ZstdReader::ZstdReader(const ZstdCoding& coding, std::uint64_t most_bytes, ByteSink sink)
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx),
      most_bytes_(most_bytes),
      sink_(std::move(sink)),
      buffer_(ZSTD_DStreamOutSize(), '\0') {
    if (!context_) {
        throw std::bad_alloc();
    }
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, coding.window_log);
}

void ZstdReader::feed(std::string_view bytes) {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    for (bool has_more = !bytes.empty(); has_more;) {
        ZSTD_outBuffer output{buffer_.data(), buffer_.size(), 0};
        is_whole_ = checked_zstd(ZSTD_decompressStream(context_.get(), &output, &input),
                                 Errc::integrity, "unpack the compressed bytes") == 0;
        if (output.pos > most_bytes_ - produced_) {
            throw Error(Errc::integrity,
                        fmt::format("the compressed bytes unpack to more than {}", most_bytes_));
        }
        produced_ += output.pos;
        if (output.pos != 0) {
            sink_({buffer_.data(), output.pos});
        }
        has_more = input.pos < input.size || (!is_whole_ && output.pos == output.size);
    }
}

void ZstdReader::finish() const {
    if (!is_whole_) {
        throw Error(Errc::integrity, "the compressed bytes end too soon");
    }
}

}  // namespace khub
