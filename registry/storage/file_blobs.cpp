#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "storage/blobs.hpp"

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

}  // namespace khub::registry
