khub_layer(workflow)
