#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "http/zstd.hpp"

namespace khub {

// A pack is a response in which khub's registry sends many small files at once. It is one zstd
// stream with an entry for each requested path, in order. An entry is either a line with the file's
// size followed by the file's bytes, or one of the two lines below.

/// The commit has no such file.
inline constexpr std::string_view pack_line_absent = "absent";
/// The file is left out, and the client must request it separately.
inline constexpr std::string_view pack_line_skipped = "skipped";

inline constexpr std::size_t max_pack_paths = 2000;
inline constexpr std::size_t max_pack_content_bytes = std::size_t{16} << 20;
/// Larger files are not packed; the registry keeps a compressed copy of each instead.
inline constexpr std::size_t max_packed_file_bytes = std::size_t{1} << 20;

/// Reads a pack as it arrives. Throws `Errc::integrity` if the pack is malformed or exceeds the
/// limits.
class PackReader {
public:
    /// Gets a path's index, and its content or nothing for an absent file. Skipped files are not
    /// reported.
    using Take = std::function<void(std::size_t, std::optional<std::string>)>;

    PackReader(std::size_t paths, Take take);
    PackReader(const PackReader&) = delete;
    PackReader& operator=(const PackReader&) = delete;

    void feed(std::string_view compressed) { zstd_.feed(compressed); }

private:
    void read(std::string_view bytes);
    void end_line();

    const std::size_t paths_;
    Take take_;
    std::size_t index_ = 0;
    /// Set while a file's bytes are being read.
    std::optional<std::size_t> size_;
    std::string pending_;
    ZstdReader zstd_;
};

}  // namespace khub
