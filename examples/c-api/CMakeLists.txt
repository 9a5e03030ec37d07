cmake_minimum_required(VERSION 3.18)
project(call_rms_norm LANGUAGES C)

find_package(khub 0.1 REQUIRED)

add_executable(call_rms_norm main.c memory.c)
target_compile_features(call_rms_norm PRIVATE c_std_99)
target_link_libraries(call_rms_norm PRIVATE khub::khub m ${CMAKE_DL_LIBS})
