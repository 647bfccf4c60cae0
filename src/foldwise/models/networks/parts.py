"""A frozen part of a backbone as a Keras model, and its conversion for OpenVINO."""

from functools import lru_cache
from pathlib import Path

from foldwise.models.networks.framework import ON_GPU, hushed, keras, precision
from foldwise.models.networks.loaders import load_trunk
from foldwise.models.weights import Pretrained

_shared_trunk = lru_cache(maxsize=1)(load_trunk)


def frozen_part(source: Pretrained, part: str, height: int, width: int) -> keras.Model:
    """`part` names a method of `Trunk`. `upper` starts from activations, and the others from pixels."""
    with precision(source.backbone.half):
        trunk = _shared_trunk(source, height, width)
        inputs = keras.Input((height, width, 3))
        if part == "upper":
            inputs = keras.Input(trunk.lower(inputs).shape[1:])
        model = keras.Model(inputs, getattr(trunk, part)(inputs))
    model.jit_compile = "auto" if ON_GPU else False
    return model


def convert(model: keras.Model, batch: int, folder: Path) -> None:
    import openvino
    import tensorflow

    traced = tensorflow.function(lambda inputs: model(inputs, training=False), autograph=False)
    with hushed():
        graph = traced.get_concrete_function(tensorflow.TensorSpec((batch, *model.input_shape[1:])))
        converted = openvino.convert_model(graph)
    # Tracing leaves the results of shape checks among the outputs.
    wanted = max(converted.outputs, key=lambda output: len(output.get_partial_shape()))
    folder.mkdir()
    openvino.save_model(openvino.Model([wanted], converted.get_parameters()), folder / "model.xml", False)
