import copy

import numpy as np
import pytest
import torch
from scipy import signal

from seqtheory.compression.layer import CompressedLayer
from seqtheory.core.errors import InputError
from seqtheory.core.stepping import stepped

STATES = [3, 0, 4, 1]


def random_layer(scale=1.0, dtype=torch.float64, **options):
    generator, layer = torch.Generator().manual_seed(0), CompressedLayer(STATES, dtype=dtype, **options)
    for weight in layer.parameters():
        weight.data = scale * torch.randn(weight.shape, generator=generator, dtype=dtype)
    return layer, torch.randn(2, 21, len(STATES), generator=generator, dtype=dtype)


@pytest.mark.parametrize("skip", [False, True])
def test_the_convolution_the_steps_and_their_gradients_agree(skip):
    layer, x = random_layer(skip=skip)
    outputs = layer(x), stepped(layer, x)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [*layer.parameters()]) for y in outputs))
    assert layer.step(None, x[:, 0])[1].shape == (2, sum(STATES))


def test_two_angles_are_the_reflection_coefficients_of_a_denominator():
    layer = CompressedLayer([2], dtype=torch.float64)
    layer.load_state_dict({"angles": torch.tensor([[-0.75, 1.5]]), "readout": torch.tensor([[1.0, 0.0]])})
    first, second = np.tanh([-0.75, 1.5])
    gain = np.sqrt((1 - first**2) * (1 - second**2))
    expected = signal.lfilter([gain], [1, first * (1 + second), second], np.eye(30)[0])
    assert layer.kernel(30)[0].detach().numpy() == pytest.approx(expected)


def test_no_weights_make_the_state_grow():
    layer, x = random_layer(scale=3.0)
    state = layer.step(None, x[:, 0])[1]
    for _ in range(30):
        before, state = state.norm(), layer.step(state, 0 * x[:, 0])[1]
        assert state.norm() <= before * (1 + 1e-14)


def test_it_takes_other_layouts_types_and_devices():
    layer, x = random_layer()
    torch.testing.assert_close(random_layer(channels_first=True)[0](x.mT).mT, layer(x))
    torch.testing.assert_close(layer(x.float()), layer(x).float())
    assert layer(x.bfloat16()).dtype == layer.step(None, x[:, 0].bfloat16())[0].dtype == torch.bfloat16
    assert copy.deepcopy(layer).to("meta").step(None, x[:, 0].to("meta"))[0].is_meta
    with pytest.raises(InputError, match="channels_first"):
        layer(x.mT)


class Step(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, state, x):
        return self.layer.step(state, x)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_it_exports_whole_and_as_a_step():
    from onnx.reference import ReferenceEvaluator

    layer, x = random_layer(dtype=torch.float32, skip=True)
    for module, inputs in ((layer, (x,)), (Step(layer), (torch.ones(2, sum(STATES)), x[:, 0].contiguous()))):
        batch = torch.export.Dim("batch")
        program = torch.export.export(module, inputs, dynamic_shapes=[{0: batch}] * len(inputs))
        more = [torch.cat([value, 2 * value]) for value in inputs]
        torch.testing.assert_close(program.module()(*more), module(*more))
        runner = ReferenceEvaluator(torch.onnx.export(module, inputs, verbose=False).model_proto)
        y = runner.run(None, {name: value.numpy() for name, value in zip(runner.input_names, inputs, strict=True)})[0]
        expected = module(*inputs) if module is layer else module(*inputs)[0]
        assert y == pytest.approx(expected.detach().numpy(), abs=1e-4)
