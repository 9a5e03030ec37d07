/* The C ABI of a khub backend plugin.
 *
 * A plugin is a shared library named khub-backend-NAME.so that exports the three functions below.
 * Requests and answers are JSON objects in UTF-8. Both sides ignore members that they do not know,
 * and a plugin answers a call that it does not know with KHUB_BACKEND_UNSUPPORTED, so calls and
 * members can be added without a new ABI version. docs/plugins.md has the JSON of every call.
 */
#ifndef KHUB_BACKEND_H
#define KHUB_BACKEND_H

#include <stdint.h>

#define KHUB_BACKEND_ABI_VERSION 1

/* The answer to a call that the plugin does not offer. */
#define KHUB_BACKEND_UNSUPPORTED "{\"unsupported\":true}"

#if defined(__GNUC__)
#define KHUB_BACKEND_EXPORT __attribute__((visibility("default")))
#else
#define KHUB_BACKEND_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Returns KHUB_BACKEND_ABI_VERSION. */
KHUB_BACKEND_EXPORT uint32_t khub_backend_abi_version(void);

/* Answers the call `name`: "describe", "normalize", "probe", "judge", "inspect", "install" or
 * "toolchain". Both arguments are borrowed for the call. The answer is NUL-terminated; a failure is
 * {"error": {"message": ..., "hint": ...}}, and NULL means that memory ran out.
 *
 * Several threads may call at once. "probe" runs in a process of its own, and is the only call that
 * may open a driver. No call may throw, exit, or change a build's files. */
KHUB_BACKEND_EXPORT char* khub_backend_call(const char* name, const char* request_json);

/* Releases an answer. */
KHUB_BACKEND_EXPORT void khub_backend_free(char* answer);

#ifdef __cplusplus
}
#endif

#endif
