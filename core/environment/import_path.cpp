#include "environment/import_path.hpp"

#include <algorithm>
#include <set>

namespace khub {
namespace {

// A fixed list is needed because a standard module may be compiled into the interpreter or packaged
// separately, and so have no file to find.
constexpr std::string_view standard_modules =
    " abc aifc annotationlib antigravity argparse array ast asynchat asyncio asyncore atexit"
    " audioop base64 bdb binascii bisect builtins bz2 cProfile calendar cgi cgitb chunk cmath cmd"
    " code codecs codeop collections colorsys compileall compression concurrent configparser"
    " contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm"
    " decimal difflib dis distutils doctest email encodings ensurepip enum errno faulthandler"
    " fcntl filecmp fileinput fnmatch fractions ftplib functools gc genericpath getopt getpass"
    " gettext glob graphlib grp gzip hashlib heapq hmac html http idlelib imaplib imghdr imp"
    " importlib inspect io ipaddress itertools json keyword lib2to3 linecache locale logging lzma"
    " mailbox mailcap marshal math mimetypes mmap modulefinder msilib msvcrt multiprocessing"
    " netrc nis nntplib nt ntpath nturl2path numbers opcode operator optparse os ossaudiodev"
    " pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath"
    " pprint profile profiling pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue"
    " quopri random re readline reprlib resource rlcompleter runpy sched secrets select selectors"
    " shelve shlex shutil signal site smtpd smtplib sndhdr socket socketserver spwd sqlite3"
    " sre_compile sre_constants sre_parse ssl stat statistics string stringprep struct subprocess"
    " sunau symtable sys sysconfig syslog tabnanny tarfile telnetlib tempfile termios test"
    " textwrap this threading time timeit tkinter token tokenize tomllib trace traceback"
    " tracemalloc tty turtle turtledemo types typing unicodedata unittest urllib uu uuid venv"
    " warnings wave weakref webbrowser winreg winsound wsgiref xdrlib xml xmlrpc xxsubtype zipapp"
    " zipfile zipimport zlib zoneinfo ";

constexpr std::string_view keywords =
    " False None True and as assert async await break class continue def del elif else except"
    " finally for from global if import in is lambda nonlocal not or pass raise return try while"
    " with yield ";

// Python runs the first two at every start, and khub's loader relies on the others.
constexpr std::string_view reserved_modules =
    " sitecustomize usercustomize khub kernels torch tvm_ffi mlx ";

bool lists(std::string_view words, std::string_view word) {
    return !contains(word, " ") && contains(words, fmt::format(" {} ", word));
}

bool is_letter(char character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

bool is_letter_or_digit(char character) {
    return is_letter(character) || (character >= '0' && character <= '9');
}

bool consists_of(std::string_view text, std::string_view punctuation) {
    return std::ranges::all_of(text, [&](char character) {
        return is_letter_or_digit(character) || punctuation.find(character) != std::string::npos;
    });
}

}  // namespace

bool is_listed_standard_module(std::string_view name) {
    return lists(standard_modules, name);
}

bool is_reserved_module(std::string_view name) {
    return lists(reserved_modules, name);
}

bool is_linkable_name(std::string_view name) {
    return !name.empty() && is_letter(name.front()) && is_letter_or_digit(name.back()) &&
           consists_of(name, "_") && !lists(keywords, name);
}

bool is_package_requirement(std::string_view text) {
    // pip treats a name with an archive's extension as a local file.
    const bool names_archive = std::ranges::any_of(
        Strings{".whl", ".zip", ".tar", ".tgz", ".tbz", ".txz", ".tlz", ".gz", ".bz2", ".xz"},
        [&](const std::string& ending) { return contains(to_lower(text), ending); });
    return !text.empty() && is_letter_or_digit(text.front()) && !names_archive &&
           consists_of(text, "-_.[],<>=!~*+");
}

namespace {

/// Returns an empty result if `read` fails with a system error, because Python too skips files and
/// folders that it cannot read.
template <typename Read>
auto or_empty(Read read) -> decltype(read()) {
    try {
        return read();
    } catch (const Error& error) {
        if (error.os_code() == 0) {
            throw;
        }
        return {};
    }
}

Strings names_in(const Root& root, const fs::path& folder) {
    return or_empty([&] { return root.list(folder); });
}

Strings lines_of(const Root& root, const fs::path& file) {
    return or_empty([&] { return split_lines(root.read(file).value_or("")); });
}

/// `name.py`, `name.pyc`, `name.so`, `name.abi3.so` and the like.
bool is_module_file(std::string_view file, std::string_view name) {
    if (!file.starts_with(name) || !file.substr(name.size()).starts_with('.')) {
        return false;
    }
    const std::string_view suffix = file.substr(name.size());
    return suffix == ".py" || suffix == ".pyc" || suffix.ends_with(".so");
}

/// Finds a regular package or a module's file, but not a folder without `__init__`.
std::optional<fs::path> find_regular(const Root& root, const fs::path& folder, const Strings& names,
                                     std::string_view name) {
    fs::path package = folder / name;
    if (contains(names, name) && (root.has_file(package / "__init__.py") ||
                                  std::ranges::any_of(names_in(root, package), [](auto& file) {
                                      return is_module_file(file, "__init__");
                                  }))) {
        return package;
    }
    const auto file =
        std::ranges::find_if(names, [&](auto& each) { return is_module_file(each, name); });
    return file == names.end() ? std::nullopt : std::optional(folder / *file);
}

/// Whether the folder is part of a namespace package. A folder that is empty or holds only bytecode
/// was left behind by an uninstaller, and does not count.
bool is_namespace_portion(const Root& root, const fs::path& folder) {
    return std::ranges::any_of(names_in(root, folder),
                               [](auto& name) { return name != "__pycache__"; });
}

std::optional<fs::path> find_below(const Root& root, fs::path folder, const Strings& parts) {
    for (std::size_t index = 1; index < parts.size(); ++index) {
        const auto found =
            root.has_folder(folder) ? find_module_in(folder, parts[index], root) : std::nullopt;
        if (!found) {
            return std::nullopt;
        }
        folder = *found;
    }
    return folder;
}

std::string version_in_metadata(const Root& root, const fs::path& info) {
    for (const fs::path& file : {info / "METADATA", info / "PKG-INFO", info}) {
        for (const std::string_view line : lines_of(root, file)) {
            if (line.starts_with("Version:")) {
                return std::string(trim(line.substr(line.find(':') + 1)));
            }
        }
    }
    return {};
}

/// The distribution's name if `entry` is a `.dist-info` or `.egg-info`, else empty.
std::string distribution_named_by(std::string_view entry) {
    if (!entry.ends_with(".dist-info") && !entry.ends_with(".egg-info")) {
        return {};
    }
    return normalized_distribution_name(
        entry.substr(0, std::min(entry.find('-'), entry.rfind('.'))));
}

}  // namespace

std::string normalized_distribution_name(std::string_view name) {
    std::string result;
    for (const char letter : to_lower(name)) {
        if (letter != '-' && letter != '_' && letter != '.') {
            result += letter;
        } else if (!result.ends_with('-')) {
            result += '-';
        }
    }
    return result;
}

std::optional<fs::path> find_module_in(const fs::path& folder, std::string_view name,
                                       const Root& root) {
    if (auto found = find_regular(root, folder, names_in(root, folder), name)) {
        return found;
    }
    return is_namespace_portion(root, folder / name) ? std::optional(folder / name) : std::nullopt;
}

ImportPath::ImportPath(Root root, const std::vector<fs::path>& site_packages)
    : root_(std::move(root)) {
    for (const std::string& entry : split(root_.variable("PYTHONPATH").value_or(""), ':')) {
        if (!entry.empty()) {
            add(fs::absolute(root_.place_of(entry)));
        }
    }
    for (const fs::path& folder : site_packages) {
        add_site(folder);
    }
}

bool ImportPath::add(const fs::path& folder) {
    if (!root_.has_folder(folder)) {
        return false;
    }
    const fs::path normal = (root_.follow(folder) / "").lexically_normal().parent_path();
    if (std::ranges::find(folders_, normal) == folders_.end()) {
        folders_.push_back(normal);
        listings_.push_back(names_in(root_, normal));
    }
    return true;
}

void ImportPath::add_site(const fs::path& folder) {
    const std::size_t index = folders_.size();
    if (!add(folder)) {
        return;
    }
    const Strings names = index < folders_.size() ? listings_[index] : names_in(root_, folder);
    for (const std::string& name : names) {
        if (name.starts_with('.') || !name.ends_with(".pth")) {
            continue;
        }
        for (const std::string& line : lines_of(root_, folder / name)) {
            const bool is_code = line.starts_with("import ") || line.starts_with("import\t");
            if (!is_code && !line.starts_with('#') && !trim(line).empty()) {
                const fs::path named = trim(line);
                add(named.is_absolute() ? root_.place_of(named) : folder / named);
            }
        }
    }
}

std::optional<fs::path> ImportPath::find_module(std::string_view name) const {
    const Strings parts = split(name, '.');
    if (contains(parts, "") || contains(name, "/")) {
        return std::nullopt;
    }
    for (std::size_t index = 0; index < folders_.size(); ++index) {
        if (const auto found = find_regular(root_, folders_[index], listings_[index], parts[0])) {
            return find_below(root_, *found, parts);
        }
    }
    for (std::size_t index = 0; index < folders_.size(); ++index) {
        const fs::path portion = folders_[index] / parts[0];
        if (contains(listings_[index], parts[0]) && is_namespace_portion(root_, portion)) {
            if (auto found = find_below(root_, portion, parts)) {
                return found;
            }
        }
    }
    const auto editable = find_editable(parts[0]);
    return editable ? find_below(root_, *editable, parts) : std::nullopt;
}

/// setuptools writes an editable installation as a finder with one line `MAPPING = {name: path}`.
std::optional<fs::path> ImportPath::find_editable(std::string_view name) const {
    const std::string key = fmt::format("'{}': '", name);
    for (std::size_t index = 0; index < folders_.size(); ++index) {
        for (const std::string& file : listings_[index]) {
            if (!file.starts_with("__editable___") || !file.ends_with("_finder.py")) {
                continue;
            }
            for (const std::string& line : lines_of(root_, folders_[index] / file)) {
                const auto at = line.starts_with("MAPPING") ? line.find(key) : std::string::npos;
                if (at != std::string::npos) {
                    const auto begin = at + key.size();
                    return root_.place_of(line.substr(begin, line.find('\'', begin) - begin));
                }
            }
        }
    }
    return std::nullopt;
}

InstalledDistribution ImportPath::describe(std::size_t index, const std::string& entry) const {
    const Strings parts = split(std::string_view(entry).substr(0, entry.rfind('.')), '-');
    const fs::path info = folders_[index] / entry;
    return {distribution_named_by(entry),
            parts.size() > 1 ? parts[1] : version_in_metadata(root_, info), info};
}

std::optional<InstalledDistribution> ImportPath::find_distribution(std::string_view name) const {
    const std::string wanted = normalized_distribution_name(name);
    for (std::size_t index = 0; index < folders_.size() && !wanted.empty(); ++index) {
        for (const std::string& entry : listings_[index]) {
            if (distribution_named_by(entry) == wanted) {
                return describe(index, entry);
            }
        }
    }
    return std::nullopt;
}

std::vector<InstalledDistribution> ImportPath::distributions() const {
    std::vector<InstalledDistribution> found;
    std::set<std::string> seen{""};
    for (std::size_t index = 0; index < folders_.size(); ++index) {
        for (const std::string& entry : listings_[index]) {
            if (seen.insert(distribution_named_by(entry)).second) {
                found.push_back(describe(index, entry));
            }
        }
    }
    return found;
}

}  // namespace khub
