#include "storage/blobs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "storage/s3_bucket.hpp"

namespace khub::registry {
namespace {

class FileSource final : public ByteSource {
public:
    FileSource(const fs::path& path, Slice range)
        : file_(File::open_for_reading(path)), left_(range) {
        if (file_.size() < range.offset + range.length) {
            throw too_short();
        }
    }

    std::size_t read(char* buffer, std::size_t capacity) override {
        if (left_.length == 0) {
            return 0;
        }
        const auto count =
            file_.read_at(left_.offset, buffer, std::min<std::uint64_t>(capacity, left_.length));
        if (count == 0) {
            throw too_short();
        }
        left_ = {left_.offset + count, left_.length - count};
        return count;
    }

    [[nodiscard]] std::optional<Place> place() const override {
        return Place{file_.descriptor(), left_.offset};
    }

private:
    [[nodiscard]] Error too_short() const {
        return {Errc::io, fmt::format("`{}` is shorter than recorded", file_.path().string())};
    }

    File file_;
    Slice left_;
};

class FileBlobs final : public BlobStore {
public:
    explicit FileBlobs(fs::path root) : root_(std::move(root)) {}

    void put(const std::string& key, const fs::path& file) override {
        const auto destination = root_ / key;
        File::open_for_reading(file).sync();
        make_durable_folder(fs::path(key).parent_path());
        rename_path(file, destination);
        sync_folder(destination.parent_path());
    }

    std::unique_ptr<ByteSource> open(const std::string& key, Slice range) override {
        return std::make_unique<FileSource>(root_ / key, range);
    }

    std::optional<std::uint64_t> size_of(const std::string& key) override {
        const auto stamp = stamp_of(root_ / key);
        return stamp ? std::optional(stamp->size) : std::nullopt;
    }

    void remove(const std::string& key) override { remove_tree(root_ / key); }

    void list(std::string_view prefix, const std::function<void(const BlobInfo&)>& visit) override {
        for (const auto& name : list_folder(root_ / prefix)) {
            const auto key = std::string(prefix) + name;
            if (is_folder(root_ / key)) {
                list(key + '/', visit);
            } else if (const auto stamp = stamp_of(root_ / key)) {
                visit({key, stamp->size, stamp->modified_ns / 1'000'000});
            }
        }
    }

private:
    void make_durable_folder(const fs::path& relative) {
        const std::lock_guard lock(mutex_);
        if (durable_.contains(relative) && is_folder(root_ / relative)) {
            return;
        }
        make_folders(root_ / relative);
        for (auto folder = relative; !folder.empty(); folder = folder.parent_path()) {
            sync_folder(root_ / folder.parent_path());
        }
        durable_.insert(relative);
    }

    fs::path root_;
    std::mutex mutex_;
    std::set<fs::path> durable_;
};

}  // namespace

std::unique_ptr<BlobStore> open_file_blobs(const fs::path& root) {
    return std::make_unique<FileBlobs>(root);
}

namespace {

constexpr std::uint64_t part_bytes = std::uint64_t{16} << 20;
constexpr std::uint64_t max_s3_parts = 10'000;
constexpr std::size_t parts_at_once = 4;
constexpr std::uint64_t read_bytes = std::uint64_t{2} << 20;

Timestamp parse_time(const std::string& text) {
    std::tm parts{};
    // An unreadable time counts as now, so that `gc` keeps the object.
    return strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) != nullptr ? timegm(&parts) * 1000
                                                                          : now();
}

/// Reads an object in ranges, prefetching one range, so that a slow client ties up neither a
/// connection to S3 nor much memory.
class S3Source final : public ByteSource {
public:
    S3Source(S3Bucket& bucket, std::string key, Slice slice)
        : bucket_(bucket), key_(std::move(key)), unasked_(slice) {
        ask();
        // Read the first range now, so that a missing object fails before the response's headers
        // are sent.
        take_answer();
    }

    std::size_t read(char* buffer, std::size_t capacity) override {
        if (position_ == piece_.size()) {
            take_answer();
        }
        const auto count = piece_.copy(buffer, capacity, position_);
        position_ += count;
        return count;
    }

private:
    void ask() {
        asked_ = std::min(unasked_.length, read_bytes);
        if (asked_ != 0) {
            auto request = bucket_.request("GET", key_);
            request.range = {unasked_.offset, asked_};
            answer_ = bucket_.start(std::move(request));
            unasked_ = {unasked_.offset + asked_, unasked_.length - asked_};
        }
    }

    void take_answer() {
        if (asked_ == 0) {
            return;
        }
        auto response = answer_.get();
        bucket_.require_success(response);
        if (response.body.size() != asked_) {
            throw Error(Errc::io, fmt::format("`{}` in S3 is shorter than recorded", key_));
        }
        piece_ = std::move(response.body);
        position_ = 0;
        ask();
    }

    S3Bucket& bucket_;
    std::string key_;
    Slice unasked_;
    std::uint64_t asked_ = 0;
    std::future<HttpResponse> answer_;
    std::string piece_;
    std::size_t position_ = 0;
};

class S3Blobs final : public BlobStore {
public:
    explicit S3Blobs(std::string_view url) : bucket_(url) {}

    void put(const std::string& key, const fs::path& file) override {
        const auto size = File::open_for_reading(file).size();
        if (size <= part_bytes) {
            auto request = creation("PUT", key, {});
            request.file_body = {file, {0, size}};
            bucket_.send(std::move(request));
            return;
        }
        const auto upload =
            xml_text(bucket_.send(creation("POST", key, {{"uploads", ""}})).body, "UploadId");
        try {
            put_parts(key, upload, file, size);
        } catch (const Error&) {
            // Do not wait for the abort. If it fails too, `gc` cleans up the upload.
            bucket_.start(bucket_.request("DELETE", key, {{"uploadId", upload}}));
            throw;
        }
    }

    std::unique_ptr<ByteSource> open(const std::string& key, Slice slice) override {
        return std::make_unique<S3Source>(bucket_, key, slice);
    }

    std::optional<std::uint64_t> size_of(const std::string& key) override {
        const auto response = bucket_.start(bucket_.request("HEAD", key)).get();
        if (response.status == 404) {
            return std::nullopt;
        }
        bucket_.require_success(response);
        return parse_integer(response.header("content-length").value_or("")).value_or(0);
    }

    void remove(const std::string& key) override { remove_by(bucket_.request("DELETE", key)); }

    void list(std::string_view prefix, const std::function<void(const BlobInfo&)>& visit) override {
        S3Bucket::Query query{{"list-type", "2"},
                              {"prefix", bucket_.prefix() + std::string(prefix)}};
        while (true) {
            const auto page = bucket_.send(bucket_.request("GET", "", query)).body;
            for (const auto& object : xml_elements(page, "Contents")) {
                const auto size = parse_integer(xml_text(object, "Size")).value_or(0);
                visit({key_of(object), static_cast<std::uint64_t>(size),
                       parse_time(xml_text(object, "LastModified"))});
            }
            query["continuation-token"] = xml_text(page, "NextContinuationToken");
            if (xml_text(page, "IsTruncated") != "true" || query["continuation-token"].empty()) {
                return;
            }
        }
    }

    std::optional<std::string> direct_url(const std::string& key) override {
        return bucket_.redirects_downloads() ? std::optional(bucket_.presigned_url(key))
                                             : std::nullopt;
    }

    // Handles only the first page of up to 1000 uploads; the next `gc` handles more.
    void abandon_transfers(Timestamp time) override {
        const auto page = bucket_.send(
            bucket_.request("GET", "", {{"uploads", ""}, {"prefix", bucket_.prefix()}}));
        for (const auto& upload : xml_elements(page.body, "Upload")) {
            const auto key = key_of(upload);
            if ((key.starts_with(blobs_prefix) || key.starts_with(compressed_prefix) ||
                 key.starts_with(parts_prefix)) &&
                parse_time(xml_text(upload, "Initiated")) <= time) {
                remove_by(
                    bucket_.request("DELETE", key, {{"uploadId", xml_text(upload, "UploadId")}}));
            }
        }
    }

private:
    /// A request that creates an object. It sets the content type that a browser later gets from a
    /// presigned URL.
    HttpRequest creation(std::string method, const std::string& key, const S3Bucket::Query& query) {
        auto request = bucket_.request(std::move(method), key, query);
        request.headers.emplace_back("Content-Type", "application/octet-stream");
        return request;
    }

    void put_parts(const std::string& key, const std::string& upload, const fs::path& file,
                   std::uint64_t size) {
        const auto step = std::max(part_bytes, size / max_s3_parts + 1);
        Strings parts((size + step - 1) / step);
        parallel_for(parts.size(), parts_at_once, [&](std::size_t index) {
            const auto number = std::to_string(index + 1);
            auto request =
                bucket_.request("PUT", key, {{"partNumber", number}, {"uploadId", upload}});
            request.file_body = {file, {index * step, std::min(step, size - index * step)}};
            parts[index] =
                fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                            bucket_.send(std::move(request)).header("etag").value_or(""));
        });
        auto request = bucket_.request("POST", key, {{"uploadId", upload}});
        // Without a content type, libcurl would label the body as a form, which Amazon refuses.
        request.headers.emplace_back("Content-Type", "application/xml");
        request.body = "<CompleteMultipartUpload>" + join(parts, "") + "</CompleteMultipartUpload>";
        // S3 answers 200 at once, and tells of a failure only in the body.
        const auto answer = bucket_.send(std::move(request)).body;
        if (!contains(answer, "<CompleteMultipartUploadResult")) {
            throw Error(Errc::network, fmt::format("S3 could not join the parts of `{}`: {}", key,
                                                   xml_text(answer, "Message")));
        }
    }

    void remove_by(HttpRequest request) {
        if (const auto response = bucket_.start(std::move(request)).get(); response.status != 404) {
            bucket_.require_success(response);
        }
    }

    [[nodiscard]] std::string key_of(std::string_view element) const {
        const auto key = xml_text(element, "Key");
        return key.starts_with(bucket_.prefix()) ? key.substr(bucket_.prefix().size()) : "";
    }

    S3Bucket bucket_;
};

}  // namespace

std::unique_ptr<BlobStore> open_s3_blobs(std::string_view url) {
    return std::make_unique<S3Blobs>(url);
}

}  // namespace khub::registry
