#include "environment/pyenv.hpp"

#include "base/process.hpp"
#include "base/version.hpp"

namespace khub {
namespace {

constexpr std::size_t max_shim_bytes = 4096;

std::optional<fs::path> root_named_in(const fs::path& shim) {
    constexpr std::string_view assignment = "export PYENV_ROOT=\"";
    std::string text(max_shim_bytes, '\0');
    text.resize(File::open_for_reading(shim).read(text.data(), text.size()));
    for (const std::string& line : split_lines(text)) {
        if (line.starts_with(assignment) && line.ends_with('"') && contains(text, "pyenv\" exec")) {
            return line.substr(assignment.size(), line.size() - assignment.size() - 1);
        }
    }
    return std::nullopt;
}

std::optional<fs::path> nearest_version_file(fs::path folder) {
    while (!is_file(folder / ".python-version")) {
        if (!folder.has_relative_path()) {
            return std::nullopt;
        }
        folder = folder.parent_path();
    }
    return folder / ".python-version";
}

/// The versions that are in force, in the order in which pyenv looks for a program in them.
Strings selected_versions(const fs::path& root) {
    if (const auto named = get_nonempty_variable("PYENV_VERSION")) {
        return split(*named, ':');
    }
    const auto start = get_nonempty_variable("PYENV_DIR");
    auto file = start ? nearest_version_file(fs::absolute(*start)) : std::nullopt;
    if (!file) {
        file = nearest_version_file(fs::current_path()).value_or(root / "version");
    }
    Strings versions;
    for (const std::string& line : split_lines(read_file_if_exists(*file).value_or(""))) {
        const std::string_view words = trim(line);
        if (!words.empty() && !words.starts_with('#')) {
            versions.emplace_back(words.substr(0, words.find_first_of(" \t")));
        }
    }
    return versions;
}

/// `3.12` stands for the newest `3.12.N`.
std::optional<fs::path> installation_of(const fs::path& root, const std::string& version) {
    const fs::path versions = root / "versions";
    if (!is_safe_relative_path(version)) {
        return std::nullopt;
    }
    if (is_folder(versions / version)) {
        return versions / version;
    }
    std::optional<Version> newest;
    std::optional<fs::path> folder;
    for (const std::string& name : list_folder(versions)) {
        if (const auto release = Version::try_parse(name);
            name.starts_with(version + ".") && release > newest) {
            newest = release;
            folder = versions / name;
        }
    }
    return folder;
}

std::optional<fs::path> next_in_path(const fs::path& root, const fs::path& shim) {
    for (const std::string& entry : split(get_variable("PATH").value_or(""), ':')) {
        fs::path program = fs::path(entry.empty() ? "." : entry) / shim.filename();
        std::error_code absent;
        if (!fs::equivalent(program, shim, absent) &&
            !fs::equivalent(program.parent_path(), root / "shims", absent) &&
            find_program(program.native())) {
            return program;
        }
    }
    return std::nullopt;
}

}  // namespace

std::optional<fs::path> behind_pyenv_shim(const fs::path& shim) {
    const auto root = root_named_in(shim);
    if (!root) {
        return std::nullopt;
    }
    for (const std::string& version : selected_versions(*root)) {
        if (version == "system") {
            break;
        }
        const auto folder = installation_of(*root, version);
        if (!folder) {
            return std::nullopt;
        }
        if (fs::path program = *folder / "bin" / shim.filename(); is_file(program)) {
            return program;
        }
    }
    return next_in_path(*root, shim);
}

}  // namespace khub
