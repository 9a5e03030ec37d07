#include "scan/layers.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <thread>

#include "base/parallel.hpp"
#include "binary/byte_view.hpp"
#include "binary/root.hpp"
#include "scan/scratch_folder.hpp"

// All layers are expanded in parallel, each into a journal on disk, and the journals are then
// applied in order. This way memory does not grow with the image, and a decompression bomb is
// refused before any tree is built.

namespace khub {
namespace {

using MemberType = ArchiveMember::Type;

constexpr std::string_view whiteout_prefix = ".wh.";
constexpr std::string_view opaque_whiteout = ".wh..wh..opq";
/// A larger file is stored beside the journal, and later renamed into the tree.
constexpr std::uint64_t max_journalled_file_bytes = std::uint64_t{64} << 10;
constexpr std::size_t journal_buffer_bytes = std::size_t{256} << 10;

/// In a journal, this is followed by the member's path and its data.
struct JournalHeader {
    enum class Action : std::uint32_t { remove, write, move, folder, symlink, hard_link };

    Action action = Action::remove;
    std::uint32_t path_bytes = 0;
    /// The data is a file's content, the path where a large file is stored, or the target of a
    /// symlink or hard link.
    std::uint32_t data_bytes = 0;
};

using Action = JournalHeader::Action;

/// Counts the member itself, and those of its parent folders that the previous member was not in.
std::uint64_t count_new_parts(std::string_view path, std::string_view before) {
    const auto differs = std::ranges::mismatch(path, before).in1;
    return 1 + static_cast<std::uint64_t>(std::count(differs, path.end(), '/'));
}

void write_journal(ArchiveStream& stream, const fs::path& path, ExpansionBudget& budget) {
    const File journal = File::open(path, O_WRONLY | O_CREAT, 0600);
    std::string pending;
    std::string previous;
    std::uint64_t spent = 0;
    std::size_t moved = 0;
    while (const auto member = stream.next()) {
        const std::string name = clean_member_path(member->path);
        // Use the stream's position so that headers, which can be long, count towards the budget
        // too.
        const std::uint64_t reached = stream.position() + (member->is_sparse ? 0 : member->size);
        budget.spend(reached - std::min(spent, reached), count_new_parts(name, previous));
        spent = std::max(spent, reached);
        previous = name;

        Action action = Action::remove;
        std::string data = member->target;
        if (member->type == MemberType::folder) {
            action = Action::folder;
        } else if (member->type == MemberType::symlink) {
            action = Action::symlink;
        } else if (member->type == MemberType::hard_link) {
            action = Action::hard_link;
        } else if (member->type == MemberType::file && is_worth_unpacking(*member, stream)) {
            budget.spend(member->is_sparse ? member->size : 0, 0);
            if (member->size <= max_journalled_file_bytes) {
                action = Action::write;
                data = stream.read();
            } else {
                action = Action::move;
                data = fmt::format("{}-{}", path.native(), ++moved);
                stream.copy_to(data);
            }
        }
        const JournalHeader header{action, static_cast<std::uint32_t>(name.size()),
                                   static_cast<std::uint32_t>(data.size())};
        pending.append(reinterpret_cast<const char*>(&header), sizeof header);
        pending.append(name).append(data);
        if (pending.size() >= journal_buffer_bytes) {
            journal.write(pending);
            pending.clear();
        }
    }
    journal.write(pending);
}

/// Applies journals to the tree. Symlinks are resolved only by `Root`, which stays inside the tree,
/// and never by the operating system.
class TreeBuilder {
public:
    explicit TreeBuilder(const fs::path& folder) : root_(folder, {}) {}

    void apply(const fs::path& journal) {
        // A whiteout deletes only from lower layers, wherever it is in its own layer, so whiteouts
        // get a pass of their own first.
        for (const bool is_clearing : {true, false}) {
            const MappedFile file(journal);
            for (ByteView rest(file.bytes(), "a journal"); !rest.empty();) {
                ScratchFolder::stop_if_interrupted();
                const auto header = rest.read<JournalHeader>(0, "a header");
                const auto path = rest.slice(sizeof header, header.path_bytes, "a path");
                const auto data =
                    rest.slice(sizeof header + path.size(), header.data_bytes, "data");
                rest = rest.from(sizeof header + path.size() + data.size(), "a header");
                if (is_clearing) {
                    clear(header.action, path.bytes());
                } else {
                    add(header.action, path.bytes(), data.bytes());
                }
            }
        }
    }

    /// Points each symlink at its resolved target in the tree, for readers that do not use `Root`.
    void confine_links() const {
        for (const auto& entry : fs::recursive_directory_iterator(root_.place_of("/"))) {
            if (entry.is_symlink()) {
                const fs::path target = root_.resolve(entry.path());
                fs::remove(entry.path());
                if (!target.empty()) {
                    const fs::path way = target.lexically_relative(entry.path().parent_path());
                    std::error_code too_long;
                    fs::create_symlink(way, entry.path(), too_long);
                }
            }
        }
    }

private:
    static std::string_view name_of(std::string_view path) {
        return path.substr(path.rfind('/') + 1);
    }

    /// The resolved location of the folder that contains `path`; empty if unresolvable or too deep.
    const fs::path& folder_of(std::string_view path) {
        const std::string_view folder = path.substr(0, path.size() - name_of(path).size());
        if (folder != last_folder_) {
            last_folder_ = folder;
            last_place_ = root_.resolve(root_.place_of(folder));
            const std::string inside = root_.spell(last_place_.native());
            if (std::cmp_greater(std::ranges::count(inside, '/'), max_image_depth)) {
                last_place_.clear();
            }
        }
        return last_place_;
    }

    /// With `keeps_folder`, a folder at `place` is not removed.
    static void remove(const fs::path& place, bool keeps_folder = false) {
        struct stat status{};
        if (lstat(place.c_str(), &status) == 0 && !(keeps_folder && S_ISDIR(status.st_mode))) {
            remove_tree(place);
        }
    }

    void clear(Action action, std::string_view path) {
        const std::string_view name = name_of(path);
        const bool is_whiteout = name.starts_with(whiteout_prefix);
        if (name.empty() || !(is_whiteout || action == Action::folder) || folder_of(path).empty()) {
            return;
        }
        const fs::path& folder = folder_of(path);
        if (!is_whiteout) {
            // If this folder replaces a symlink, remove the symlink now, or the folder's whiteouts
            // would follow it.
            remove(folder / name, true);
        } else if (name == opaque_whiteout) {
            for (const std::string& child : is_folder(folder) ? list_folder(folder) : Strings()) {
                remove(folder / child);
            }
        } else if (const auto hidden = name.substr(whiteout_prefix.size());
                   !hidden.empty() && hidden != "." && hidden != "..") {
            remove(folder / hidden);
        }
    }

    void add(Action action, std::string_view path, std::string_view data) {
        const std::string_view name = name_of(path);
        if (name.empty() || name.starts_with(whiteout_prefix) || folder_of(path).empty()) {
            return;
        }
        const fs::path place = folder_of(path) / name;
        remove(place, action == Action::folder);
        if (action == Action::remove) {
            return;
        }
        int problem = create(action, place, data);
        if (std::error_code ignored; problem == ENOENT) {
            fs::create_directories(place.parent_path(), ignored);
            problem = create(action, place, data);
        }
        // Ignore other errors, which are the member's own fault, such as a path through a file.
        if (problem == ENOSPC || problem == EDQUOT || problem == EIO || problem == EMFILE) {
            throw os_error("write", place.native(), problem);
        }
    }

    /// Returns an `errno`, or 0.
    [[nodiscard]] int create(Action action, const fs::path& place, std::string_view data) const {
        int result = 0;
        if (action == Action::folder) {
            result = mkdir(place.c_str(), S_IRWXU);
        } else if (action == Action::move) {
            result = rename(std::string(data).c_str(), place.c_str());
        } else if (action == Action::symlink) {
            result = symlink(std::string(data).c_str(), place.c_str());
        } else if (action == Action::hard_link) {
            const fs::path target = clean_member_path(data);
            const fs::path folder = root_.resolve(root_.place_of(target.parent_path()));
            const fs::path source = folder.empty() ? folder : folder / target.filename();
            result = linkat(AT_FDCWD, source.c_str(), AT_FDCWD, place.c_str(), 0);
        } else {
            result = open(place.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
            if (result >= 0) {
                File(result, place).write(data);
            }
        }
        return result < 0 ? errno : 0;
    }

    Root root_;
    /// The last folder resolved, cached because members arrive folder by folder. A folder's members
    /// cannot change how that folder resolves.
    std::optional<std::string> last_folder_;
    fs::path last_place_;
};

}  // namespace

std::string clean_member_path(std::string_view path) {
    Strings parts;
    for (std::string& part : split(path, '/')) {
        if (part == ".." && !parts.empty()) {
            parts.pop_back();
        } else if (part != ".." && part != "." && !part.empty()) {
            parts.push_back(std::move(part));
        }
    }
    return join(parts, "/");
}

fs::path unpack_layers(const std::vector<Extent>& layers, const std::string& name,
                       const fs::path& scratch, Reporter& reporter) {
    if (layers.size() > max_image_layers) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` has more than {} layers", name, max_image_layers));
    }
    // A layer that is listed twice counts only once towards the expansion budget.
    std::set<std::pair<fs::path, std::uint64_t>> distinct;
    std::uint64_t stored = 0;
    std::uint64_t total = 1;
    std::vector<std::size_t> order;
    for (const Extent& layer : layers) {
        stored += distinct.emplace(layer.file, layer.offset).second ? layer.size : 0;
        total += layer.size;
        order.push_back(order.size());
    }
    std::ranges::sort(order, std::greater(), [&](std::size_t index) { return layers[index].size; });

    ExpansionBudget budget(name, stored);
    const std::string label = "Unpacking " + name;
    const auto journal = [&](std::size_t index) {
        return scratch / fmt::format("layer-{}", index);
    };
    std::atomic<std::uint64_t> done = 0;
    parallel_for(order.size(), std::thread::hardware_concurrency(), [&](std::size_t turn) {
        const Extent& layer = layers[order[turn]];
        write_file(journal(order[turn]), "");
        if (layer.size > 0) {
            ArchiveStream stream(layer, ArchiveStream::Format::tar);
            stream.on_progress(
                [&](std::uint64_t more) { reporter.progress(label, done += more, total); });
            write_journal(stream, journal(order[turn]), budget);
        }
    });

    fs::path folder = scratch / "root";
    make_folders(folder);
    TreeBuilder builder(folder);
    for (std::size_t index = 0; index < layers.size(); ++index) {
        builder.apply(journal(index));
        fs::remove(journal(index));
    }
    builder.confine_links();
    reporter.progress(label, total, total);
    return folder;
}

}  // namespace khub
