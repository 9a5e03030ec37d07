#pragma once

#include "base/value.hpp"
#include "base/verdict.hpp"

namespace khub {

/// A list of `{"verdict", "topic", "text"}`, as plugins answer and links record.
Value write_reasons(const Judgement& judgement);
/// Throws `Errc::invalid_input`. A reason without a topic has the topic `device`.
Judgement read_reasons(const std::vector<Value>& reasons);

}  // namespace khub
