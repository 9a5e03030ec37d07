#pragma once

#include <cstdint>
#include <string>

#include "author/build/build_steps.hpp"

namespace khub {

/// Records, beside an object file, what it was compiled from. It compares content and not times, so
/// that a build resumes even in a fresh checkout, as in CI.
class StepRecord {
public:
    /// `folder` is the kernel's folder. `toolchain` must change whenever a tool does.
    StepRecord(fs::path folder, const BuildStep& step, const std::string& toolchain);

    /// Whether the output is what the step would make now.
    [[nodiscard]] bool is_current() const;

    /// Call `begin` before the compiler runs and `end` after. Files whose paths start with one of
    /// `unchanging` are not recorded.
    void begin();
    void end(const Strings& unchanging) const;

private:
    fs::path folder_;
    const BuildStep& step_;
    fs::path file_;
    std::string command_;
    std::int64_t began_ns_ = 0;
};

/// The files that a compiler's `-MD` lists. See `Language::bare_dollars`.
Strings read_depfile(std::string_view text, bool bare_dollars);

}  // namespace khub
