khub_layer(format)
