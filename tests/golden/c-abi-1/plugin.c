/* The backend `old`, which finds one card of the arch `o2`. It reads requests by the names of their
 * members, so a member that khub renames makes it fail. */
#include <cjson/cJSON.h>
#include <khub/backend.h>
#include <stdlib.h>
#include <string.h>

/* The string, or the first of the list, in a member or in a member of that; else "". */
static const char* text_at(const cJSON* value, const char* first, const char* second) {
    value = cJSON_GetObjectItemCaseSensitive(value, first);
    value = second == NULL ? value : cJSON_GetObjectItemCaseSensitive(value, second);
    value = cJSON_IsArray(value) ? value->child : value;
    return cJSON_IsString(value) ? value->valuestring : "";
}

static const char* answer_to(const char* name, const cJSON* request) {
    const char* arch = text_at(request, "target", "arch");
    if (strcmp(name, "describe") == 0) {
        return "{\"kind\": \"old\", \"summary\": \"Old cards\", \"device_type\": 12,"
               " \"keys\": [\"old\"], \"aliases\": [\"elder\"], \"options\": ["
               "  {\"name\": \"arch\", \"type\": \"string\", \"help\": \"the chip\"},"
               "  {\"name\": \"lanes\", \"type\": \"integer\", \"default\": 32}],"
               " \"probe_variables\": [\"OLD_*\"]}";
    }
    if (strcmp(name, "normalize") == 0 && strcmp(arch, "O2") == 0) {
        return "{\"target\": {\"kind\": \"old\", \"arch\": \"o2\"}}";
    }
    if (strcmp(name, "normalize") == 0 && strcmp(arch, "x") == 0) {
        return "{\"error\": {\"code\": \"invalid_input\", \"message\": \"no such chip\","
               " \"hint\": \"try o2\"}}";
    }
    if (strcmp(name, "probe") == 0 && *text_at(request, "sysroot", NULL) != '\0') {
        return "{\"devices\": [{\"arch\": \"O2\"}], \"files\": []}";
    }
    if (strcmp(name, "judge") == 0) {
        return *arch != '\0' && strcmp(arch, text_at(request, "build", "archs")) == 0
                   ? "{\"reasons\": [], \"code\": \"native\"}"
                   : "{\"reasons\": [{\"verdict\": \"no\", \"topic\": \"arch\","
                     " \"text\": \"not for this old card\"}]}";
    }
    if (strcmp(name, "install") == 0 && *text_at(request, "folder", NULL) == '/') {
        return "{\"reasons\": [{\"verdict\": \"unproven\", \"topic\": \"driver\","
               " \"text\": \"the old driver was not asked\"}]}";
    }
    if (strcmp(name, "inspect") == 0 && *text_at(request, "file", NULL) != '\0') {
        return "{\"archs\": [\"o2\"], \"code\": [{\"arch\": \"o2\", \"kind\": \"native\"}]}";
    }
    return KHUB_BACKEND_UNSUPPORTED;
}

uint32_t khub_backend_abi_version(void) {
    return KHUB_BACKEND_ABI_VERSION;
}

char* khub_backend_call(const char* name, const char* request_json) {
    cJSON* request = cJSON_Parse(request_json);
    char* answer = strdup(answer_to(name, request));
    cJSON_Delete(request);
    return answer;
}

void khub_backend_free(char* answer) {
    free(answer);
}
