#pragma once

#include <map>
#include <string>
#include <vector>

#include "project/pin_source.hpp"

namespace khub {

/// Puts a lock together from the pins of the project's dependencies, and all that these lead to.
class LockBuilder {
public:
    LockBuilder(PinSource& source, Reporter& reporter) : source_(source), reporter_(reporter) {}

    void add_dependency(const Request& request, const PinPtr& pin);
    /// Pins what any build depends on, a level at a time.
    Lock finish();

private:
    /// Returns the kernel's place in the lock.
    std::size_t add(const PinPtr& pin);

    PinSource& source_;
    Reporter& reporter_;
    Lock lock_;
    /// One for each of the lock's kernels.
    std::vector<PinPtr> pins_;
    /// Places in the lock's kernels, by lower-case release.
    std::map<std::string, std::size_t> places_;
    /// Places in the lock's requests, by lower-case repository.
    std::map<std::string, std::size_t> first_requests_;
};

}  // namespace khub
