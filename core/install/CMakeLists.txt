khub_layer(install)
