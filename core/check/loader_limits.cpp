#include "check/loader_limits.hpp"

#include <sys/statvfs.h>

#include <algorithm>

namespace khub {
namespace {

/// The bytes of static TLS that glibc, by default, reserves for libraries opened with `dlopen`.
constexpr std::uint64_t spare_static_tls = 1664;
constexpr std::uint64_t default_optional_static_tls = 512;
/// Rounding to the alignment of the thread's block can add up to this much.
constexpr std::uint64_t static_tls_rounding = 64;

std::optional<std::int64_t> tunable(const LoaderModel* process, std::string_view name) {
    const Root root = process != nullptr ? process->root() : Root();
    const std::string prefix = fmt::format("glibc.rtld.{}=", name);
    std::optional<std::int64_t> value;
    for (const std::string& entry : split(root.variable(tunables_variable).value_or(""), ':')) {
        if (entry.starts_with(prefix + "0x")) {
            value = parse_integer(entry.substr(prefix.size() + 2), 16);
        } else if (entry.starts_with(prefix)) {
            value = parse_integer(entry.substr(prefix.size()));
        }
    }
    return value;
}

std::optional<Version> glibc_of(const Target& host, const LoaderModel* process) {
    std::optional<Version> newest = host.version("glibc");
    const LoadedObject* libc = process != nullptr ? process->find_loaded("libc.so.6") : nullptr;
    if (newest || libc == nullptr) {
        return newest;
    }
    for (const std::string_view definition : libc->file.version_definitions()) {
        if (const auto version = SymbolVersion::parse(definition)) {
            newest = std::max(newest, std::optional(version->number));
        }
    }
    return newest;
}

void judge_cpu_level(Judgement& judgement, int level, const Target& host,
                     const std::optional<Version>& glibc) {
    constexpr std::array<std::pair<int, std::string_view>, 11> features{{{2, "sse4_2"},
                                                                         {3, "avx2"},
                                                                         {3, "avx"},
                                                                         {3, "fma"},
                                                                         {3, "f16c"},
                                                                         {3, "bmi2"},
                                                                         {4, "avx512f"},
                                                                         {4, "avx512bw"},
                                                                         {4, "avx512cd"},
                                                                         {4, "avx512dq"},
                                                                         {4, "avx512vl"}}};
    const auto has = [&host](std::string_view name) {
        return host.boolean(fmt::format("feature.{}", name));
    };
    const std::string marked = fmt::format("is marked for the ISA level x86-64-v{}", level);
    for (const auto& [first_level, name] : features) {
        if (first_level <= level && has(name) == false) {
            // glibc before 2.33 still loads the library, and the process dies at the first
            // unsupported instruction.
            const bool is_refused = !glibc || *glibc >= Version{2, 33};
            judgement.add(is_refused ? Verdict::no : Verdict::unproven,
                          std::string(cpu_level_topic),
                          fmt::format("{}, and the CPU lacks {}", marked, name));
            return;
        }
    }
    // Level 2 is assumed, because every x86-64 CPU since about 2009 has it.
    if (level > 2 && !has("avx512f").value_or(false) && (level > 3 || !has("avx2"))) {
        judgement.add(Verdict::unproven, std::string(cpu_level_topic),
                      fmt::format("{}, and the target does not give its `feature.{}`", marked,
                                  level > 3 ? "avx512f" : "avx2"));
    }
}

void judge_page_size(Judgement& judgement, const ElfFile::PageLimits& limits, const Target& host,
                     const LoaderModel* process) {
    const auto given = host.integer("page_size");
    const std::uint64_t page = given ? static_cast<std::uint64_t>(*given) : largest_aarch64_page;
    if (limits.stated >= page) {
        return;
    }
    // From 2.35 on, glibc maps such a library if it can, but segments that share a page may then
    // cause a crash.
    const auto glibc = glibc_of(host, process);
    const bool is_refused = limits.possible < page || (glibc && *glibc < Version{2, 35});
    judgement.add(given && is_refused ? Verdict::no : Verdict::unproven,
                  std::string(page_size_topic),
                  fmt::format("is linked for pages of {}, and {}; it must be linked with "
                              "`-z max-page-size=65536`",
                              format_size(limits.stated),
                              given ? "the machine has pages of " + format_size(page)
                                    : "the target does not give its `page_size`"));
}

bool has_executable_stack(const LoaderModel* process) {
    return tunable(process, "execstack") == 2 ||
           (process != nullptr && !process->objects().empty() &&
            !process->objects().front()->file.is_shared_library() &&
            process->objects().front()->file.needs_executable_stack());
}

}  // namespace

Judgement judge_for_host(const ElfFile& library, const Target& host, const LoaderModel* process) {
    Judgement judgement;
    if (const int level = library.x86_level(); level > 1) {
        judge_cpu_level(judgement, level, host, glibc_of(host, process));
    }
    if (library.machine() == "aarch64") {
        judge_page_size(judgement, library.page_limits(), host, process);
    }
    if (library.needs_executable_stack() && !has_executable_stack(process)) {
        const auto glibc = glibc_of(host, process);
        if (!glibc || *glibc >= Version{2, 41}) {
            judgement.add(glibc ? Verdict::no : Verdict::unproven, std::string(stack_topic),
                          fmt::format("needs an executable stack, which glibc {} refuses; it must "
                                      "be linked with `-z noexecstack`",
                                      glibc ? glibc->to_string() : "2.41 or newer"));
        }
    }
    return judgement;
}

std::optional<Reason> judge_static_tls(const LoadedObject& library, const LoaderModel& process,
                                       std::size_t objects_at_start) {
    const std::uint64_t own = library.file.static_tls_bytes();
    if (own == 0) {
        return std::nullopt;
    }
    const auto optional = static_cast<std::uint64_t>(std::max<std::int64_t>(
        0, tunable(&process, "optional_static_tls").value_or(default_optional_static_tls)));
    const std::uint64_t spare = spare_static_tls - default_optional_static_tls + optional;
    std::uint64_t others = 0;
    const LoadedObjects& objects = process.objects();
    for (std::size_t at = objects_at_start; at < objects.size(); ++at) {
        if (objects[at].get() != &library) {
            others += std::min(objects[at]->file.static_tls_bytes(), spare);
        }
    }
    if (own <= spare && own + others <= spare) {
        return std::nullopt;
    }
    // The tunable `nns`, the number of `dlmopen` namespaces, also makes glibc reserve more.
    const bool is_certain = own > spare + static_tls_rounding && !tunable(&process, "nns");
    return Reason{
        is_certain ? Verdict::no : Verdict::unproven, "tls",
        fmt::format("needs {} of static TLS (thread-local storage), and the loader has about {} "
                    "left; it must be compiled without `-ftls-model=initial-exec`, or be in "
                    "LD_PRELOAD",
                    format_size(own), format_size(spare - std::min(spare, others)))};
}

bool is_on_noexec_mount(const fs::path& path) {
#ifdef ST_NOEXEC
    struct statvfs status{};
    for (fs::path nearest = path;; nearest = nearest.parent_path()) {
        if (statvfs(nearest.c_str(), &status) == 0) {
            return (status.f_flag & ST_NOEXEC) != 0;
        }
        if (!nearest.has_relative_path()) {
            break;
        }
    }
#endif
    return false;
}

}  // namespace khub
