"""Local training on a device: batching, gradients, optimizers and thermal throttling."""
