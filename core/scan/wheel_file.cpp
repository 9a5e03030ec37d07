#include "scan/wheel_file.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/parallel.hpp"
#include "environment/import_path.hpp"
#include "scan/archive_stream.hpp"

namespace khub {
namespace {

/// Limited because each thread keeps its own copy of the zip's directory.
constexpr unsigned max_wheel_threads = 8;
constexpr std::size_t max_wheel_members = 200'000;

/// Where an installer puts a member, relative to the site folder; nothing for scripts and headers.
std::optional<std::string> installed_path(const std::string& member, const fs::path& to_prefix) {
    const Strings parts = split(member, '/');
    if (parts.size() < 3 || !parts[0].ends_with(".data")) {
        return member;
    }
    std::string rest = member.substr(parts[0].size() + parts[1].size() + 2);
    if (parts[1] == "purelib" || parts[1] == "platlib") {
        return rest;
    }
    return parts[1] == "data" ? std::optional((to_prefix / rest).string()) : std::nullopt;
}

/// Reads only the headers, so that a zip bomb is refused before anything is expanded.
std::uint64_t check_members(const Extent& whole) {
    ExpansionBudget budget(whole.name, whole.size);
    ArchiveStream stream(whole, ArchiveStream::Format::zip);
    std::uint64_t total = 0;
    for (std::size_t count = 0; const auto member = stream.next(); ++count) {
        if (count == max_wheel_members) {
            throw Error(Errc::invalid_input,
                        fmt::format("`{}` has more than {} files", whole.name, max_wheel_members));
        }
        budget.spend(member->size, std::ranges::count(member->path, '/'));
        if (member->type == ArchiveMember::Type::file && !member->path.empty()) {
            require_safe_relative_path(member->path.substr(member->path.starts_with("./") ? 2 : 0),
                                       whole.name);
        }
        total += member->size;
    }
    return total;
}

}  // namespace

UnpackedWheel UnpackedWheel::unpack(const fs::path& wheel, const fs::path& prefix,
                                    const fs::path& site, Reporter& reporter) {
    const Extent whole = Extent::whole(wheel, wheel.filename());
    const std::uint64_t total = check_members(whole);
    const fs::path to_prefix = prefix.lexically_relative(site);
    const std::string label = "Unpacking " + whole.name;

    UnpackedWheel unpacked;
    std::mutex mutex;
    std::atomic<std::size_t> unclaimed = 0;
    std::atomic<std::uint64_t> done = 0;
    const unsigned threads = std::clamp(std::thread::hardware_concurrency(), 1U, max_wheel_threads);
    parallel_for(threads, threads, [&](std::size_t /*thread*/) {
        ArchiveStream stream(whole, ArchiveStream::Format::zip);
        std::size_t claimed = unclaimed++;
        for (std::size_t index = 0; const auto member = stream.next(); ++index) {
            if (index < claimed) {
                continue;
            }
            const auto path = installed_path(fs::path(member->path).lexically_normal(), to_prefix);
            // Like installers, write only regular files, so that no symlink can lead out of the
            // folder.
            if (member->type == ArchiveMember::Type::file && path &&
                is_worth_unpacking(*member, stream)) {
                const fs::path place = (site / *path).lexically_normal();
                make_folders(place.parent_path());
                stream.copy_to(place);
                const std::scoped_lock lock(mutex);
                unpacked.files.push_back(*path);
            }
            reporter.progress(label, done += member->size, total);
            claimed = unclaimed++;
        }
    });

    std::ranges::sort(unpacked.files);
    const auto metadata = std::ranges::find_if(unpacked.files, [](const std::string& path) {
        return path.ends_with(".dist-info/METADATA") && std::ranges::count(path, '/') == 1;
    });
    if (metadata == unpacked.files.end()) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a wheel", whole.name))
            .with_note("it has no `NAME-VERSION.dist-info/METADATA`");
    }
    const std::string stem = fs::path(*metadata).parent_path().stem();
    const std::size_t dash = std::min(stem.rfind('-'), stem.size());
    unpacked.name = normalized_distribution_name(stem.substr(0, dash));
    unpacked.version = stem.substr(std::min(dash + 1, stem.size()));
    unpacked.metadata = read_file(site / *metadata);
    return unpacked;
}

}  // namespace khub
