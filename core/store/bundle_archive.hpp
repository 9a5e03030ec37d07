#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace khub {

/// Writes a tar.zst of plain files. Times, owners and modes are fixed, so the same files in the
/// same order give the same bytes. Nothing appears at the destination before `commit`.
class ArchiveWriter {
public:
    explicit ArchiveWriter(const fs::path& destination);
    ArchiveWriter(const ArchiveWriter&) = delete;
    ArchiveWriter& operator=(const ArchiveWriter&) = delete;
    ~ArchiveWriter();

    void add_bytes(const std::string& name, std::string_view bytes);
    /// Returns the SHA-256, in hex, of the bytes that were written.
    std::string add_file(const std::string& name, const fs::path& source);
    void commit();

private:
    class State;
    std::unique_ptr<State> state_;
};

struct ArchiveEntry {
    std::string name;
    std::uint64_t size = 0;
};

/// Reads a tar.zst from start to end, and creates no file. Damage, and any entry but a plain file
/// or a folder with a safe relative name, is `Errc::integrity`.
class ArchiveReader {
public:
    explicit ArchiveReader(const fs::path& path);
    ArchiveReader(const ArchiveReader&) = delete;
    ArchiveReader& operator=(const ArchiveReader&) = delete;
    ~ArchiveReader();

    /// The next file, or nothing at the end.
    std::optional<ArchiveEntry> next();
    /// Reads from the current file; 0 at its end.
    std::size_t read(char* buffer, std::size_t capacity);

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace khub
