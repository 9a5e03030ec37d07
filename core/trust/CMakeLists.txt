khub_layer(trust)
khub_embed(khub_trust embedded_trusted_root sigstore/trusted_root.json)
