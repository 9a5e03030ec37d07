# Only the headers of libcurl are needed, because khub loads the library on first use.
set(CURL_NO_CURL_CMAKE ON)
find_package(CURL 7.84 REQUIRED)

khub_layer(http)
target_include_directories(khub_http SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
khub_link_if_portable(khub_http libcurl)
target_link_libraries(khub_http PRIVATE PkgConfig::KHUB_ZSTD)
# libkhub parses URLs but must contain no network code, so url.cpp is compiled separately.
set_source_files_properties(url.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
