#include "scan/scratch_folder.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/error.hpp"
#include "base/process.hpp"

namespace khub {
namespace {

constexpr std::array deferred_signals{SIGINT, SIGTERM};
std::atomic<int> deferred_signal{0};

void defer_signal(int signal) {
    deferred_signal = signal;
    std::signal(signal, SIG_DFL);
}

}  // namespace

ScratchFolder::ScratchFolder() {
    const fs::path parent = get_nonempty_variable("TMPDIR").value_or(
        access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp");
    folder_.emplace(fs::weakly_canonical(parent));
    fs::permissions(path(), fs::perms::owner_all);

    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
        if (is_abandoned_temporary(entry.path())) {
            fs::remove_all(entry.path(), ignored);
        }
    }
    for (std::size_t index = 0; index < deferred_signals.size(); ++index) {
        earlier_handlers_.at(index) = std::signal(deferred_signals.at(index), defer_signal);
        if (earlier_handlers_.at(index) == SIG_IGN) {
            std::signal(deferred_signals.at(index), SIG_IGN);
        }
    }
}

ScratchFolder::~ScratchFolder() {
    folder_.reset();
    for (std::size_t index = 0; index < deferred_signals.size(); ++index) {
        std::signal(deferred_signals.at(index), earlier_handlers_.at(index));
    }
    if (const int signal = deferred_signal.exchange(0)) {
        std::raise(signal);
    }
}

void ScratchFolder::stop_if_interrupted() {
    if (deferred_signal != 0) {
        throw Error(Errc::failure, "the scan was interrupted");
    }
}

}  // namespace khub
