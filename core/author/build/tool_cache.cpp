#include "author/build/tool_cache.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <set>

#include "author/build/tool_download.hpp"
#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

constexpr std::size_t tool_digest_digits = 12;

PinnedTools absent_tools(const PinnedTools& tools) {
    PinnedTools absent;
    for (const PinnedTool* tool : tools) {
        if (std::ranges::count(absent, tool) == 0 && !is_folder(folder_of(*tool))) {
            absent.push_back(tool);
        }
    }
    return absent;
}

Strings names_of(const PinnedTools& tools) {
    Strings names;
    for (const PinnedTool* tool : tools) {
        names.push_back(tool->name);
    }
    return names;
}

std::uint64_t bytes_below(const fs::path& folder) {
    std::uint64_t bytes = 0;
    std::error_code problem;
    std::error_code ignored;
    for (fs::recursive_directory_iterator entry(folder, problem), end; !problem && entry != end;
         entry.increment(problem)) {
        if (fs::is_regular_file(entry->symlink_status(ignored))) {
            bytes += stamp_of(entry->path()).value_or(FileStamp()).size;
        }
    }
    return bytes;
}

/// Syncing the whole file system once is far quicker than syncing each of 10,000 headers.
void make_tree_durable(const fs::path& folder) {
#ifdef __linux__
    if (syncfs(File::open_for_reading(folder).descriptor()) != 0) {
        throw os_error("write", folder.string(), errno);
    }
#else
    sync();
#endif
}

void download_tools(Services& services, const PinnedTools& absent, std::vector<File>& holds) {
    if (const auto source = services.settings().offline()) {
        throw Error(Errc::offline,
                    fmt::format("the cache lacks `{}`", join(names_of(absent), "`, `")))
            .with_note(fmt::format("khub is offline because of {}", *source))
            .with_hint("run this once with the network");
    }
    const ToolDownloader downloader(services, absent);
    const std::uint64_t size = download_size(absent);
    const auto commits = static_cast<std::size_t>(
        std::ranges::count_if(absent, [](const auto* tool) { return tool->git.has_value(); }));
    Strings amounts = size > 0 ? Strings{format_size(size)} : Strings{};
    if (commits > 0) {
        amounts.push_back(count_of(commits, "git commit"));
    }
    services.reporter().note(fmt::format("Downloading {} into {}, once", join(amounts, " and "),
                                         tools_folder().string()));

    make_folders(tools_folder());
    const TempDir scratch(tools_folder());
    const File in_use = hold(scratch.path());
    for (std::size_t index = 0; index < absent.size(); ++index) {
        const PinnedTool& tool = *absent[index];
        const fs::path folder = folder_of(tool);
        const auto lock =
            FileLock::acquire(tools_folder() / ".locks" / tool.name, std::chrono::hours(2));
        if (!is_folder(folder)) {
            services.reporter().note(
                fmt::format("[{}/{}] Fetching {}", index + 1, absent.size(), tool.name));
            const fs::path staged = downloader.download(tool, scratch.path());
            make_tree_durable(staged);
            std::error_code problem;
            fs::rename(staged, folder, problem);
            // If file locks do not work here, another process may have installed the tool first.
            if (problem && !is_folder(folder)) {
                throw os_error("create", folder.string(), problem.value());
            }
        }
        holds.push_back(hold(folder));
    }
}

}  // namespace

fs::path tools_folder() {
    return fs::weakly_canonical(fs::absolute(Settings::memo_folder() / "toolchains-1"));
}

fs::path folder_of(const PinnedTool& tool) {
    return tools_folder() / (tool.name + "-" + digest_of_files(tool).substr(0, tool_digest_digits));
}

fs::path symbols_file(const fs::path& tool_folder, const std::string& library) {
    return tool_folder / (library + ".symbols");
}

std::uint64_t download_size(const PinnedTools& tools) {
    // Tools share some conda packages, which are fetched once.
    std::map<std::string, std::uint64_t> sizes;
    for (const PinnedTool* tool : absent_tools(tools)) {
        for (const PinnedFile& file : tool->wheel ? std::vector{*tool->wheel} : tool->conda) {
            sizes[file.sha256] = file.size;
        }
    }
    std::uint64_t total = 0;
    for (const auto& [hash, size] : sizes) {
        total += size;
    }
    return total;
}

std::vector<File> provide_tools(Services& services, const PinnedTools& tools) {
    std::vector<File> holds;
    for (const PinnedTool* tool : std::set(tools.begin(), tools.end())) {
        holds.push_back(hold(folder_of(*tool)));
    }
    if (const PinnedTools absent = absent_tools(tools); !absent.empty()) {
        download_tools(services, absent, holds);
    }
    return holds;
}

RemovedTools remove_unused_tools(bool dry_run) {
    RemovedTools removed;
    for (const std::string& name : list_folder(tools_folder())) {
        const fs::path folder = tools_folder() / name;
        const bool is_tool = !name.starts_with('.');
        if (is_held(folder) || (!is_tool && !is_abandoned_temporary(folder))) {
            continue;
        }
        removed.bytes += bytes_below(folder);
        if (is_tool) {
            removed.names.push_back(name.substr(0, name.rfind('-')));
        }
        if (dry_run) {
            continue;
        }
        // Rename the folder away first, so that no build finds it half removed. It may be gone by
        // then, since making a temporary folder clears away abandoned ones.
        const TempDir doomed(tools_folder());
        std::error_code problem;
        fs::rename(folder, doomed.path() / "tool", problem);
        if (problem && path_exists(folder)) {
            throw os_error("remove", folder.native(), problem.value());
        }
    }
    return removed;
}

}  // namespace khub
