# Only the headers: the library is opened on first use.
set(CURL_NO_CURL_CMAKE ON)
find_package(CURL 7.84 REQUIRED)

khub_layer(http)
target_include_directories(khub_http SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
khub_link_if_portable(khub_http libcurl)
target_link_libraries(khub_http PRIVATE PkgConfig::KHUB_ZSTD)
# libkhub reads URLs, and must hold no network code.
set_source_files_properties(url.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
