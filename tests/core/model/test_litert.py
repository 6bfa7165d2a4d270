"""Tests of the LiteRT behavior that wordfleet depends on."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import ModelT

from tests.support import ROOT
from wordfleet import WordfleetError
from wordfleet.model.artifact import Model
from wordfleet.model.litert import LiteRTGraph

MODEL = Model.load(ROOT / "tests/stored/0.1/run")


@pytest.mark.parametrize("name", ["train", "score", "predict"])
@pytest.mark.parametrize("batch_size", [None, 3])
def test_invoke_overwrites_only_state_inputs(name, batch_size):
    graph, rng = LiteRTGraph(MODEL.graphs[name], batch_size), np.random.default_rng(0)
    expected_inputs = {}
    for key in (key for key in graph.input_names if not key.startswith("state_")):
        graph[key][...] = rng.random(graph[key].shape)
        expected_inputs[key] = graph[key].copy()
    graph.invoke()
    assert all(np.array_equal(graph[key], value) for key, value in expected_inputs.items())


def test_graph_from_newer_converter_raises_upgrade_error():
    newer_graph, builder = ModelT.InitFromPackedBuf(MODEL.graphs["predict"]), flatbuffers.Builder()
    newer_graph.operatorCodes[0].version = 99
    builder.Finish(newer_graph.Pack(builder), b"TFL3")
    with pytest.raises(WordfleetError, match=r"version '99'\)\. If a newer .* upgrade"):
        LiteRTGraph(bytes(builder.Output()))


def test_truncated_graph_raises_error():
    with pytest.raises(WordfleetError, match=r"not a valid .* restore the model"):
        LiteRTGraph(MODEL.graphs["predict"][:1000])
