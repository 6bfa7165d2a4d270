"""The recurrent network, an implementation of `ModelSpec`."""
