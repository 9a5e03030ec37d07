khub_layer(trust)
target_link_libraries(khub_trust PRIVATE OpenSSL::Crypto)
khub_embed(khub_trust embedded_trusted_root sigstore/trusted_root.json)
