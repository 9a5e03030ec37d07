#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "target/target.hpp"

namespace khub {

class Console;
class Services;

/// The targets of a spec, with this machine's `machine` and `os` where it leaves them out.
std::vector<Target> read_machine(Services& services, std::string_view spec);

/// `{"targets": [...]}`, which `--target @FILE` reads.
Value machine_json(const std::vector<Target>& targets);

/// A heading, then an attribute a line, the host's too.
void print_target(Console& console, const Target& target, bool with_host);

}  // namespace khub
