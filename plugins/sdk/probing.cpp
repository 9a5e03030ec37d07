#include "sdk/probing.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iterator>
#include <span>

#include "binary/loader_model.hpp"

namespace khub::plugin {
namespace {

constexpr std::size_t max_attribute_bytes = std::size_t{1} << 20;

Strings entries_of(const fs::path& folder) {
    return access(folder.c_str(), R_OK) == 0 ? list_folder(folder) : Strings();
}

/// Whether a file of this name lies where the loader looks. `dlopen` tells a missing library from a
/// broken one only in words.
bool is_installed(const std::string& library) {
    Strings files;
#ifdef __GLIBC__
    void* program = dlopen(nullptr, RTLD_LAZY);
    if (Dl_serinfo size{}; dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0) {
        std::vector<Dl_serinfo> list(size.dls_size / sizeof size + 1, size);
        dlinfo(program, RTLD_DI_SERINFO, list.data());
        for (const Dl_serpath& folder : std::span(&list[0].dls_serpath[0], size.dls_cnt)) {
            files.push_back(fs::path(folder.dls_name) / library);
        }
    }
#endif
    const auto is_present = [](const std::string& file) { return access(file.c_str(), R_OK) == 0; };
    if (constexpr const char* cache = "/etc/ld.so.cache"; is_present(cache)) {
        std::ranges::move(find_in_library_cache(read_file(cache), library),
                          std::back_inserter(files));
    }
    return std::ranges::any_of(files, is_present);
}

}  // namespace

Survey::Survey(const Value& request)
    : root_(fs::absolute(request.optional_string("sysroot").value_or("/"))) {}

fs::path Survey::locate(std::string_view path) const {
    return root_ / fs::path(path).relative_path();
}

std::optional<std::string> Survey::read(std::string_view path) const {
    const fs::path file = locate(path);
    try {
        // Most files that a probe asks for are absent, and a first exception is slow.
        return access(file.c_str(), R_OK) == 0
                   ? std::optional(std::string(trim(read_file(file, max_attribute_bytes))))
                   : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::vector<std::int64_t> Survey::numbered(std::string_view folder, std::string_view prefix) const {
    std::vector<std::int64_t> numbers;
    for (const std::string& name : entries_of(locate(folder))) {
        if (name.starts_with(prefix)) {
            if (const auto number = parse_integer(std::string_view(name).substr(prefix.size()))) {
                numbers.push_back(*number);
            }
        }
    }
    std::sort(numbers.begin(), numbers.end());
    return numbers;
}

std::vector<PciDevice> Survey::pci_devices(std::int64_t vendor) const {
    constexpr std::string_view bus = "/sys/bus/pci/devices";
    constexpr std::int64_t display_class = 0x03;
    const auto hex = [this](const std::string& path) {
        const std::string text = read(path).value_or("");
        return text.starts_with("0x") ? parse_integer(text.substr(2), 16).value_or(0) : 0;
    };
    std::vector<PciDevice> devices;
    for (const std::string& address : entries_of(locate(bus))) {
        const std::string path = fmt::format("{}/{}", bus, address);
        if (hex(path + "/vendor") == vendor) {
            devices.push_back(
                {path, hex(path + "/device"), hex(path + "/class") >> 16 == display_class});
        }
    }
    return devices;
}

bool Survey::watch(std::string_view path) {
    add_unique(files_, locate(path).string());
    return path_exists(locate(path));
}

int Survey::access_error(std::string_view path) {
    watch(path);
    // Unlike opening it, this does not wake the device. The device cgroup is asked all the same.
    return access(locate(path).c_str(), R_OK | W_OK) == 0 ? 0 : errno;
}

std::optional<SharedLibrary> Survey::open_driver(const std::string& name, const char* any_symbol) {
    for (const std::string& folder : split(get_variable("LD_LIBRARY_PATH").value_or(""), ':')) {
        if (!folder.empty()) {
            add_unique(files_, fs::absolute(fs::path(folder) / name).string());
        }
    }
    if (dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
        const std::string message = dlerror();
        if (is_installed(name)) {
            unusable(fmt::format("{} does not load: {}", name, message), "reinstall the driver");
        }
        return std::nullopt;
    }
    SharedLibrary library(name);
    watch_library_of(reinterpret_cast<const void*>(library.require<void()>(any_symbol)));
    return library;
}

std::string Survey::watch_library_of(const void* function) {
    Dl_info place{};
    if (dladdr(function, &place) == 0 || place.dli_fname == nullptr) {
        return {};
    }
    add_unique(files_, fs::absolute(place.dli_fname).string());
    return place.dli_fname;
}

void Survey::add_device(Value attributes) {
    devices_.push_back(std::move(attributes));
}

Survey& Survey::absent(std::string reason) {
    if (!has_fault_) {
        reason_ = std::move(reason);
    }
    return *this;
}

Survey& Survey::unusable(std::string reason, std::string fix) {
    if (!has_fault_) {
        has_fault_ = true;
        reason_ = std::move(reason);
        fix_ = std::move(fix);
    }
    return *this;
}

Survey& Survey::inaccessible(std::string_view path, int error) {
    return unusable(
        fmt::format("the device is present, but `{}` cannot be opened: {}", path,
                    std::strerror(error)),
        error == EACCES
            ? fmt::format("join the group that `ls -l {}` shows, often `render` or `video`, and "
                          "log in again",
                          path)
            : fmt::format("give the container or job this device, as with `--device {}`", path));
}

Value Survey::to_answer() const {
    return Value::object({{"devices", devices_},
                          {"unusable", has_fault_},
                          {"reason", reason_},
                          {"fix", fix_},
                          {"files", files_}});
}

}  // namespace khub::plugin
