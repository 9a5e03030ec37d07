#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/process.hpp"
#include "base/value.hpp"

namespace khub::plugin {

struct PciDevice {
    /// Its folder in sysfs, as the system names it.
    std::string path;
    std::int64_t id = 0;
    /// A display controller of any sort.
    bool is_display = false;
};

/// One probe: a view of the system's files under the request's `sysroot`, and the answer so far.
class Survey {
public:
    explicit Survey(const Value& request);

    /// Where the system's absolute `path` really is.
    [[nodiscard]] fs::path locate(std::string_view path) const;
    /// A small file, trimmed; nothing when it cannot be opened or read.
    [[nodiscard]] std::optional<std::string> read(std::string_view path) const;
    /// The numbers N of the entries `PREFIX` + N in a folder, in order.
    [[nodiscard]] std::vector<std::int64_t> numbered(std::string_view folder,
                                                     std::string_view prefix) const;
    [[nodiscard]] std::vector<PciDevice> pci_devices(std::int64_t vendor) const;

    /// Whether the path exists. The answer is reused only while that and its mode stay the same.
    bool watch(std::string_view path);
    /// The `errno` of opening a device file for reading and writing, or 0. It is watched.
    int access_error(std::string_view path);
    /// Opens a driver's library, and watches its file. Nothing when there is no such library; one
    /// that is there and does not load is reported as `unusable` too.
    std::optional<SharedLibrary> open_driver(const std::string& name, const char* any_symbol);
    /// The file that holds a function, which is watched.
    std::string watch_library_of(const void* function);

    void add_device(Value attributes);
    [[nodiscard]] bool has_devices() const { return !devices_.items().empty(); }
    [[nodiscard]] bool has_fault() const { return has_fault_; }
    /// Says why nothing is visible, which is no fault. A fault is kept in its place.
    Survey& absent(std::string reason);
    /// Reports a fault. The first one is kept.
    Survey& unusable(std::string reason, std::string fix);
    /// Reports a device file that gave `error`.
    Survey& inaccessible(std::string_view path, int error);

    [[nodiscard]] Value to_answer() const;

private:
    fs::path root_;
    Value devices_ = Value::array();
    Strings files_;
    bool has_fault_ = false;
    std::string reason_;
    std::string fix_;
};

}  // namespace khub::plugin
