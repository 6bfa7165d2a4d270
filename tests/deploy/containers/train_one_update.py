"""Train on the model and text in /work, and write the update there. Runs in the client image."""

import platform
import sys
from pathlib import Path

import numpy as np

import wordfleet_client.app
import wordfleet_client.transport  # noqa: F401 (loads Flower's compiled libraries)
from wordfleet.data.tokenizer import tokenize
from wordfleet.model.artifact import Model
from wordfleet.model.weights import split_tensors
from wordfleet.protocol import compression
from wordfleet.protocol.client_config import ClientConfig
from wordfleet.recipe import Recipe
from wordfleet.tls.certificate_authority import CertificateAuthority
from wordfleet_client.training.batches import pack_sequences
from wordfleet_client.training.trainer import Trainer

work_directory = Path("/work")
CertificateAuthority(Path("/tmp/keys")).issue_device_identity("pi").create_ssl_context(server=False)
recipe, model = Recipe.load(), Model.load(work_directory)
tokens = model.vocabulary.encode_tokens(tokenize((work_directory / "text.txt").read_text()))
weights = model.weights.copy()
trainer = Trainer(
    model.graphs["train"], ClientConfig.from_recipe(recipe), model.frequencies, core_count=2
)
rng = np.random.default_rng(0)
for batch in pack_sequences(tokens, recipe.batch_size, recipe.window)[:3]:
    trainer.train_step(split_tensors(model.layout, weights), batch, rng)
(work_directory / sys.argv[1]).write_bytes(compression.encode_vector(weights - model.weights))
print(platform.machine())
