khub_layer(trust)
target_include_directories(khub_trust SYSTEM PRIVATE "${OPENSSL_INCLUDE_DIR}")
khub_embed(khub_trust embedded_trusted_root sigstore/trusted_root.json)
