# A plugin exports only its C ABI, so the tests get its readers as a library.
add_library(khub_device_code STATIC "${PROJECT_SOURCE_DIR}/plugins/cuda/fatbin.cpp"
            "${PROJECT_SOURCE_DIR}/plugins/rocm/offload_bundle.cpp")
target_link_libraries(khub_device_code PRIVATE fmt::fmt)
target_link_libraries(khub_device_code PUBLIC khub_plugin_sdk lz4 z zstd)

khub_unit_tests(device_code khub_device_code)
# The two plugins never meet elsewhere, so their private names may be the same.
set_target_properties(khub_device_code test_device_code PROPERTIES UNITY_BUILD OFF)
