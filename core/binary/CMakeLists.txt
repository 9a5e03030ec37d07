khub_layer(binary)
