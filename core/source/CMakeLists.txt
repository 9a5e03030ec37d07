khub_layer(source)
