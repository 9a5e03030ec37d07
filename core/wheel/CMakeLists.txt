khub_layer(wheel)
target_link_libraries(khub_wheel PRIVATE OpenSSL::Crypto)
