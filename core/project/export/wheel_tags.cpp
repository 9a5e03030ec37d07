#include "project/export/wheel_tags.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "binary/abi_policy.hpp"
#include "format/variant.hpp"

namespace khub {
namespace {

/// What the libraries of some builds need, all together.
struct LibraryNeeds {
    std::string os;
    std::string machine;
    Floors floors;
    bool calls_python = false;
    /// A tag such as `cp312`, if a library is built for only that Python.
    std::string only_python;
    bool is_within_manylinux = true;

    void add(const std::string& path, const NativeLibrary& library) {
        os = library.os;
        machine = library.machines.empty() ? machine : library.machines.front();
        raise_floors(floors, library.floors);
        calls_python |= std::ranges::any_of(library.imports, is_python_symbol);
        constexpr std::string_view marker = ".cpython-";
        if (const auto at = path.rfind(marker); at != std::string::npos) {
            only_python = "cp" + split(path.substr(at + marker.size()), '-').front();
        }
        for (const ManylinuxExcess& excess :
             library.elf ? check_manylinux(*library.elf) : std::vector<ManylinuxExcess>()) {
            is_within_manylinux &= excess.version.starts_with("GLIBC_2.");
        }
    }

    /// A manylinux tag states only the glibc version, so it would be wrong for a library that needs
    /// a newer libstdc++.
    [[nodiscard]] std::string platform() const {
        const auto floor = [this](const char* name, const Version& least) {
            const auto found = floors.find(name);
            return found != floors.end() ? std::max(found->second, least) : least;
        };
        if (os == "darwin") {
            return fmt::format("macosx_{}_0_{}", floor("macos", {11}).major(),
                               machine == "aarch64" ? "arm64" : machine);
        }
        return is_within_manylinux
                   ? fmt::format("manylinux_2_{}_{}", floor("glibc", {2, 28}).minor(), machine)
                   : "linux_" + machine;
    }
};

/// The framework versions that builds support: exact `releases`, and every version since `from`.
struct FrameworkSpan {
    std::set<Version> releases;
    std::optional<Version> from;

    [[nodiscard]] std::string specifier() const {
        const Version oldest = releases.empty() ? *from
                               : from           ? std::min(*from, *releases.begin())
                                                : *releases.begin();
        if (!from && releases.size() == 1) {
            return fmt::format("=={}.*", oldest.to_string());
        }
        if (from == Version()) {
            return {};
        }
        const Version end = from.value_or(
            releases.empty() ? Version()
                             : Version{releases.rbegin()->major(), releases.rbegin()->minor() + 1});
        std::string text = ">=" + oldest.to_string();
        for (Version gap = oldest; gap.major() == end.major() && gap < end;
             gap = {gap.major(), gap.minor() + 1}) {
            text += releases.contains(gap) ? "" : fmt::format(",!={}.*", gap.to_string());
        }
        return from ? text : fmt::format("{},<{}", text, end.to_string());
    }
};

}  // namespace

WheelTags wheel_tags_of(const std::vector<const LinkedBuild*>& builds) {
    LibraryNeeds needs;
    WheelTags tags{.oldest_python = {3, 9}};
    bool is_abi3t = false;
    for (const LinkedBuild* build : builds) {
        if (const auto name = VariantName::parse(build->variant); name && name->is_compiled()) {
            needs.os = name->os;
            needs.machine = name->machine;
            needs.calls_python |= name->framework != Framework::tvm_ffi;
            tags.oldest_python = std::max(tags.oldest_python, name->python.value_or(Version()));
            is_abi3t |= name->abi3t;
        }
        for (const std::string& path : list_files(build->folder)) {
            if (const auto library = has_library_name(path)
                                         ? NativeLibrary::open(build->folder / path)
                                         : std::nullopt) {
                needs.add(path, *library);
            }
        }
    }
    tags.is_pure = needs.machine.empty();
    const std::string& only = needs.only_python;
    const std::string python =
        !only.empty() ? fmt::format("{}-{}", only.substr(0, only.find('t')), only)
        : needs.calls_python
            ? fmt::format("cp3{}-{}", tags.oldest_python.minor(), is_abi3t ? "abi3t" : "abi3")
            : "py3-none";
    tags.tag = tags.is_pure ? "py3-none-any" : fmt::format("{}-{}", python, needs.platform());
    return tags;
}

Strings framework_requirements(const Strings& variants) {
    std::map<std::string, FrameworkSpan> spans;
    for (const std::string& variant : variants) {
        const auto name = VariantName::parse(variant);
        if (!name || name->framework == Framework::sdk) {
            continue;
        }
        FrameworkSpan& span = spans[name->framework == Framework::tvm_ffi ? "apache-tvm-ffi"
                                    : name->framework == Framework::mlx   ? "mlx"
                                                                          : "torch"];
        const Version version = name->framework_version.value_or(Version());
        if (name->framework_version && name->framework != Framework::torch_stable_abi) {
            span.releases.insert(version);
        } else {
            span.from = std::min(span.from.value_or(version), version);
        }
    }
    Strings requirements;
    for (const auto& [package, span] : spans) {
        requirements.push_back(package + span.specifier());
    }
    return requirements;
}

}  // namespace khub
