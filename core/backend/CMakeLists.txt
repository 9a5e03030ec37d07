khub_layer(backend)
target_include_directories(khub_backend PRIVATE "${PROJECT_SOURCE_DIR}/plugins/sdk/include")
