#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/loader_model.hpp"
#include "target/target.hpp"

namespace khub {

// Checks for what makes glibc refuse to load a library even though all of its symbols resolve. Each
// reason is the rest of a sentence that starts with the library's name.

/// The topics of the reasons that depend on the machine, and not only on the environment.
inline constexpr std::string_view cpu_level_topic = "cpu-level";
inline constexpr std::string_view stack_topic = "stack";
inline constexpr std::string_view page_size_topic = "page-size";

/// The largest page size of Linux on aarch64, used on NVIDIA Grace and in RHEL 8.
inline constexpr std::uint64_t largest_aarch64_page = 65536;

/// Checks the library's x86-64 level, its page size, and whether it needs an executable stack.
/// `host` is a CPU target. If `host` has no glibc version, it is read from `process`, which may be
/// nullptr.
Judgement judge_for_host(const ElfFile& library, const Target& host, const LoaderModel* process);

/// Checks that the static thread-local storage of `library` fits beside that of the other libraries
/// that `process` loaded after its first `objects_at_start`. `library` must be loaded in `process`.
std::optional<Reason> judge_static_tls(const LoadedObject& library, const LoaderModel& process,
                                       std::size_t objects_at_start);

/// Whether `path`, or the nearest folder above it that exists, is on a mount that forbids running
/// code.
bool is_on_noexec_mount(const fs::path& path);

/// The variable that changes some of the loader's limits.
inline constexpr const char* tunables_variable = "GLIBC_TUNABLES";

}  // namespace khub
