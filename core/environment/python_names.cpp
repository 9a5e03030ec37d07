#include "environment/python_names.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace khub {
namespace {

// Listed, because a module may be compiled into the interpreter or packaged apart from it.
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
    // pip takes a name that ends as an archive's does for a file.
    const bool names_archive = std::ranges::any_of(
        Strings{".whl", ".zip", ".tar", ".tgz", ".tbz", ".txz", ".tlz", ".gz", ".bz2", ".xz"},
        [&](const std::string& ending) { return contains(to_lower(text), ending); });
    return !text.empty() && is_letter_or_digit(text.front()) && !names_archive &&
           consists_of(text, "-_.[],<>=!~*+");
}

}  // namespace khub
