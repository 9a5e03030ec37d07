#include "binary/abi_policy.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "binary/link_faults.hpp"

namespace khub {

std::span<const EmbeddedFile> stable_abi_files();

namespace {

/// From a symbol to the release that added it.
using AbiTable = std::map<std::string, std::string, std::less<>>;

AbiTable read_abi_table(std::string_view file_name) {
    AbiTable table;
    for (const EmbeddedFile& file : stable_abi_files()) {
        std::string release;
        for (const std::string& line : split_lines(file.name == file_name ? file.content : "")) {
            if (line.starts_with('[')) {
                release = line.substr(1, line.size() - 2);
            } else if (!line.empty() && !line.starts_with('#')) {
                for (const std::string& symbol : split(line, ' ')) {
                    table.emplace(symbol, release);
                }
            }
        }
    }
    return table;
}

StableAbiBreaks check_stable_abi(const SymbolNames& imports, const Version& promised,
                                 const AbiTable& table, bool (*is_outside)(std::string_view)) {
    StableAbiBreaks breaks;
    for (const std::string_view symbol : imports) {
        const auto listed = table.find(symbol);
        if (listed == table.end()) {
            if (is_outside(symbol)) {
                breaks.outside.push_back(symbol);
            }
        } else if (const Version added = Version::parse(listed->second); added > promised) {
            breaks.too_new.push_back(symbol);
            breaks.needs = std::max(breaks.needs, added);
        }
    }
    return breaks;
}

bool has_cxx11_tag(std::string_view symbol) {
    return symbol.starts_with("_Z") &&
           (contains(symbol, "7__cxx11") || contains(symbol, "B5cxx11"));
}

/// The newest version of `version`'s family that manylinux_2_28 has; empty for another family.
std::string_view manylinux_limit(std::string_view version) {
    for (const std::string_view limit : {"GLIBC_2.28", "GLIBCXX_3.4.24", "CXXABI_1.3.11",
                                         "GCC_7.0.0", "LIBATOMIC_1.2", "ZLIB_1.2.9"}) {
        if (version.starts_with(limit.substr(0, limit.find('_') + 1))) {
            return limit;
        }
    }
    return {};
}

}  // namespace

bool is_python_symbol(std::string_view symbol) {
    return symbol.starts_with("Py") || symbol.starts_with("_Py");
}

bool is_torch_cxx_symbol(std::string_view symbol) {
    const std::string scope = outer_scope(symbol, 2);
    const std::string_view outermost = std::string_view(scope).substr(0, scope.find(':'));
    return (outermost == "c10" || outermost == "at" || outermost == "torch" ||
            outermost == "caffe2") &&
           scope != "torch::stable" && scope != "torch::headeronly";
}

bool is_own_cxx_symbol(std::string_view symbol) {
    // What the frameworks, the libraries that Torch bundles and the vendors' toolkits export.
    static const Strings namespaces = split(
        "at c10 c10d caffe2 torch ao asmjit dnnl fbgemm fmt gloo google ideep libkineto onnx "
        "onnx_torch pybind11 qnnpack tensorpipe at_npu c10_npu tvm mlx cl sycl oneapi hip_impl "
        "hipblaslt_ext std __cxxabiv1 __gnu_cxx __gnu_debug __gnu_parallel",
        ' ');
    if (!symbol.starts_with("_Z")) {
        return false;
    }
    // A global name is mangled as its length and its text. Operators and the standard library use
    // letter codes instead.
    std::string_view name = symbol.substr(2);
    name.remove_prefix(name.starts_with("TV") || name.starts_with("TI") ? 2 : 0);
    const std::size_t digits = name.find_first_not_of("0123456789");
    const bool is_global = digits != 0 && digits != std::string_view::npos;
    const std::string scope = is_global ? std::string(name.substr(digits)) : outer_scope(symbol, 1);
    return !scope.empty() && !contains(namespaces, scope) && !scope.starts_with("THP") &&
           !scope.starts_with("Packed") && !scope.starts_with("FLAGS_");
}

std::optional<std::string_view> find_cxx11_abi_symbol(const SymbolNames& imports) {
    std::optional<std::string_view> found;
    for (const std::string_view symbol : imports) {
        if (!has_cxx11_tag(symbol)) {
            continue;
        }
        if (is_torch_cxx_symbol(symbol)) {
            return symbol;
        }
        found = found.value_or(symbol);
    }
    return found;
}

std::optional<std::string_view> find_cxx98_abi_symbol(const NativeLibrary& library) {
    for (const std::string_view symbol : library.imports) {
        // `Ss` is the mangling of the pre-C++11 `std::string` only.
        if (is_torch_cxx_symbol(symbol) && contains(symbol, "Ss") &&
            contains(demangle(symbol), "std::string")) {
            return symbol;
        }
    }
    // The parts of libstdc++ that a toolchain copies into a library use both string classes. So the
    // old class indicates the old ABI only if the new class is absent.
    if (std::ranges::any_of(library.imports, has_cxx11_tag) ||
        std::ranges::any_of(library.exports, has_cxx11_tag)) {
        return std::nullopt;
    }
    for (const std::string_view symbol : library.imports) {
        if (symbol.starts_with("_ZNSs") || symbol.starts_with("_ZNKSs")) {
            return symbol;
        }
    }
    return std::nullopt;
}

StableAbiBreaks check_python_stable_abi(const SymbolNames& imports, const Version& python) {
    static const AbiTable table = read_abi_table("python_stable_abi.txt");
    return check_stable_abi(imports, python, table, is_python_symbol);
}

StableAbiBreaks check_torch_stable_abi(const SymbolNames& imports, const Version& torch) {
    static const AbiTable table = read_abi_table("torch_stable_abi.txt");
    return check_stable_abi(imports, torch, table, is_torch_cxx_symbol);
}

std::vector<ManylinuxExcess> check_manylinux(const ElfFile& file) {
    std::map<std::string_view, ManylinuxExcess> by_family;
    for (const ElfVersionNeed& need : file.version_needs()) {
        const std::string_view limit = manylinux_limit(need.version);
        if (need.weak || limit.empty() || need.version == "CXXABI_TM_1" ||
            (need.version == "CXXABI_FLOAT128" && file.machine() == "x86_64")) {
            continue;
        }
        const auto version = SymbolVersion::parse(need.version);
        if (!version || version->family != SymbolVersion::parse(limit)->family) {
            by_family[need.version] = {need.version};
            continue;
        }
        const auto known = by_family.find(version->family);
        const std::string_view bar = known == by_family.end() ? limit : known->second.version;
        if (version->number > SymbolVersion::parse(bar)->number) {
            by_family[version->family] = {need.version, limit};
        }
    }
    std::map<std::string_view, std::string_view> symbol_of_version;
    for (const ElfImport& symbol : file.imports()) {
        symbol_of_version.emplace(symbol.version, symbol.name);
    }
    std::vector<ManylinuxExcess> excesses;
    for (const auto& [family, excess] : by_family) {
        excesses.push_back({excess.version, excess.limit, symbol_of_version[excess.version]});
    }
    return excesses;
}

std::vector<ManylinuxExcess> find_borrowed_libstdcxx_symbols(const ElfFile& file) {
    static const AbiTable table = read_abi_table("new_libstdcxx_symbols.txt");
    std::vector<ManylinuxExcess> borrowed;
    for (const ElfImport& symbol : file.imports()) {
        const auto listed =
            symbol.version.empty() && !symbol.weak ? table.find(symbol.name) : table.end();
        if (listed != table.end()) {
            borrowed.push_back({listed->second, manylinux_limit(listed->second), symbol.name});
        }
    }
    return borrowed;
}

bool is_system_library(std::string_view name) {
    static constexpr std::array<std::string_view, 26> manylinux{"libc.so.6",
                                                                "libm.so.6",
                                                                "libmvec.so.1",
                                                                "libdl.so.2",
                                                                "librt.so.1",
                                                                "libpthread.so.0",
                                                                "libutil.so.1",
                                                                "libnsl.so.1",
                                                                "libanl.so.1",
                                                                "libresolv.so.2",
                                                                "libgcc_s.so.1",
                                                                "libstdc++.so.6",
                                                                "libatomic.so.1",
                                                                "libz.so.1",
                                                                "libexpat.so.1",
                                                                "libGL.so.1",
                                                                "libX11.so.6",
                                                                "libXext.so.6",
                                                                "libXrender.so.1",
                                                                "libICE.so.6",
                                                                "libSM.so.6",
                                                                "libglib-2.0.so.0",
                                                                "libgobject-2.0.so.0",
                                                                "libgthread-2.0.so.0",
                                                                "ld-linux-x86-64.so.2",
                                                                "ld-linux-aarch64.so.1"};
    return std::find(manylinux.begin(), manylinux.end(), name) != manylinux.end() ||
           (name.starts_with("/usr/lib/") && name.ends_with(".dylib")) ||
           name.starts_with("/System/Library/");
}

bool is_framework_library(std::string_view name) {
    const std::string stem = library_stem(name);
    return stem.starts_with("libc10_") || stem.starts_with("libtorch_") ||
           contains(Strings{"libc10", "libtorch", "libshm", "libgomp", "libcaffe2_nvrtc",
                            "libtvm_ffi", "libmlx"},
                    stem);
}

}  // namespace khub
