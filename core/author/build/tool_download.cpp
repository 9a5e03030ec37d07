#include "author/build/tool_download.hpp"

#include <algorithm>

#include "author/build/compilation.hpp"
#include "base/atomic_file.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "binary/elf_file.hpp"
#include "scan/archive_stream.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

/// Collects from downloaded packages the files that a tool keeps.
class ToolFiles {
public:
    ToolFiles(const PinnedTool& tool, fs::path folder) : tool_(tool), folder_(std::move(folder)) {
        make_folders(folder_);
    }

    void add_wheel(const fs::path& file) const {
        ArchiveStream stream(Extent::whole(file, file.filename()), ArchiveStream::Format::zip);
        while (const auto member = stream.next()) {
            const auto place =
                member->type == ArchiveMember::Type::file ? make_place(member->path) : std::nullopt;
            if (place) {
                stream.copy_to(*place);
                const bool is_program = place->parent_path().filename() == "bin";
                fs::permissions(*place, static_cast<fs::perms>(is_program ? 0755 : 0644));
            }
        }
    }

    void add_folder(const fs::path& package) const {
        for (const fs::directory_entry& entry : fs::recursive_directory_iterator(package)) {
            if (!entry.is_symlink() && !entry.is_regular_file()) {
                continue;
            }
            const auto place = make_place(entry.path().lexically_relative(package));
            if (!place) {
                continue;
            }
            remove_tree(*place);
            std::error_code cannot_link;
            if (entry.is_symlink()) {
                fs::copy_symlink(entry, *place);
            } else if (fs::create_hard_link(entry, *place, cannot_link); cannot_link) {
                fs::copy_file(entry, *place);
            }
        }
    }

    /// Replaces each stand-in library with a list of its symbols. Torch's libraries take a
    /// gigabyte, and only the names are needed.
    void reduce_stand_ins() const {
        for (const std::string& library : tool_.stand_ins) {
            const ElfFile elf = ElfFile::open(folder_ / library);
            std::string names;
            for (const std::string_view name : elf.exports()) {
                names.append(name).push_back('\n');
            }
            write_file(symbols_file(folder_, library), names);
            remove_tree(folder_ / library);
        }
    }

private:
    /// Returns the member's destination, or nothing if the tool does not keep the file.
    [[nodiscard]] std::optional<fs::path> make_place(const std::string& member) const {
        const std::string prefix = tool_.root.empty() ? "" : tool_.root + "/";
        // Drop `specs`, which makes conda-forge's GCC write its folder into each library as an
        // RPATH.
        if (!member.starts_with(prefix) || member.starts_with("info/") ||
            glob_match("lib/gcc/*/specs", member)) {
            return std::nullopt;
        }
        const std::string path = member.substr(prefix.size());
        const auto matches = [&](const std::string& pattern) { return glob_match(pattern, path); };
        if (!tool_.keep.empty() && std::ranges::none_of(tool_.keep, matches) &&
            !contains(tool_.stand_ins, path)) {
            return std::nullopt;
        }
        require_safe_relative_path(path, tool_.name);
        make_folders((folder_ / path).parent_path());
        return folder_ / path;
    }

    const PinnedTool& tool_;
    fs::path folder_;
};

void run_downloader(const PinnedTool& tool, const std::string& what,
                    const ProcessOptions& options) {
    const ProcessResult result = run_process(options);
    if (!result.succeeded()) {
        constexpr std::size_t most_lines = 20;
        Strings lines = split_lines(result.out + result.err);
        std::erase(lines, "");
        lines.erase(lines.begin(),
                    lines.end() - static_cast<std::ptrdiff_t>(std::min(lines.size(), most_lines)));
        throw Error(Errc::network, fmt::format("cannot get {} for `{}`: `{}` {}", what, tool.name,
                                               options.arguments[0], result.ending()))
            .with_notes(lines)
            .with_hint(
                fmt::format("`khub catalog show {}` lists what a mirror must have", tool.name));
    }
}

/// Searches the whole folder, because package managers lay out their downloads differently.
fs::path find_download(const fs::path& folder, const PinnedFile& file, const PinnedTool& tool) {
    std::error_code problem;
    for (fs::recursive_directory_iterator entry(folder, problem), end; entry != end; ++entry) {
        if (entry->path().filename() == file.name) {
            const std::string hash = Hasher(HashKind::sha256).update_from_file(*entry).finish_hex();
            if (hash != file.sha256) {
                throw Error(Errc::integrity, fmt::format("`{}` is not the file that `{}` pins",
                                                         file.name, tool.name))
                    .with_note("expected SHA-256 " + file.sha256)
                    .with_note("got SHA-256      " + hash)
                    .with_hint("check the mirror that it came from");
            }
            return *entry;
        }
        if (is_folder(entry->path() / "info")) {  // An unpacked conda package.
            entry.disable_recursion_pending();
        }
    }
    throw Error(Errc::network, fmt::format("cannot get `{}` for `{}`: the index gave another file",
                                           file.name, tool.name));
}

std::string without_conda_extension(const std::string& name) {
    return name.substr(0, name.rfind(name.ends_with(".conda") ? ".conda" : ".tar.bz2"));
}

/// The packages are only unpacked. Installing them would run their scripts and write the folder's
/// path into their programs.
void get_conda_packages(Strings command, const PinnedTool& tool, const fs::path& scratch,
                        const ToolFiles& files) {
    const fs::path cache = scratch / "conda";
    const TempDir unused(scratch);
    append(command, {"create", "--yes", "--download-only", "--no-deps", "--prefix",
                     (unused.path() / "prefix").string(), "--override-channels", "--channel",
                     "conda-forge"});
    for (const PinnedFile& file : tool.conda) {
        std::string spec = without_conda_extension(file.name);  // NAME-VERSION-BUILD
        spec[spec.rfind('-')] = '=';
        spec[spec.rfind('-')] = '=';
        command.push_back(spec);
    }
    run_downloader(tool, "conda-forge's packages",
                   {.arguments = command,
                    .variables = {{"CONDA_PKGS_DIRS", cache},
                                  {"CONDA_SUBDIR", "linux-64"},
                                  {"CONDA_REGISTER_ENVS", "false"},
                                  {"MAMBA_REGISTER_ENVS", "false"}}});
    for (const PinnedFile& file : tool.conda) {
        files.add_folder(without_conda_extension(find_download(cache, file, tool)));
    }
}

/// The arguments that make an index return exactly one wheel, which need not be for this machine or
/// Python.
struct WheelQuery {
    explicit WheelQuery(const std::string& file_name) {
        const Strings parts = split(fs::path(file_name).stem().string(), '-');
        // With `==`, Torch's own index would answer with a version such as `2.13.0+cpu`.
        requirement = parts[0] + "===" + parts[1];
        platforms = split(parts.back(), '.');
        const auto tag = std::ranges::find_if(parts.begin() + 2, parts.end(), [](const auto& part) {
            return part.starts_with("cp3");
        });
        python = "3." + (tag == parts.end() ? "12" : tag->substr(3));
    }

    std::string requirement;
    Strings platforms;
    std::string python;
};

void get_wheel_with_pip(Strings command, const PinnedTool& tool, const fs::path& scratch,
                        const ToolFiles& files) {
    const TempDir folder(scratch);
    const WheelQuery query(tool.wheel->name);
    append(command, {"download", "--quiet", "--no-input", "--no-deps", "--no-cache-dir",
                     "--only-binary=:all:", "--python-version", query.python, "--dest",
                     folder.path().string(), query.requirement});
    for (const std::string& platform : query.platforms) {
        command.push_back("--platform=" + platform);
    }
    run_downloader(tool, "`" + tool.wheel->name + "`",
                   {.arguments = command, .variables = {{"TMPDIR", scratch}}});
    files.add_wheel(find_download(folder.path(), *tool.wheel, tool));
}

/// uv does not keep the wheel as a file that khub could hash, so uv must check the hash.
void get_wheel_with_uv(Strings command, const PinnedTool& tool, const fs::path& scratch,
                       const ToolFiles& files) {
    const TempDir folder(scratch);
    const WheelQuery query(tool.wheel->name);
    const fs::path requirements = folder.write(
        "wheel.txt", fmt::format("{} --hash=sha256:{}\n", query.requirement, tool.wheel->sha256));
    append(command,
           {"pip", "install", "--quiet", "--no-deps", "--no-cache", "--require-hashes",
            "--only-binary=:all:", "--python-version", query.python, "--python-platform",
            (tool.machine.empty() ? "x86_64" : tool.machine) + "-manylinux_2_28", "--target",
            (folder.path() / "site").string(), "--requirement", requirements.string()});
    run_downloader(tool, "`" + tool.wheel->name + "`",
                   {.arguments = command, .variables = {{"TMPDIR", scratch}}});
    files.add_folder(folder.path() / "site");
}

/// git checks what it gets against the commit's id. A server that can filter sends only the files
/// that are kept.
void get_commit(const PinnedTool& tool, const fs::path& scratch, const ToolFiles& files) {
    const TempDir folder(scratch);
    const PinnedCommit& pinned = *tool.git;
    const fs::path tree = folder.path() / "tree";
    const auto git = [&](const Strings& words) {
        Strings command = {"git", "--git-dir", (folder.path() / "git").string(), "--work-tree",
                           tree.string()};
        // The last three keep the user's settings from changing the files' line endings.
        for (const char* setting :
             {"core.sparseCheckout=true", "core.sparseCheckoutCone=false", "core.eol=lf",
              "core.autocrlf=false", "core.attributesFile=/dev/null"}) {
            append(command, {"-c", setting});
        }
        append(command, words);
        run_downloader(tool, fmt::format("commit {:.12} of {}", pinned.commit, pinned.url),
                       {.arguments = command,
                        .variables = {{"GIT_TERMINAL_PROMPT", "0"},
                                      {"GIT_INDEX_FILE", folder.path() / "index"}}});
    };
    std::string patterns;
    for (const std::string& pattern : tool.keep.empty() ? Strings{"*"} : tool.keep) {
        patterns += ("/" / fs::path(tool.root) / pattern).string() + "\n";
    }
    make_folders(tree);
    git({"init", "--quiet"});
    folder.write("git/info/sparse-checkout", patterns);
    git({"remote", "add", "origin", pinned.url});
    git({"fetch", "--quiet", "--depth=1", "--no-tags", "--filter=blob:none", "origin",
         pinned.commit});
    git({"read-tree", "-m", "-u", pinned.commit});
    files.add_folder(tree);
}

Strings first_program(const Strings& names) {
    for (const std::string& name : names) {
        if (const auto program = name.empty() ? std::nullopt : find_program(name)) {
            return {program->string()};
        }
    }
    return {};
}

/// pip and uv each read only their own settings, so prefer the one that was configured: it knows
/// the mirror.
bool prefers_uv(const PythonEnvironment* python) {
    const fs::path config =
        get_nonempty_variable("XDG_CONFIG_HOME").value_or(home_folder() / ".config");
    for (const char* name :
         {"UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS", "UV_CONFIG_FILE"}) {
        if (get_nonempty_variable(name)) {
            return true;
        }
    }
    if (get_nonempty_variable("PIP_INDEX_URL") || get_nonempty_variable("PIP_FIND_LINKS")) {
        return false;
    }
    return is_file(config / "uv/uv.toml") || is_file("/etc/uv/uv.toml") ||
           (python != nullptr && python->kind() == EnvironmentKind::uv);
}

}  // namespace

ToolDownloader::ToolDownloader(Services& services, const PinnedTools& tools)
    : conda_(first_program({get_variable("MAMBA_EXE").value_or(""), "micromamba", "mamba",
                            get_variable("CONDA_EXE").value_or(""), "conda"})),
      uv_(first_program({"uv"})) {
    const PythonEnvironment* python = services.python();
    pip_ = python != nullptr && python->find_module("pip")
               ? Strings{python->interpreter().string(), "-m", "pip"}
               : first_program({"pip", "pip3"});
    if (!uv_.empty() && (pip_.empty() || prefers_uv(python))) {
        pip_.clear();
    } else {
        uv_.clear();
    }

    std::map<std::string, Strings> needs;
    for (const PinnedTool* tool : tools) {
        if (!tool->conda.empty() && conda_.empty()) {
            needs["`micromamba` or `conda`"].push_back(tool->name);
        } else if (tool->wheel && pip_.empty() && uv_.empty()) {
            needs["`pip` or `uv`"].push_back(tool->name);
        } else if (tool->git && !find_program("git")) {
            needs["`git`"].push_back(tool->name);
        }
    }
    Strings programs;
    Strings notes;
    for (const auto& [program, names] : needs) {
        programs.push_back(program);
        notes.push_back(fmt::format("{} fetches {}", program, join(names, ", ")));
    }
    if (!programs.empty()) {
        throw Error(Errc::failure,
                    fmt::format("this build needs {} in PATH", join(programs, ", and ")))
            .with_notes(notes)
            .with_hint("install what is missing; khub uses it so that your mirrors apply");
    }
}

fs::path ToolDownloader::download(const PinnedTool& tool, const fs::path& scratch) const {
    fs::path folder = scratch / "tools" / tool.name;
    const ToolFiles files(tool, folder);
    if (tool.git) {
        get_commit(tool, scratch, files);
    } else if (!tool.wheel) {
        get_conda_packages(conda_, tool, scratch, files);
    } else if (uv_.empty()) {
        get_wheel_with_pip(pip_, tool, scratch, files);
    } else {
        get_wheel_with_uv(uv_, tool, scratch, files);
    }
    if (list_folder(folder).empty()) {
        throw Error(Errc::invalid_input,
                    fmt::format("no file of `{}` is within its `root` and `keep`", tool.name));
    }
    files.reduce_stand_ins();
    return folder;
}

}  // namespace khub
