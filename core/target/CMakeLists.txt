khub_layer(target)
