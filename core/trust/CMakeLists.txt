khub_layer(trust)
