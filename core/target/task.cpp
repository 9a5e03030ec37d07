#include "target/task.hpp"

#include <fmt/format.h>

namespace khub {
namespace {

std::uint64_t size_or_zero(const Value& object, std::string_view key) {
    const Value* value = object.find(key);
    return value != nullptr ? value->as_size() : 0;
}

std::array<std::uint64_t, 3> read_extent(const Value& object, std::string_view key) {
    std::array<std::uint64_t, 3> extent{1, 1, 1};
    if (const Value* listed = object.find(key)) {
        const std::vector<Value>& items = listed->items();
        if (items.empty() || items.size() > extent.size()) {
            throw listed->error(fmt::format("`{}` must list 1 to 3 numbers: x, y and z", key));
        }
        for (std::size_t axis = 0; axis < items.size(); ++axis) {
            extent.at(axis) = items[axis].as_size();
        }
    }
    return extent;
}

}  // namespace

Task Task::parse(const Value& object) {
    object.refuse_unknown_keys({"stream_k", "workgroup_size", "workgroup_count", "global_split_u",
                                "auto_global_split_u", "output_elements",
                                "workspace_bytes_per_element", "grouped", "workspace_needed",
                                "grouped_workspace_needed", "workspace_supplied"});
    return {
        .stream_k = object.optional_bool("stream_k").value_or(false),
        .workgroup_size = read_extent(object, "workgroup_size"),
        .workgroup_count = read_extent(object, "workgroup_count"),
        .global_split_u = size_or_zero(object, "global_split_u"),
        .auto_global_split_u = size_or_zero(object, "auto_global_split_u"),
        .output_elements = size_or_zero(object, "output_elements"),
        .workspace_bytes_per_element = size_or_zero(object, "workspace_bytes_per_element"),
        .grouped = object.optional_bool("grouped").value_or(false),
        .workspace_needed = size_or_zero(object, "workspace_needed"),
        .grouped_workspace_needed = size_or_zero(object, "grouped_workspace_needed"),
        .workspace_supplied = size_or_zero(object, "workspace_supplied"),
    };
}

}  // namespace khub
