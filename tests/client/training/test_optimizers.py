"""Tests of the optimizers against Keras's."""

import numpy as np
import pytest

from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe
from wordfleet_client.training.optimizers import create_optimizer


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_steps_match_keras(name):
    import keras

    optimizer = create_optimizer(
        ClientConfig.from_recipe(
            Recipe.load().with_overrides(optimizer=name, device_rate=0.1, device_momentum=0.9)
        )
    )
    keras_optimizer = (
        keras.optimizers.Adam(0.1) if name == "adam" else keras.optimizers.SGD(0.1, 0.9)
    )
    tensor, *gradients = np.random.default_rng(0).standard_normal((6, 3, 2), np.float32)
    variable = keras.Variable(tensor.copy())
    for gradient in gradients:
        keras_optimizer.apply([keras.ops.convert_to_tensor(gradient.copy())], [variable])
        optimizer.apply_gradient("word_vectors", tensor, np.arange(3), gradient)
    np.testing.assert_allclose(tensor, variable.numpy(), atol=1e-5)
