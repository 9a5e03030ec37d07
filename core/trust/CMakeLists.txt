khub_layer(trust)
target_link_libraries(khub_trust PRIVATE OpenSSL::Crypto)
# Later versions deprecate functions for which OpenSSL 3.0 has no replacement. Its macros would
# also put the paths of our sources into the program.
target_compile_definitions(khub_trust PRIVATE OPENSSL_API_COMPAT=30000 OPENSSL_NO_FILENAMES)
khub_embed(khub_trust embedded_trusted_root sigstore/trusted_root.json)
