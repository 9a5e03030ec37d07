#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace khub::plugin {

/// Which of the GPUs with these unique ids a HIP process sees, in its order, under this process's
/// ROCR_VISIBLE_DEVICES and then HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES.
std::vector<std::size_t> visible_gpus(const std::vector<std::uint64_t>& unique_ids);

}  // namespace khub::plugin
