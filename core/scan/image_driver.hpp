#pragma once

#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "binary/root.hpp"

namespace khub {

class Backend;

/// What an image brings that takes the place of the host's driver.
class ImageDriver {
public:
    ImageDriver(const Root& root, const Backend& backend);

    /// Corrects the verdict on a library that uses the backend.
    void adjust(Judgement& judgement) const;

private:
    /// A driver's library that only lets programs link, where the loader finds it first.
    std::optional<std::string> stub_;
    /// A newer driver that the container runtime may put first.
    std::optional<std::string> forward_driver_;
};

}  // namespace khub
