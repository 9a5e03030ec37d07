#include "store/bundle_archive.hpp"

#include <fmt/format.h>
#include <clocale>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"

namespace khub {

#ifndef KHUB_PORTABLE
SharedLibrary Libarchive::open() {
    try {
        return SharedLibrary("libarchive.so.13");
    } catch (const Error& error) {
        throw error.with_hint(
            "bundles and zipped builds need libarchive; on Debian, install `libarchive13`");
    }
}
#endif

const Libarchive& libarchive() {
    static const Libarchive functions;
    return functions;
}

namespace {

constexpr std::size_t block_bytes = std::size_t{256} << 10;
/// Repacking with `tar` adds an entry for each folder. Size limits do not catch these empty
/// entries, so their number is limited.
constexpr std::size_t max_folder_entries = 10'000;

/// Switches this thread to a UTF-8 locale while in scope. libarchive converts file names using the
/// thread's locale, which in khub is otherwise plain ASCII.
class Utf8Names {
public:
    Utf8Names() : earlier_(uselocale(utf8())) {}
    Utf8Names(const Utf8Names&) = delete;
    Utf8Names& operator=(const Utf8Names&) = delete;
    ~Utf8Names() { uselocale(earlier_); }

private:
    static locale_t utf8() {
        static locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
        return locale;
    }

    locale_t earlier_;
};

std::string last_error(archive* handle) {
    const char* text = libarchive().error_string(handle);
    return text != nullptr ? text : "unknown error";
}

std::string_view describe_type(archive_entry* entry) {
    if (libarchive().entry_hardlink(entry) != nullptr) {
        return "a hard link";
    }
    switch (libarchive().entry_filetype(entry)) {
        case AE_IFREG:
            return libarchive().entry_sparse_count(entry) > 0 ? "a sparse file" : "";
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

std::optional<std::map<std::string, std::string>> read_zip_members(
    std::string_view zip, const std::function<bool(std::string_view)>& wanted, std::size_t limit) {
    const Utf8Names names;
    const Libarchive& api = libarchive();
    const ArchiveHandle reader(api.read_new(), api.read_free);
    api.read_support_format_zip_seekable(reader.get());
    if (api.read_open_memory(reader.get(), zip.data(), zip.size()) != ARCHIVE_OK) {
        return std::nullopt;
    }
    std::map<std::string, std::string> members;
    std::vector<char> buffer(block_bytes);
    for (archive_entry* entry = nullptr;;) {
        // For a name that the locale cannot encode, libarchive gives a warning and a null path.
        const int status = api.read_next_header(reader.get(), &entry);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
            return status == ARCHIVE_EOF ? std::optional(std::move(members)) : std::nullopt;
        }
        const char* path = api.entry_pathname(entry);
        if (path == nullptr || !is_safe_relative_path(path) || !wanted(path)) {
            continue;
        }
        std::string& bytes = members[path];
        while (const la_ssize_t count = api.read_data(reader.get(), buffer.data(), buffer.size())) {
            if (count < 0 || std::cmp_greater(count, limit)) {
                return std::nullopt;
            }
            bytes.append(buffer.data(), static_cast<std::size_t>(count));
            limit -= static_cast<std::size_t>(count);
        }
    }
}

std::map<std::string, std::string> read_zipped_sources(const fs::path& build) {
    for (const std::string& name :
         is_file(build / "__init__.py") ? Strings() : list_folder(build)) {
        const auto is_source = [](std::string_view path) {
            return path.ends_with(".py") || path.ends_with(".pyi");
        };
        const auto sources =
            name.ends_with(".zip")
                ? read_zip_members(MappedFile(build / name).bytes(), is_source, max_read_bytes)
                : std::nullopt;
        if (sources && sources->contains("__init__.py")) {
            return *sources;
        }
    }
    return {};
}

class ArchiveWriter::State {
public:
    State(const fs::path& destination, Format format)
        : destination_(destination),
          file_(destination),
          handle_(libarchive().write_new(), libarchive().write_free) {
        const Libarchive& api = libarchive();
        archive* handle = handle_.get();
        check(format == Format::zip ? api.write_set_format_zip(handle)
                                    : api.write_set_format_pax_restricted(handle));
        if (format == Format::tar_zstd) {
            check(api.write_add_filter_zstd(handle));
        } else if (format == Format::tar_gzip) {
            check(api.write_add_filter_gzip(handle));
            check(api.write_set_options(handle, "gzip:!timestamp"));
        }
        // Do not pad the last block: decompressors would see the padding as trailing garbage.
        check(api.write_set_bytes_in_last_block(handle, 1));
        check(api.write_open_fd(handle, file_.file().descriptor()));
    }

    void begin(const std::string& name, std::uint64_t size, mode_t mode = AE_IFREG | 0644,
               const char* target = nullptr) {
        const Utf8Names names;
        const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(
            libarchive().entry_new(), libarchive().entry_free);
        libarchive().entry_set_pathname(entry.get(), name.c_str());
        libarchive().entry_set_mode(entry.get(), mode);
        libarchive().entry_set_size(entry.get(), static_cast<la_int64_t>(size));
        if (target != nullptr) {
            libarchive().entry_set_symlink(entry.get(), target);
        }
        check(libarchive().write_header(handle_.get(), entry.get()));
    }

    void write(std::string_view bytes) {
        const la_ssize_t written =
            libarchive().write_data(handle_.get(), bytes.data(), bytes.size());
        check(written == static_cast<la_ssize_t>(bytes.size()) ? ARCHIVE_OK : ARCHIVE_FATAL);
    }

    void commit() {
        check(libarchive().write_close(handle_.get()));
        file_.commit();
    }

private:
    void check(int status) const {
        if (status == ARCHIVE_OK) {
            return;
        }
        if (const int number = libarchive().error_number(handle_.get()); number > 0) {
            throw os_error("write", destination_.string(), number);
        }
        throw Error(Errc::io, fmt::format("cannot write `{}`: {}", destination_.string(),
                                          last_error(handle_.get())));
    }

    fs::path destination_;
    AtomicFile file_;
    ArchiveHandle handle_;
};

ArchiveWriter::ArchiveWriter(const fs::path& destination, Format format)
    : state_(std::make_unique<State>(destination, format)) {}

ArchiveWriter::~ArchiveWriter() = default;

void ArchiveWriter::add_bytes(const std::string& name, std::string_view bytes) {
    state_->begin(name, bytes.size());
    state_->write(bytes);
}

void ArchiveWriter::add_folder(const std::string& name) {
    state_->begin(name, 0, AE_IFDIR | 0755);
}

void ArchiveWriter::add_symlink(const std::string& name, const std::string& target) {
    state_->begin(name, 0, AE_IFLNK | 0777, target.c_str());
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
        : file_(File::open_for_reading(path)),
          handle_(libarchive().read_new(), libarchive().read_free) {
        check(libarchive().read_support_format_tar(handle_.get()));
        check(libarchive().read_support_filter_zstd(handle_.get()));
        if (libarchive().read_open_fd(handle_.get(), file_.descriptor(), block_bytes) !=
            ARCHIVE_OK) {
            throw Error(Errc::integrity, fmt::format("`{}` is not a khub bundle, or is damaged: {}",
                                                     path.string(), last_error(handle_.get())))
                .with_hint("copy the file again, or make one with `khub bundle create -o FILE`");
        }
    }

    std::optional<ArchiveEntry> next() {
        for (;;) {
            archive_entry* entry = nullptr;
            const int status = libarchive().read_next_header(handle_.get(), &entry);
            if (status == ARCHIVE_EOF) {
                return std::nullopt;
            }
            check(status);
            const bool is_folder = libarchive().entry_filetype(entry) == AE_IFDIR;
            std::string name = checked_name(entry, is_folder);
            if (!is_folder) {
                return ArchiveEntry{std::move(name),
                                    static_cast<std::uint64_t>(libarchive().entry_size(entry))};
            }
            if (++folders_ > max_folder_entries) {
                throw refusal(name, "one of far more folders than a bundle has");
            }
        }
    }

    std::size_t read(char* buffer, std::size_t capacity) {
        const la_ssize_t count = libarchive().read_data(handle_.get(), buffer, capacity);
        check(count < 0 ? ARCHIVE_FATAL : ARCHIVE_OK);
        return static_cast<std::size_t>(count);
    }

private:
    std::string checked_name(archive_entry* entry, bool is_folder) const {
        const char* text = libarchive().entry_pathname(entry);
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
