khub_layer(project)
