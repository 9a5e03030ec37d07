#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/root.hpp"

namespace khub {

class Backend;

/// The libraries in an image that may be loaded in place of the host's driver.
class ImageDriver {
public:
    ImageDriver(const Root& root, const Backend& backend);

    /// Corrects the verdict on a library that uses the backend.
    void adjust(Judgement& judgement) const;

private:
    /// A stub of the driver, meant only for build time, that the dynamic loader would find first.
    std::optional<std::string> stub_;
    /// A newer driver that the container runtime may put first.
    std::optional<std::string> forward_driver_;
};

}  // namespace khub
