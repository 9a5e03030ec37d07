// Preloaded into a program to injure it at a chosen change to the file system.
//
//   FAULT_KILL_AT=N   SIGKILL just before the Nth change
//   FAULT_PAUSE_AT=N  just before the Nth change, say `paused` on stderr and wait for a signal
//   FAULT_FULL_AT=N   from the Nth change on, whatever needs space fails with ENOSPC
//   FAULT_READ_ONLY=D every change to a path that starts with D fails with EROFS
//   FAULT_LOSE_SIZE=N the first fsync of a file of N bytes or more fails with EIO; later ones work
//   FAULT_FLOCK=lie   flock succeeds for everyone; `enosys`: it is not supported
//   FAULT_COUNT=FILE  where to write the number of changes at exit
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

static atomic_long changes;

static long number(const char* name) {
    const char* text = getenv(name);
    return text ? atol(text) : 0;
}

__attribute__((constructor)) static void spare_children(void) {
    unsetenv("LD_PRELOAD");
}

__attribute__((destructor)) static void report(void) {
    const char* path = getenv("FAULT_COUNT");
    FILE* file = path ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%ld", (long)changes);
        fclose(file);
    }
}

// khub ends this way, which runs no destructor.
void _Exit(int status) {
    report();
    _exit(status);
}

// Counts a change, and says whether it is to fail.
static int fails(const char* path, int needs_space) {
    const long count = ++changes;
    const long full_at = number("FAULT_FULL_AT");
    const char* read_only = getenv("FAULT_READ_ONLY");
    if (count == number("FAULT_KILL_AT")) {
        kill(getpid(), SIGKILL);
    }
    if (count == number("FAULT_PAUSE_AT")) {
        fputs("paused\n", stderr);
        pause();
    }
    if (path && read_only && strncmp(path, read_only, strlen(read_only)) == 0) {
        errno = EROFS;
        return 1;
    }
    if (needs_space && full_at && count >= full_at) {
        errno = ENOSPC;
        return 1;
    }
    return 0;
}

static int is_on_disk(int descriptor) {
    struct stat status;
    return descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

int open(const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    const int creates = (flags & O_TMPFILE) == O_TMPFILE || (flags & O_CREAT && access(path, F_OK));
    return (flags & O_ACCMODE) != O_RDONLY && fails(path, creates) ? -1
                                                                   : REAL(open)(path, flags, mode);
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
    return is_on_disk(descriptor) && fails(NULL, 1) ? -1 : REAL(write)(descriptor, bytes, count);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
    return fails(NULL, 1) ? -1 : REAL(pwrite)(descriptor, bytes, count, offset);
}

ssize_t pwrite64(int descriptor, const void* bytes, size_t count, off64_t offset) {
    return pwrite(descriptor, bytes, count, offset);
}

int fsync(int descriptor) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    const long size = number("FAULT_LOSE_SIZE");
    struct stat status;
    if (size && fstat(descriptor, &status) == 0 && status.st_size >= size &&
        !atomic_flag_test_and_set(&reported)) {
        errno = EIO;
        return -1;
    }
    return fails(NULL, 0) ? -1 : REAL(fsync)(descriptor);
}

int fdatasync(int descriptor) {
    return fails(NULL, 0) ? -1 : REAL(fdatasync)(descriptor);
}

int mkdir(const char* path, mode_t mode) {
    return access(path, F_OK) && fails(path, 1) ? -1 : REAL(mkdir)(path, mode);
}

int symlink(const char* target, const char* path) {
    return fails(path, 1) ? -1 : REAL(symlink)(target, path);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
    return fails(to, 1) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int rename(const char* from, const char* to) {
    return fails(to, 0) ? -1 : REAL(rename)(from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
    return fails(to, 0) ? -1 : REAL(renameat2)(from_folder, from, to_folder, to, flags);
}

int unlink(const char* path) {
    return fails(path, 0) ? -1 : REAL(unlink)(path);
}

int unlinkat(int folder, const char* path, int flags) {
    return fails(path, 0) ? -1 : REAL(unlinkat)(folder, path, flags);
}

int remove(const char* path) {
    return fails(path, 0) ? -1 : REAL(remove)(path);
}

int rmdir(const char* path) {
    return fails(path, 0) ? -1 : REAL(rmdir)(path);
}

int flock(int descriptor, int operation) {
    const char* mode = getenv("FAULT_FLOCK");
    if (!mode) {
        return REAL(flock)(descriptor, operation);
    }
    errno = ENOSYS;
    return strcmp(mode, "lie") == 0 ? 0 : -1;
}
