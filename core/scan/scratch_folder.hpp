#pragma once

#include <array>
#include <optional>

#include "base/atomic_file.hpp"

namespace khub {

/// A private folder for what a scan unpacks, which can be gigabytes. It is in `TMPDIR`, else in
/// `/var/tmp`, since `/tmp` is often in memory.
///
/// While the folder exists, the first Ctrl-C or SIGTERM is deferred until the folder has been
/// removed. Each scan removes what killed scans left behind.
class ScratchFolder {
public:
    ScratchFolder();
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;
    ~ScratchFolder();

    /// The path has no symlinks.
    [[nodiscard]] const fs::path& path() const { return folder_->path(); }

    /// Throws if a deferred signal has arrived. Long-running work should call this often.
    static void stop_if_interrupted();

private:
    std::optional<TempDir> folder_;
    std::array<void (*)(int), 2> earlier_handlers_{};
};

}  // namespace khub
