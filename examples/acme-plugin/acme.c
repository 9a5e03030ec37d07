/* A whole khub plugin in C, for an imaginary accelerator whose driver describes each card in
 * /sys/class/acme/cardN/arch. docs/plugins.md explains the calls.
 *
 *     cc -shared -fPIC -I PREFIX/include acme.c -lcjson -o khub-backend-acme.so
 */
#include <cjson/cJSON.h>
#include <khub/backend.h>
#include <stdio.h>
#include <string.h>

static const cJSON* member(const cJSON* object, const char* name) {
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

static cJSON* add_object(cJSON* array) {
    cJSON* object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

static cJSON* describe(void) {
    return cJSON_Parse(
        "{\"kind\": \"acme\", \"summary\": \"Acme accelerators\", \"device_type\": 12,"
        " \"keys\": [\"acme\"], \"options\": ["
        "  {\"name\": \"arch\", \"type\": \"string\", \"help\": \"the chip: a1, a2\"}]}");
}

static cJSON* probe(const cJSON* request) {
    cJSON* answer = cJSON_CreateObject();
    cJSON* devices = cJSON_AddArrayToObject(answer, "devices");
    cJSON* files = cJSON_AddArrayToObject(answer, "files");
    for (int card = 0;; ++card) {
        char path[4096];
        snprintf(path, sizeof path, "%s/sys/class/acme/card%d/arch",
                 cJSON_GetStringValue(member(request, "sysroot")), card);
        /* khub reuses this answer until one of these files appears, goes or changes. */
        cJSON_AddItemToArray(files, cJSON_CreateString(path));
        FILE* file = fopen(path, "r");
        if (file == NULL) {
            break;
        }
        char arch[32];
        if (fscanf(file, "%31s", arch) == 1) {
            cJSON_AddStringToObject(add_object(devices), "arch", arch);
        }
        fclose(file);
    }
    if (cJSON_GetArraySize(devices) == 0) {
        cJSON_AddStringToObject(answer, "reason", "there is no Acme card");
    }
    return answer;
}

static int lists(const cJSON* archs, const cJSON* arch) {
    const cJSON* item = NULL;
    cJSON_ArrayForEach(item, archs) {
        if (cJSON_Compare(item, arch, 1)) {
            return 1;
        }
    }
    return 0;
}

static void add_reason(cJSON* reasons, const char* verdict, const char* text) {
    cJSON* reason = add_object(reasons);
    cJSON_AddStringToObject(reason, "verdict", verdict);
    cJSON_AddStringToObject(reason, "topic", "arch");
    cJSON_AddStringToObject(reason, "text", text);
}

static cJSON* judge(const cJSON* request) {
    const cJSON* arch = member(member(request, "target"), "arch");
    const cJSON* archs = member(member(request, "build"), "archs");
    cJSON* answer = cJSON_CreateObject();
    cJSON* reasons = cJSON_AddArrayToObject(answer, "reasons");
    if (arch == NULL || archs == NULL) {
        add_reason(reasons, "unproven", "the card or the build does not name its arch");
    } else if (lists(archs, arch)) {
        cJSON_AddStringToObject(answer, "code", "native");
    } else {
        add_reason(reasons, "no", "the build has no code for this Acme card");
    }
    return answer;
}

uint32_t khub_backend_abi_version(void) {
    return KHUB_BACKEND_ABI_VERSION;
}

char* khub_backend_call(const char* name, const char* request_json) {
    cJSON* request = cJSON_Parse(request_json);
    cJSON* answer = strcmp(name, "describe") == 0 ? describe()
                    : strcmp(name, "probe") == 0  ? probe(request)
                    : strcmp(name, "judge") == 0  ? judge(request)
                                                  : cJSON_Parse(KHUB_BACKEND_UNSUPPORTED);
    char* text = cJSON_PrintUnformatted(answer);
    cJSON_Delete(answer);
    cJSON_Delete(request);
    return text;
}

void khub_backend_free(char* answer) {
    cJSON_free(answer);
}
