#include "api/commit_reader.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "common/refusal.hpp"
#include "model/tree.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t piece_bytes = std::size_t{256} << 10;
// A surrogate pair, `\uXXXX\uXXXX`, is the longest JSON escape for one character.
constexpr std::size_t longest_escape = 12;

/// The length of a prefix of JSON string content that can be decoded without splitting an escape or
/// a UTF-8 character.
std::size_t whole_characters(std::string_view text) {
    if (text.size() < longest_escape) {
        return 0;
    }
    const auto limit = text.size() - longest_escape;
    std::size_t end = 0;
    while (end < limit) {
        end = std::min(text.find('\\', end), limit);
        if (end < limit) {
            const auto start = to_lower(text.substr(end + 1, 3));
            const bool is_pair = start >= "ud8" && start <= "udb";
            end += text[end + 1] != 'u' ? 2 : (is_pair ? longest_escape : 6);
        }
    }
    while (end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) {
        ++end;
    }
    return end;
}

/// Decodes the content of a JSON string, given in pieces, into a file's bytes.
class ContentDecoder {
public:
    ContentDecoder(StagedFile& out, bool base64, std::uint64_t limit)
        : out_(out), base64_(base64), limit_(limit) {}

    void feed(std::string_view piece, bool is_last) {
        escaped_ += piece;
        const auto usable = is_last ? escaped_.size() : whole_characters(escaped_);
        auto text = escaped_.substr(0, usable);
        escaped_.erase(0, usable);
        if (!base64_ || contains(text, "\\")) {
            text = parse_json('"' + text + '"', "content").as_string();
        }
        if (base64_) {
            text = decode_base64(text, is_last);
        }
        if (out_.size() + text.size() > limit_) {
            throw Refusal(413, fmt::format("a file may have up to {}", format_size(limit_)));
        }
        out_.write(text);
    }

private:
    std::string decode_base64(std::string_view text, bool is_last) {
        digits_ += text;
        // Only the final base64 group may be padded, so hold a group back until we know whether it
        // is final.
        const auto usable =
            is_last || digits_.empty() ? digits_.size() : (digits_.size() - 1) / 4 * 4;
        const auto groups = std::string_view(digits_).substr(0, usable);
        auto bytes = from_base64(groups);
        if (!bytes || (!is_last && groups.ends_with('='))) {
            throw Error(Errc::invalid_input, "a file's `content` is not base64");
        }
        digits_.erase(0, usable);
        return std::move(*bytes);
    }

    StagedFile& out_;
    bool base64_;
    std::uint64_t limit_;
    std::string escaped_;
    std::string digits_;
};

void read_header(const Value& value, CommitBody& body) {
    body.title = value.at("summary").as_string();
    body.message = value.optional_string("description").value_or("");
    if (trim(body.title).empty() || body.title.size() > max_commit_title_bytes) {
        throw value.error(fmt::format("`summary` must have 1 to {} bytes", max_commit_title_bytes));
    }
    if (const auto parent = value.optional_string("parentCommit")) {
        body.parent = to_lower(*parent);
        if (parent->size() < 5 || parent->size() > 64 || !is_hex(*body.parent, parent->size())) {
            throw value.error("`parentCommit` must be 5 to 64 hex digits");
        }
    }
}

}  // namespace

void CommitReader::feed(std::string_view bytes) {
    while (!bytes.empty()) {
        if (in_content_) {
            bytes.remove_prefix(scan_content(bytes));
        } else {
            scan(bytes.front());
            bytes.remove_prefix(1);
        }
    }
}

// Tracks just enough JSON syntax to find `"content": "` in a line's inner object. The rest of the
// line goes to the real parser.
void CommitReader::scan(char character) {
    if (character == '\n') {
        end_line();
        return;
    }
    if (line_.size() == max_commit_line_bytes) {
        throw Refusal(413, fmt::format("line {} of the commit has over {} beside its content",
                                       line_number_, format_size(max_commit_line_bytes)));
    }
    line_ += character;
    if (in_string_) {
        if (character == '"' && !escaped_) {
            in_string_ = false;
        }
        escaped_ = character == '\\' && !escaped_;
    } else if (character == ':') {
        const auto key = std::string_view(line_).substr(string_start_);
        after_content_key_ = depth_ == 2 && key.starts_with("\"content\"");
    } else if (character == '"') {
        in_content_ = std::exchange(after_content_key_, false);
        in_string_ = true;
        string_start_ = line_.size() - 1;
        if (in_content_ && std::exchange(has_content_, true)) {
            throw Error(Errc::invalid_input,
                        fmt::format("line {} of the commit has `content` twice", line_number_));
        }
    } else if (character != ' ' && character != '\t' && character != '\r') {
        after_content_key_ = false;
        depth_ += static_cast<int>(character == '{' || character == '[');
        depth_ -= static_cast<int>(character == '}' || character == ']');
    }
}

std::size_t CommitReader::scan_content(std::string_view bytes) {
    bytes = bytes.substr(0, piece_bytes);
    std::size_t end = 0;
    for (; end < bytes.size() && (escaped_ || bytes[end] != '"'); ++end) {
        escaped_ = bytes[end] == '\\' && !escaped_;
    }
    in_content_ = end == bytes.size();
    pending_ += bytes.substr(0, end);
    if (pending_.size() >= piece_bytes) {
        if (!spilled_) {
            spilled_.emplace(folder_);
        }
        spilled_->write(pending_);
        pending_.clear();
    }
    return end;
}

StagedFile CommitReader::decode_content(bool base64) {
    StagedFile content(folder_);
    ContentDecoder decoder(content, base64, max_file_bytes_);
    if (spilled_) {
        const auto file = File::open_for_reading(spilled_->path());
        std::string piece(piece_bytes, '\0');
        while (const auto count = file.read(piece.data(), piece.size())) {
            decoder.feed({piece.data(), count}, false);
        }
    }
    decoder.feed(pending_, true);
    content.finish();
    return content;
}

void CommitReader::add_operation(const std::string& key, const Value& value) {
    using Kind = CommitOperation::Kind;
    if (body_.operations.size() == max_commit_operations) {
        throw Refusal(413,
                      fmt::format("a commit may have up to {} operations", max_commit_operations));
    }
    CommitOperation operation;
    operation.path = value.at("path").as_string();
    if (key == "deletedFolder" && operation.path.ends_with('/')) {
        operation.path.pop_back();
    }
    require_valid_path(operation.path);
    if (value.find("oldPath") != nullptr) {
        throw value.error("`oldPath` is not supported: add the new file and delete the old one");
    }

    if (key == "file") {
        const auto encoding = value.optional_string("encoding").value_or("utf-8");
        if (!has_content_ || value.find("content") == nullptr ||
            (encoding != "base64" && encoding != "utf-8")) {
            throw value.error("a file needs a `content` string, in `base64` or `utf-8`");
        }
        operation.content.emplace(decode_content(encoding == "base64"));
    } else if (key == "lfsFile") {
        operation.kind = Kind::lfs_file;
        operation.sha256 = value.at("oid").as_string();
        if (!is_hex(operation.sha256, 64) ||
            value.optional_string("algo").value_or("sha256") != "sha256") {
            throw value.error("an LFS file's `oid` must be a SHA-256 in lower-case hex");
        }
        if (const auto* size = value.find("size")) {
            operation.size = size->as_size();
        }
    } else if (key == "deletedFile" || key == "deletedFolder") {
        operation.kind = key == "deletedFile" ? Kind::deleted_file : Kind::deleted_folder;
    } else {
        throw value.error(fmt::format("`{}` is not an operation of a commit", key));
    }
    body_.operations.push_back(std::move(operation));
}

void CommitReader::end_line() {
    if (!trim(line_).empty()) {
        const auto line = parse_json(line_, fmt::format("line {} of the commit", line_number_));
        const auto& key = line.at("key").as_string();
        if ((key == "header") == std::exchange(has_header_, true)) {
            throw line.error("a commit must have one `header`, as its first line");
        }
        if (key == "header") {
            read_header(line.at("value"), body_);
        } else {
            add_operation(key, line.at("value"));
        }
    }
    // The line was valid JSON or blank, so `depth_` and `in_string_` need no reset.
    ++line_number_;
    line_.clear();
    string_start_ = 0;
    has_content_ = false;
    spilled_.reset();
    pending_.clear();
}

CommitBody CommitReader::finish() {
    end_line();
    if (!has_header_) {
        throw Error(Errc::invalid_input, "the commit is empty: it needs a `header` line");
    }
    return std::move(body_);
}

CommitBody read_commit(std::string_view text, const fs::path& folder,
                       std::uint64_t max_file_bytes) {
    CommitReader reader(folder, max_file_bytes);
    reader.feed(text);
    return reader.finish();
}

}  // namespace khub::registry
