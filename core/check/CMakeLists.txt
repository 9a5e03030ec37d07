khub_layer(check)
