#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/value.hpp"
#include "binary/native_library.hpp"
#include "format/release.hpp"
#include "source/services.hpp"

namespace khub {

class Backend;

/// One kind of device code for one arch, as a plugin's `inspect` lists it.
struct DeviceCode {
    std::string arch;
    /// `sass`, `ptx`, `native`, ...
    std::string kind;
    std::optional<std::string> version;

    friend bool operator==(const DeviceCode&, const DeviceCode&) = default;
};

struct InspectedLibrary {
    /// The name to show: relative to the build's folder, or as the user typed it.
    std::string name;
    NativeLibrary library;
    Strings archs;
    std::vector<DeviceCode> code;
    /// The library's own floors, and those of its device code.
    Floors floors;
    /// The lowest driver level that can expand its device code.
    std::optional<std::string> driver;
    /// Why its device code cannot be listed.
    std::optional<std::string> unreadable;
};

/// Reads a library, and asks each of `backends` for the device code in it. Returns nothing for a
/// file that is neither ELF nor Mach-O. Throws `Errc::invalid_input` for a malformed library.
std::optional<InspectedLibrary> inspect_library(const fs::path& path, std::string name,
                                                const std::vector<const Backend*>& backends);

/// What several libraries hold and need together.
struct Inspection {
    std::vector<InspectedLibrary> libraries;

    /// Inspects a library, or all libraries below a folder. Throws `Errc::invalid_input`.
    static Inspection of(const fs::path& path, const std::vector<const Backend*>& backends);

    /// The union of the libraries' archs. `9.0+PTX` implies `9.0`, which is then left out.
    [[nodiscard]] Strings archs() const;
    /// The needed libraries, except those in `libraries`.
    [[nodiscard]] Strings needs() const;
    [[nodiscard]] Floors floors() const;
    [[nodiscard]] FoundOperations operations() const;

    /// The object that `khub inspect --json` prints.
    [[nodiscard]] Value to_value() const;
};

struct InspectedKernel {
    /// Absent for a local file or folder.
    std::optional<std::string> kernel;
    std::optional<std::string> commit;
    /// Absent for a single library, or a folder that is not a build.
    std::optional<std::string> variant;
    Inspection inspection;
};

/// Calls `visit` with the folder of a hub's build, which is fetched and verified but not stored.
void visit_build(Services& services, const Release& release, const Build& build,
                 const std::function<void(const fs::path&)>& visit);

/// Inspects `subject` if it is a file or a folder, and otherwise treats it as a spec. Without
/// `variant`, a spec means the newest release's best build for this machine. The build is fetched
/// and verified, but not stored.
InspectedKernel inspect_kernel(Services& services, const std::string& subject,
                               const std::optional<std::string>& variant);

}  // namespace khub
