#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/value.hpp"
#include "base/verdict.hpp"
#include "base/version.hpp"
#include "binary/elf_file.hpp"

namespace khub::plugin {

/// The `build` of a request to `judge` or `install`.
struct OfferedBuild {
    explicit OfferedBuild(const Value& request);

    std::string variant;
    bool compiled = true;
    /// Empty without compiled code.
    std::string machine;
    std::optional<Version> toolkit;
    /// Empty when the build does not say.
    Strings archs;
    /// Those of `archs` that are known to have only code that the driver must compile.
    Strings without_machine_code;
    Floors floors;
};

/// An answer to `judge` in the making.
struct Assessment {
    Judgement judgement;
    /// `native`, `generic` or `jit`; empty when unknown.
    std::string code;
    Strings assumptions;

    /// Adds what holds when the target names no device or the build no archs. True if both do, and
    /// the caller is left to compare them.
    bool can_compare_archs(const OfferedBuild& build, const std::optional<std::string>& arch,
                           std::string_view device_noun);
    /// Adds the reason why no arch of the build runs on `arch`.
    void refuse_archs(const OfferedBuild& build, std::string_view arch);
    /// Adds that khub cannot tell whether code for any of `listed` runs on `arch`.
    void doubt_archs(const Strings& listed, std::string_view arch);
    /// Compares the build's floors with the libraries and the system of `host`.
    void judge_floors(const OfferedBuild& build, const Value& host);

    [[nodiscard]] Value to_answer() const;
};

std::optional<Version> version_in(const Value& target, std::string_view attribute);
/// The target's host, which is the target itself for a CPU.
const Value& host_of(const Value& target);

/// The major of a toolkit that a library is tied to: N, if it is or needs `STEM.so.N` for one of
/// `stems`. Wheels carry such libraries under names with a hash, as `STEM-1a2b.so.N`.
std::optional<int> runtime_major(const ElfFile& library, const Strings& stems);

/// One `install` call: the libraries in a build's folder, and the answer so far.
///
/// On construction it does what all backends do. It finds the build's own library and checks its
/// CPU, and has the plugin `inspect` every library and `judge` what is really there.
class StagedFiles {
public:
    explicit StagedFiles(const Value& request);

    [[nodiscard]] const OfferedBuild& build() const { return build_; }
    /// The highest `driver` that `inspect` gave.
    [[nodiscard]] const std::optional<Version>& driver_floor() const { return driver_floor_; }

    /// Judges each of the `parts` that `inspect` gave by itself: a call of a kernel whose source
    /// file has no code for the device fails, whatever the others have. A part is passed over if
    /// all its archs are meant for other devices than the target's.
    void judge_parts(const Value& request,
                     bool (*is_for_others)(const std::string& code, const std::string& device));
    /// Libraries whose sonames start so are the vendor's runtime, unless the build carries them.
    void list_runtime(const Strings& prefixes);
    /// Refuses a build that needs `STEM.so.N` for another N than `major`. `toolkit` is what the
    /// build's name says: `CUDA 13.0`.
    void require_soname_major(std::string_view stem, int major, std::string_view toolkit);
    void refuse(std::string topic, std::string text);

    [[nodiscard]] Value to_answer(const Strings& driver_libraries = {}) const;

private:
    struct Library {
        std::string path;
        Strings machines;
        Strings needed;
        Floors floors;
        std::vector<Value> parts;
    };

    void add_device_code(const Value& inspection);
    [[nodiscard]] Strings archs_without_machine_code() const;
    void choose_own_library(const fs::path& folder);
    void judge_contents(const Value& request);
    [[nodiscard]] bool carries(std::string_view soname) const;

    OfferedBuild build_;
    /// The build's own is the first.
    std::vector<Library> libraries_;
    Strings archs_;
    Strings archs_with_machine_code_;
    bool archs_are_complete_ = true;
    std::optional<Version> ptx_floor_;
    std::optional<Version> driver_floor_;
    Strings needs_first_;
    Judgement judgement_;
};

}  // namespace khub::plugin
