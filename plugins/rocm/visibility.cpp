#include "rocm/visibility.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/process.hpp"

namespace khub::plugin {
namespace {

using Gpus = std::vector<std::size_t>;

enum class OnRepeat { stop, skip };

/// The GPU that an index into `offered`, or `GPU-` and the start of exactly one id, names.
std::optional<std::size_t> named_gpu(const std::string& item, const Gpus& offered,
                                     const std::vector<std::uint64_t>& unique_ids) {
    if (const auto index = parse_integer(item)) {
        return *index >= 0 && *index < std::ssize(offered) ? std::optional(offered[*index])
                                                           : std::nullopt;
    }
    constexpr std::string_view prefix = "gpu-";
    Gpus matches;
    for (const std::size_t gpu : offered) {
        if (item.size() > prefix.size() && unique_ids[gpu] != 0 &&
            fmt::format("{}{:016x}", prefix, unique_ids[gpu]).starts_with(item)) {
            matches.push_back(gpu);
        }
    }
    return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

Gpus filter(const Gpus& offered, const std::optional<std::string>& list, OnRepeat on_repeat,
            const std::vector<std::uint64_t>& unique_ids) {
    if (!list) {
        return offered;
    }
    Gpus chosen;
    for (const std::string& item : split(*list, ',')) {
        const auto gpu = named_gpu(to_lower(trim(item)), offered, unique_ids);
        const bool repeated = gpu && std::count(chosen.begin(), chosen.end(), *gpu) != 0;
        if (!gpu || (repeated && on_repeat == OnRepeat::stop)) {
            break;
        }
        if (!repeated) {
            chosen.push_back(*gpu);
        }
    }
    return chosen;
}

}  // namespace

std::vector<std::size_t> visible_gpus(const std::vector<std::uint64_t>& unique_ids) {
    Gpus all(unique_ids.size());
    std::iota(all.begin(), all.end(), 0);
    const Gpus left = filter(all, get_variable("ROCR_VISIBLE_DEVICES"), OnRepeat::stop, unique_ids);
    const auto for_hip = get_variable("HIP_VISIBLE_DEVICES");
    return filter(left, for_hip ? for_hip : get_variable("CUDA_VISIBLE_DEVICES"), OnRepeat::skip,
                  unique_ids);
}

}  // namespace khub::plugin
