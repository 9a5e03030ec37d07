#include "scan/archive_stream.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <exception>
#include <vector>

#include "binary/native_library.hpp"
#include "environment/link_record.hpp"
#include "scan/scratch_folder.hpp"
#include "store/bundle_archive.hpp"

namespace khub {
namespace {

constexpr std::size_t stream_block_bytes = std::size_t{128} << 10;

bool is_all_zeros(std::string_view bytes) {
    return !bytes.empty() && bytes.front() == '\0' &&
           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

Extent Extent::whole(const fs::path& file, std::string name) {
    return {file, 0, File::open_for_reading(file).size(), std::move(name)};
}

std::string Extent::read(std::size_t limit) const {
    if (size > limit) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` is larger than {}", name, format_size(limit)));
    }
    std::string bytes(size, '\0');
    bytes.resize(File::open_for_reading(file).read_at(offset, bytes.data(), bytes.size()));
    return bytes;
}

ExpansionBudget::ExpansionBudget(std::string name, std::uint64_t stored_bytes)
    : name_(std::move(name)),
      max_bytes_(free_expansion_bytes + max_expansion_ratio * stored_bytes) {}

void ExpansionBudget::spend(std::uint64_t bytes, std::uint64_t members) {
    ScratchFolder::stop_if_interrupted();
    // The first test keeps the sum from overflowing.
    if (bytes > max_bytes_ || (bytes_ += bytes) > max_bytes_) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` expands to more than {}", name_, format_size(max_bytes_)))
            .with_note(fmt::format("the limit is {} and {} times an archive's own size",
                                   format_size(free_expansion_bytes), max_expansion_ratio));
    }
    if ((members_ += members) > max_archive_members) {
        throw Error(Errc::invalid_input, fmt::format("`{}` has more than {} files and folders",
                                                     name_, max_archive_members));
    }
}

class ArchiveStream::State {
public:
    struct Block {
        std::uint64_t offset = 0;
        std::string_view bytes;
    };

    State(Extent extent, Format format)
        : extent_(std::move(extent)),
          file_(File::open_for_reading(extent_.file)),
          handle_(libarchive().read_new(), libarchive().read_free) {
        if (format == Format::zip) {
            check(libarchive().read_support_format_zip_seekable(handle()));
            check(libarchive().read_open_fd(handle(), file_.descriptor(), stream_block_bytes));
            return;
        }
        check(libarchive().read_support_format_tar(handle()));
        check(libarchive().read_support_filter_gzip(handle()));
        check(libarchive().read_support_filter_zstd(handle()));
        check(libarchive().read_open2(handle(), this, nullptr, supply, pass_over, nullptr));
    }

    [[nodiscard]] archive* handle() const { return handle_.get(); }

    std::optional<ArchiveMember> next() {
        archive_entry* entry = nullptr;
        const int status = libarchive().read_next_header(handle(), &entry);
        if (status == ARCHIVE_EOF) {
            return std::nullopt;
        }
        // libarchive warns about a name that the C locale cannot represent, which is harmless here.
        check(status == ARCHIVE_WARN ? ARCHIVE_OK : status);
        const auto text = [this](const char* given) {
            const std::string_view name = given != nullptr ? given : "";
            if (name.size() > max_member_path_bytes) {
                throw damaged(fmt::format("a path is longer than {} bytes", max_member_path_bytes));
            }
            return std::string(name);
        };
        ArchiveMember member{.path = text(libarchive().entry_pathname(entry))};
        if (const char* target = libarchive().entry_hardlink(entry)) {
            member.type = ArchiveMember::Type::hard_link;
            member.target = text(target);
        } else if (libarchive().entry_filetype(entry) == AE_IFLNK) {
            member.type = ArchiveMember::Type::symlink;
            member.target = text(libarchive().entry_symlink(entry));
        } else if (libarchive().entry_filetype(entry) == AE_IFDIR) {
            member.type = ArchiveMember::Type::folder;
        } else if (libarchive().entry_filetype(entry) == AE_IFREG) {
            member.type = ArchiveMember::Type::file;
        }
        size = member.size = static_cast<std::uint64_t>(libarchive().entry_size(entry));
        member.is_sparse = libarchive().entry_sparse_count(entry) > 0;
        first_block.reset();
        return member;
    }

    /// Nothing at the end of the current file.
    std::optional<Block> next_block() {
        if (first_block) {
            return std::exchange(first_block, std::nullopt);
        }
        ScratchFolder::stop_if_interrupted();
        const void* data = nullptr;
        std::size_t count = 0;
        la_int64_t offset = 0;
        const int status = libarchive().read_data_block(handle(), &data, &count, &offset);
        if (status == ARCHIVE_EOF) {
            return std::nullopt;
        }
        check(status);
        if (count > size || static_cast<std::uint64_t>(offset) > size - count) {
            throw damaged("a file is larger than its header says");
        }
        return Block{static_cast<std::uint64_t>(offset), {static_cast<const char*>(data), count}};
    }

    /// The declared size of the current file.
    std::uint64_t size = 0;
    std::optional<Block> first_block;
    std::function<void(std::uint64_t)> progress;

private:
    // Exceptions must not pass through libarchive, so a callback saves its exception for `check`.

    static la_ssize_t supply(archive* /*handle*/, void* self, const void** bytes) {
        State& state = *static_cast<State*>(self);
        try {
            ScratchFolder::stop_if_interrupted();
            *bytes = state.buffer_.data();
            const std::size_t count =
                state.file_.read_at(state.extent_.offset + state.consumed_, state.buffer_.data(),
                                    std::min<std::uint64_t>(state.buffer_.size(),
                                                            state.extent_.size - state.consumed_));
            state.consumed_ += count;
            if (state.progress) {
                state.progress(state.consumed_ - std::exchange(state.reported_, state.consumed_));
            }
            return static_cast<la_ssize_t>(count);
        } catch (...) {
            state.failure_ = std::current_exception();
            return ARCHIVE_FATAL;
        }
    }

    static la_int64_t pass_over(archive* /*handle*/, void* self, la_int64_t wanted) {
        State& state = *static_cast<State*>(self);
        const std::uint64_t count =
            std::min(static_cast<std::uint64_t>(wanted), state.extent_.size - state.consumed_);
        state.consumed_ += count;
        return static_cast<la_int64_t>(count);
    }

    void check(int status) const {
        if (failure_) {
            std::rethrow_exception(failure_);
        }
        if (status != ARCHIVE_OK) {
            const char* text = libarchive().error_string(handle());
            throw damaged(text != nullptr ? trim(text) : "it ends too early");
        }
    }

    [[nodiscard]] Error damaged(std::string_view problem) const {
        return {Errc::invalid_input,
                fmt::format("cannot read the archive `{}`: {}", extent_.name, problem)};
    }

    Extent extent_;
    File file_;
    std::vector<char> buffer_ = std::vector<char>(stream_block_bytes);
    std::uint64_t consumed_ = 0;
    std::uint64_t reported_ = 0;
    std::exception_ptr failure_;
    ArchiveHandle handle_;
};

ArchiveStream::ArchiveStream(const Extent& extent, Format format)
    : state_(std::make_unique<State>(extent, format)) {}

ArchiveStream::~ArchiveStream() = default;

std::optional<ArchiveMember> ArchiveStream::next() {
    return state_->next();
}

std::string_view ArchiveStream::head() {
    // libarchive must not be asked again once it has said that the file is at its end.
    const auto block = state_->size > 0 ? state_->next_block() : std::nullopt;
    state_->first_block = block;
    return block && block->offset == 0 ? block->bytes : std::string_view();
}

std::string ArchiveStream::read() {
    std::string bytes(state_->size, '\0');
    while (const auto block = state_->next_block()) {
        bytes.replace(block->offset, block->bytes.size(), block->bytes);
    }
    return bytes;
}

void ArchiveStream::copy_to(const fs::path& destination) {
    const File file = File::open(destination, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
    while (const auto block = state_->next_block()) {
        if (!is_all_zeros(block->bytes)) {
            file.write_at(block->offset, block->bytes);
        }
    }
    if (ftruncate(file.descriptor(), static_cast<off_t>(state_->size)) != 0) {
        throw os_error("write", destination.native(), errno);
    }
}

bool ArchiveStream::is_compressed() const {
    return libarchive().filter_code(state_->handle(), 0) != ARCHIVE_FILTER_NONE;
}

std::uint64_t ArchiveStream::position() const {
    return static_cast<std::uint64_t>(libarchive().filter_bytes(state_->handle(), 0));
}

void ArchiveStream::on_progress(std::function<void(std::uint64_t)> callback) {
    state_->progress = std::move(callback);
}

bool is_worth_unpacking(const ArchiveMember& member, ArchiveStream& stream) {
    constexpr std::uint64_t max_source_blob_bytes = std::uint64_t{1} << 20;
    static const Strings names{"CUDAConfig.h",
                               "METADATA",
                               "PKG-INFO",
                               "RECORD",
                               "WHEEL",
                               "direct_url.json",
                               "installed-files.txt",
                               "ld.so.cache",
                               "ld.so.preload",
                               "metadata.json",
                               "pyvenv.cfg",
                               "top_level.txt",
                               std::string(link_record_file),
                               std::string(link_stamps_file)};
    const std::string_view path = member.path;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    const std::string_view folder = path.substr(0, path.size() - name.size());
    if (has_library_name(name) || name.ends_with(".py") || name.ends_with(".pth") ||
        name.ends_with(".egg-info") || contains(names, name) || folder.ends_with("conda-meta/")) {
        return true;
    }
    // A kernel's files in the cache are symlinks to blobs, and a library or Python itself may be a
    // symlink to a file of any name.
    return (folder.ends_with("/blobs/") && member.size <= max_source_blob_bytes) ||
           (member.type == ArchiveMember::Type::file && ElfFile::is_elf(stream.head()));
}

}  // namespace khub
