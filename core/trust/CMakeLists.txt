khub_layer(trust)
target_link_libraries(khub_trust PRIVATE OpenSSL::Crypto)
# Use the OpenSSL 3.0 API: later versions deprecate functions that have no replacement in 3.0.
# OPENSSL_NO_FILENAMES keeps OpenSSL's macros from putting our source paths into the program.
target_compile_definitions(khub_trust PRIVATE OPENSSL_API_COMPAT=30000 OPENSSL_NO_FILENAMES)
khub_embed(khub_trust embedded_trusted_root sigstore/trusted_root.json)
