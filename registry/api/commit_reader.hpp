#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

/// The limit on one line of a commit, not counting its `content`.
inline constexpr std::size_t max_commit_line_bytes = std::size_t{128} << 10;
inline constexpr std::size_t max_commit_operations = 50'000;
inline constexpr std::size_t max_commit_title_bytes = 4096;

/// One line of a commit, after its header.
struct CommitOperation {
    enum class Kind { file, lfs_file, deleted_file, deleted_folder };

    Kind kind = Kind::file;
    std::string path;
    /// For `file`: the decoded bytes.
    std::optional<StagedFile> content;
    /// For `lfs_file`. A line that copies an existing LFS file gives no size.
    std::string sha256;
    std::optional<std::uint64_t> size;
};

struct CommitBody {
    std::string title;
    std::string message;
    std::optional<std::string> parent;
    std::vector<CommitOperation> operations;
};

/// Reads a commit's NDJSON as it arrives. Each `content` string is cut out of its line and written
/// to a file in `folder`, so memory use does not grow with the size of inline files.
///
/// Throws `Errc::invalid_input`, or a 413 `Refusal` if a limit is exceeded.
class CommitReader {
public:
    CommitReader(fs::path folder, std::uint64_t max_file_bytes)
        : folder_(std::move(folder)), max_file_bytes_(max_file_bytes) {}

    void feed(std::string_view bytes);
    CommitBody finish();

private:
    void scan(char character);
    std::size_t scan_content(std::string_view bytes);
    void end_line();
    void add_operation(const std::string& key, const Value& value);
    StagedFile decode_content(bool base64);

    fs::path folder_;
    std::uint64_t max_file_bytes_;
    CommitBody body_;
    bool has_header_ = false;
    std::size_t line_number_ = 1;

    std::string line_;
    int depth_ = 0;
    bool in_string_ = false;
    bool escaped_ = false;
    /// Where the latest string of `line_` begins.
    std::size_t string_start_ = 0;
    bool after_content_key_ = false;
    bool in_content_ = false;
    bool has_content_ = false;

    /// The line's content, kept undecoded because `encoding` may come after it. The start is in
    /// `spilled_` if it overflowed to disk, and the rest is in `pending_`.
    std::optional<StagedFile> spilled_;
    std::string pending_;
};

/// Parses a commit that is already complete in memory.
CommitBody read_commit(std::string_view text, const fs::path& folder, std::uint64_t max_file_bytes);

}  // namespace khub::registry
