#include "store/bundle_archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <type_traits>
#include <vector>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/shared_library.hpp"

namespace khub {
namespace {

constexpr std::size_t block_bytes = std::size_t{256} << 10;
/// Repacking with `tar` adds an entry for each folder. They cost no bytes, so they are counted.
constexpr std::size_t max_folder_entries = 10'000;

SharedLibrary open_libarchive() {
    try {
        return SharedLibrary("libarchive.so.13");
    } catch (const Error& error) {
        throw error.with_hint("bundles need libarchive; on Debian, install `libarchive13`");
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared.
#define KHUB_ARCHIVE_FUNCTION(name)                     \
    std::add_pointer_t<decltype(archive_##name)> name = \
        library.require<decltype(archive_##name)>("archive_" #name)
// NOLINTEND(bugprone-macro-parentheses)

/// Opened on first use: linking it would slow down every start.
struct Libarchive {
    SharedLibrary library = open_libarchive();
    KHUB_ARCHIVE_FUNCTION(error_string);
    KHUB_ARCHIVE_FUNCTION(entry_new);
    KHUB_ARCHIVE_FUNCTION(entry_free);
    KHUB_ARCHIVE_FUNCTION(entry_set_pathname);
    KHUB_ARCHIVE_FUNCTION(entry_set_size);
    KHUB_ARCHIVE_FUNCTION(entry_set_mode);
    KHUB_ARCHIVE_FUNCTION(entry_pathname);
    KHUB_ARCHIVE_FUNCTION(entry_size);
    KHUB_ARCHIVE_FUNCTION(entry_filetype);
    KHUB_ARCHIVE_FUNCTION(entry_hardlink);
    KHUB_ARCHIVE_FUNCTION(entry_sparse_count);
    KHUB_ARCHIVE_FUNCTION(write_new);
    KHUB_ARCHIVE_FUNCTION(write_free);
    KHUB_ARCHIVE_FUNCTION(write_set_format_pax_restricted);
    KHUB_ARCHIVE_FUNCTION(write_add_filter_zstd);
    KHUB_ARCHIVE_FUNCTION(write_set_bytes_in_last_block);
    KHUB_ARCHIVE_FUNCTION(write_open_fd);
    KHUB_ARCHIVE_FUNCTION(write_header);
    KHUB_ARCHIVE_FUNCTION(write_data);
    KHUB_ARCHIVE_FUNCTION(write_close);
    KHUB_ARCHIVE_FUNCTION(read_new);
    KHUB_ARCHIVE_FUNCTION(read_free);
    KHUB_ARCHIVE_FUNCTION(read_support_format_tar);
    KHUB_ARCHIVE_FUNCTION(read_support_filter_zstd);
    KHUB_ARCHIVE_FUNCTION(read_open_fd);
    KHUB_ARCHIVE_FUNCTION(read_next_header);
    KHUB_ARCHIVE_FUNCTION(read_data);
    decltype(archive_errno)* error_number =
        library.require<decltype(archive_errno)>("archive_errno");
};

#undef KHUB_ARCHIVE_FUNCTION

const Libarchive& api() {
    static const Libarchive functions;
    return functions;
}

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

std::string last_error(archive* handle) {
    const char* text = api().error_string(handle);
    return text != nullptr ? text : "unknown error";
}

std::string_view describe_type(archive_entry* entry) {
    if (api().entry_hardlink(entry) != nullptr) {
        return "a hard link";
    }
    switch (api().entry_filetype(entry)) {
        case AE_IFREG:
            return api().entry_sparse_count(entry) > 0 ? "a sparse file" : "";
        case AE_IFDIR:
            return "";
        case AE_IFLNK:
            return "a symbolic link";
        case AE_IFCHR:
        case AE_IFBLK:
            return "a device";
        default:
            return "a special file";
    }
}

}  // namespace

class ArchiveWriter::State {
public:
    explicit State(const fs::path& destination)
        : destination_(destination),
          file_(destination),
          handle_(api().write_new(), api().write_free) {
        check(api().write_set_format_pax_restricted(handle_.get()));
        check(api().write_add_filter_zstd(handle_.get()));
        // Padding after the zstd frame would be trailing garbage to `zstd` and `tar`.
        check(api().write_set_bytes_in_last_block(handle_.get(), 1));
        check(api().write_open_fd(handle_.get(), file_.file().descriptor()));
    }

    void begin(const std::string& name, std::uint64_t size) {
        const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(api().entry_new(),
                                                                             api().entry_free);
        api().entry_set_pathname(entry.get(), name.c_str());
        api().entry_set_mode(entry.get(), AE_IFREG | 0644);
        api().entry_set_size(entry.get(), static_cast<la_int64_t>(size));
        check(api().write_header(handle_.get(), entry.get()));
    }

    void write(std::string_view bytes) {
        const la_ssize_t written = api().write_data(handle_.get(), bytes.data(), bytes.size());
        check(written == static_cast<la_ssize_t>(bytes.size()) ? ARCHIVE_OK : ARCHIVE_FATAL);
    }

    void commit() {
        check(api().write_close(handle_.get()));
        file_.commit();
    }

private:
    void check(int status) const {
        if (status == ARCHIVE_OK) {
            return;
        }
        if (const int number = api().error_number(handle_.get()); number > 0) {
            throw os_error("write", destination_.string(), number);
        }
        throw Error(Errc::io, fmt::format("cannot write `{}`: {}", destination_.string(),
                                          last_error(handle_.get())));
    }

    fs::path destination_;
    AtomicFile file_;
    ArchiveHandle handle_;
};

ArchiveWriter::ArchiveWriter(const fs::path& destination)
    : state_(std::make_unique<State>(destination)) {}

ArchiveWriter::~ArchiveWriter() = default;

void ArchiveWriter::add_bytes(const std::string& name, std::string_view bytes) {
    state_->begin(name, bytes.size());
    state_->write(bytes);
}

std::string ArchiveWriter::add_file(const std::string& name, const fs::path& source) {
    const File file = File::open_for_reading(source);
    state_->begin(name, file.size());
    Hasher hasher(HashKind::sha256);
    std::vector<char> buffer(block_bytes);
    while (const std::size_t count = file.read(buffer.data(), buffer.size())) {
        hasher.update({buffer.data(), count});
        state_->write({buffer.data(), count});
    }
    return hasher.finish_hex();
}

void ArchiveWriter::commit() {
    state_->commit();
}

class ArchiveReader::State {
public:
    explicit State(const fs::path& path)
        : file_(File::open_for_reading(path)), handle_(api().read_new(), api().read_free) {
        check(api().read_support_format_tar(handle_.get()));
        check(api().read_support_filter_zstd(handle_.get()));
        if (api().read_open_fd(handle_.get(), file_.descriptor(), block_bytes) != ARCHIVE_OK) {
            throw Error(Errc::integrity, fmt::format("`{}` is not a khub bundle, or is damaged: {}",
                                                     path.string(), last_error(handle_.get())))
                .with_hint("copy the file again, or make one with `khub bundle create -o FILE`");
        }
    }

    std::optional<ArchiveEntry> next() {
        for (;;) {
            archive_entry* entry = nullptr;
            const int status = api().read_next_header(handle_.get(), &entry);
            if (status == ARCHIVE_EOF) {
                return std::nullopt;
            }
            check(status);
            const bool is_folder = api().entry_filetype(entry) == AE_IFDIR;
            std::string name = checked_name(entry, is_folder);
            if (!is_folder) {
                return ArchiveEntry{std::move(name),
                                    static_cast<std::uint64_t>(api().entry_size(entry))};
            }
            if (++folders_ > max_folder_entries) {
                throw refusal(name, "one of far more folders than a bundle has");
            }
        }
    }

    std::size_t read(char* buffer, std::size_t capacity) {
        const la_ssize_t count = api().read_data(handle_.get(), buffer, capacity);
        check(count < 0 ? ARCHIVE_FATAL : ARCHIVE_OK);
        return static_cast<std::size_t>(count);
    }

private:
    std::string checked_name(archive_entry* entry, bool is_folder) const {
        const char* text = api().entry_pathname(entry);
        const std::string_view whole = text != nullptr ? text : "";
        if (const std::string_view type = describe_type(entry); !type.empty()) {
            throw refusal(whole, type);
        }
        std::string_view name = whole.substr(whole.starts_with("./") ? 2 : 0);
        if (is_folder && name.size() > 1 && name.ends_with('/')) {
            name.remove_suffix(1);
        }
        const bool is_root = is_folder && (whole == "./" || whole == ".");
        if (!is_root && !is_safe_relative_path(name)) {
            throw refusal(whole, "not a plain relative path");
        }
        return std::string(name);
    }

    [[nodiscard]] Error refusal(std::string_view name, std::string_view what) const {
        return {Errc::integrity,
                fmt::format("`{}` is refused: `{}` is {}", file_.path().string(), name, what)};
    }

    void check(int status) const {
        if (status != ARCHIVE_OK) {
            throw Error(Errc::integrity, fmt::format("`{}` is damaged: {}", file_.path().string(),
                                                     last_error(handle_.get())));
        }
    }

    File file_;
    ArchiveHandle handle_;
    std::size_t folders_ = 0;
};

ArchiveReader::ArchiveReader(const fs::path& path) : state_(std::make_unique<State>(path)) {}

ArchiveReader::~ArchiveReader() = default;

std::optional<ArchiveEntry> ArchiveReader::next() {
    return state_->next();
}

std::size_t ArchiveReader::read(char* buffer, std::size_t capacity) {
    return state_->read(buffer, capacity);
}

}  // namespace khub
