// khub-probe PLUGIN REQUEST: makes one `probe` call, and writes the answer to stdout.
//
// It is a program and not a fork of the caller, because a process that already uses CUDA cannot use
// it in a fork. It needs the C library alone, so it starts quickly.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <csignal>
#include <cstdio>

#include "khub/backend.h"

int main(int argc, char** argv) {
    if (argc != 3) {
        std::fputs("khub-probe is run by khub; try `khub target probe`\n", stderr);
        return 2;
    }
#ifdef __linux__
    // A probe that hangs must not outlive a khub that was killed.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);

    // Some drivers print banners, which must not get into the answer.
    std::FILE* out = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
    if (out == nullptr || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        std::perror("khub-probe");
        return 1;
    }
    void* plugin = dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL);
    void* call = plugin != nullptr ? dlsym(plugin, "khub_backend_call") : nullptr;
    if (call == nullptr) {
        std::fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    const char* answer = reinterpret_cast<decltype(khub_backend_call)*>(call)("probe", argv[2]);
    const bool written = answer != nullptr && std::fputs(answer, out) >= 0 && std::fclose(out) == 0;
    // A driver's exit handlers may be slow, or hang.
    _exit(written ? 0 : 1);
}
