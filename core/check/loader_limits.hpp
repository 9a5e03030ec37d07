#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/loader_model.hpp"
#include "target/target.hpp"

namespace khub {

// What makes glibc's loader refuse a library whose symbols are all there. Each reason goes on from
// the library's name.

/// The topics of the reasons that depend on the machine, and not only on the environment.
inline constexpr std::string_view cpu_level_topic = "cpu-level";
inline constexpr std::string_view stack_topic = "stack";
inline constexpr std::string_view page_size_topic = "page-size";

/// The largest pages that aarch64 kernels use, as those for Grace and of RHEL 8 do.
inline constexpr std::uint64_t largest_aarch64_page = 65536;

/// The CPU level that the library is marked for, its page size, and an executable stack. `host` is
/// a CPU target. `process`, which may be nullptr, gives the glibc that `host` leaves out.
Judgement judge_for_host(const ElfFile& library, const Target& host, const LoaderModel* process);

/// Whether the static thread-local storage of `library` fits beside that of the other libraries
/// that `process` opened after its first `objects_at_start`. It is one of them.
std::optional<Reason> judge_static_tls(const LoadedObject& library, const LoaderModel& process,
                                       std::size_t objects_at_start);

/// Whether `path`, or the nearest folder above it that exists, is on a mount that forbids running
/// code.
bool is_on_noexec_mount(const fs::path& path);

/// The variable that changes some of the loader's limits.
inline constexpr const char* tunables_variable = "GLIBC_TUNABLES";

}  // namespace khub
