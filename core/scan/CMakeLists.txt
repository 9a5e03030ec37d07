khub_layer(scan)
