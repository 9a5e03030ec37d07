#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/floors.hpp"
#include "sdk/judging.hpp"

namespace khub::plugin {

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
    };

    void add_device_code(const Value& inspection);
    void choose_own_library(const fs::path& folder);
    void judge_contents(const Value& request);
    [[nodiscard]] bool carries(std::string_view soname) const;

    OfferedBuild build_;
    /// The build's own is the first.
    std::vector<Library> libraries_;
    Strings archs_;
    bool archs_are_complete_ = true;
    std::optional<Version> ptx_floor_;
    std::optional<Version> driver_floor_;
    Strings needs_first_;
    Judgement judgement_;
};

}  // namespace khub::plugin
