#pragma once

#include <array>
#include <optional>

#include "base/atomic_file.hpp"

namespace khub {

/// A private folder for what a scan unpacks, which can be gigabytes. It lies in `TMPDIR`, else in
/// `/var/tmp`, since `/tmp` is often memory.
///
/// While one exists, the first Ctrl-C or SIGTERM is put off until the folder has been removed. What
/// a killed scan left is removed by the next.
class ScratchFolder {
public:
    ScratchFolder();
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;
    ~ScratchFolder();

    /// Without symlinks.
    [[nodiscard]] const fs::path& path() const { return folder_->path(); }

    /// Throws if such a signal has come. Long work calls this often.
    static void stop_if_interrupted();

private:
    std::optional<TempDir> folder_;
    std::array<void (*)(int), 2> earlier_handlers_{};
};

}  // namespace khub
