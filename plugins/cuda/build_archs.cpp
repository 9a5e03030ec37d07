#include "cuda/build_archs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"

namespace khub::plugin {
namespace {

/// kernel-builder's choices, so that a build covers the GPUs that users of the Hub expect.
Strings usual_archs(const Version& toolkit) {
    if (toolkit >= Version{13}) {
        return {"7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "11.0", "12.0", "12.1+PTX"};
    }
    if (toolkit >= Version{12, 8}) {
        return {"7.0", "7.2", "7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "10.1", "12.0+PTX"};
    }
    return {"7.0", "7.2", "7.5", "8.0", "8.6", "8.7", "8.9", "9.0+PTX"};
}

DeclaredArch read_arch(const std::string& text) {
    const auto arch = DeclaredArch::parse(text);
    if (!arch) {
        throw Error(Errc::invalid_input, fmt::format("`{}` is not a CUDA capability", text))
            .with_hint("write `cuda-capabilities` like 8.0, 9.0a or 12.0+PTX");
    }
    return *arch;
}

/// The newest first; and of one capability, the code that may use the most instructions.
std::vector<DeclaredArch> compilable(const Strings& archs, const std::vector<Capability>& known) {
    std::vector<DeclaredArch> result;
    for (const std::string& text : archs) {
        const DeclaredArch arch = read_arch(text);
        if (std::ranges::count(known, arch.capability) > 0) {
            result.push_back(arch);
        }
    }
    std::ranges::stable_sort(result, std::greater(), [](const DeclaredArch& arch) {
        return std::pair(arch.capability, std::string_view("\0fa", 3).find(arch.suffix));
    });
    return result;
}

void add_arch(ChosenArchs& chosen, const DeclaredArch& arch) {
    const auto [major, minor] = arch.capability;
    const std::string suffix(arch.suffix != 0 ? 1 : 0, arch.suffix);
    chosen.archs.push_back(
        fmt::format("{}.{}{}{}", major, minor, suffix, arch.has_ptx ? "+PTX" : ""));
    const std::string name = fmt::format("{}{}{}", major, minor, suffix);
    chosen.flags.push_back(fmt::format("-gencode=arch=compute_{0},code=sm_{0}", name));
    if (arch.has_ptx) {
        chosen.flags.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", name));
    }
}

}  // namespace

ChosenArchs choose_archs(const std::optional<Strings>& allowed, const Version& toolkit,
                         const std::vector<Capability>& known, std::vector<Capability> devices) {
    Strings offered = allowed.value_or(usual_archs(toolkit));
    if (!allowed) {
        for (const Capability& device : devices) {
            offered.insert(offered.begin(), device.arch());
        }
    }
    const std::vector<DeclaredArch> candidates = compilable(offered, known);
    if (devices.empty()) {
        // An author's own list counts in full, as far as the compiler knows it.
        for (const DeclaredArch& arch : candidates) {
            devices.push_back(arch.capability);
        }
    }

    std::set<std::size_t, std::greater<>> taken;
    for (const Capability& device : devices) {
        const auto best = std::ranges::find_if(candidates, [&](const DeclaredArch& arch) {
            return arch.machine_code_on(device) != DeclaredArch::Reach::fails ||
                   (arch.has_ptx && arch.ptx_reaches(device));
        });
        if (best != candidates.end()) {
            taken.insert(static_cast<std::size_t>(best - candidates.begin()));
        }
    }
    ChosenArchs chosen;
    chosen.fits = !taken.empty();
    if (!chosen.fits && !candidates.empty()) {
        taken.insert(candidates.size() - 1);
    }
    for (const std::size_t index : taken) {
        add_arch(chosen, candidates[index]);
    }
    return chosen;
}

}  // namespace khub::plugin
