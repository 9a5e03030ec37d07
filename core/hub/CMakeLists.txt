# Only the headers: the library is opened on first use.
find_package(CURL 7.84 REQUIRED)

khub_layer(hub)
target_include_directories(khub_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
