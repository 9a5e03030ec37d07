#include "scan/image_driver.hpp"

#include "backend/backend.hpp"

namespace khub {

ImageDriver::ImageDriver(const Root& root, const Backend& backend) {
    const Strings libraries = backend.description().strings_or_empty("driver_libraries");
    if (!root.is_foreign() || libraries.empty()) {
        return;
    }
    const std::string& driver = libraries.front();
    for (const std::string& folder : split(root.variable("LD_LIBRARY_PATH").value_or(""), ':')) {
        const fs::path file = root.resolve(root.place_of(folder) / driver);
        if (!folder.empty() && is_file(file) && file.parent_path().filename() == "stubs") {
            stub_ = fs::path(folder) / driver;
        }
    }
    if (const auto folder = backend.description().optional_string("forward_driver_folder")) {
        for (const std::string& name : root.list(root.place_of(*folder))) {
            if (name.starts_with(driver.substr(0, driver.rfind('.') + 1)) && name != driver) {
                forward_driver_ = fs::path(*folder) / name;
            }
        }
    }
}

void ImageDriver::adjust(Judgement& judgement) const {
    for (Reason& reason : judgement.reasons) {
        if (forward_driver_ && reason.verdict == Verdict::no && reason.topic == "driver") {
            reason = {
                Verdict::unproven, "forward-driver",
                fmt::format("{}, but on a data-centre GPU the image's `{}` may take its place",
                            reason.text, *forward_driver_)};
        }
    }
    if (stub_) {
        judgement.add(Verdict::unproven, "stub-driver",
                      fmt::format("LD_LIBRARY_PATH puts the stub `{}` before the driver", *stub_));
    }
}

}  // namespace khub
