"""PyTorch's CPU tensors in reductions, against PyTorch's own arithmetic."""

import pytest

import mpjpy

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.threads(up_to=3)
dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


def network(rank, dtype):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(80, 80), nn.BatchNorm1d(80), nn.Linear(80, 80)).to(dtype)
    model[2].weight = model[0].weight
    random = torch.Generator().manual_seed(rank)
    for tensor in model.state_dict().values():
        tensor.copy_(torch.randint(100, tensor.shape, generator=random))
    model[1].num_batches_tracked.fill_(7)
    return model


@dtypes
@pytest.mark.parametrize("view", ["state_dict", "named_parameters"])
def test_a_model_is_averaged_into_itself(comm, view, dtype):
    models = [network(rank, dtype) for rank in range(comm.size)]
    states = [dict(getattr(model, view)()) for model in models]
    means = {key: torch.stack([s[key] for s in states]).double().mean(0) for key in states[0]}
    mine = states[comm.rank]
    assert comm.allreduce(mine, "mean", out=mine) is mine
    for key, tensor in dict(getattr(models[comm.rank], view)()).items():
        assert torch.equal(tensor, means[key].to(tensor.dtype))


@dtypes
def test_a_tensor_alone_is_an_input_and_an_out(comm, dtype):
    ramp = torch.arange(6, dtype=dtype).reshape(2, 3).T
    out = torch.zeros(2, 3, dtype=dtype).T
    assert comm.allreduce(ramp, out=out) is out
    assert torch.equal(out, ramp * comm.size)
    assert comm.allreduce(ramp[1, 1], "mean") == 4
    pair = out, torch.zeros(3, 2, dtype=torch.int32)
    assert comm.allreduce(ramp + comm.rank, "maxloc", out=pair)[0] is out
    assert (pair[1] == comm.size - 1).all()


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x]], ids=["alone", "in a list"])
def test_autograd_gives_no_gradient_from_overwritten_values(comm, wrap):
    weight = torch.ones(3, requires_grad=True)
    loss = (weight * weight).sum()
    assert comm.allreduce(wrap(loss)) == wrap(3 * comm.size)
    with pytest.raises(ValueError, match="autograd has recorded"):
        comm.allreduce(wrap(loss), out=wrap(loss))
    comm.allreduce(wrap(weight), out=wrap(weight))
    assert weight.tolist() == [comm.size] * 3
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@dtypes
def test_tensors_that_are_not_their_memory_are_refused(comm, dtype):
    ones = torch.ones(3, dtype=dtype)
    for odd in ones.to_sparse(), ones.to("meta"), ones._neg_view():
        with pytest.raises(mpjpy.UnsupportedTypeError, match=r"at \[1\]"):
            comm.allreduce([ones, odd])


@dtypes
def test_a_models_state_is_broadcast_into_the_others(comm, dtype):
    state = network(comm.rank, dtype).state_dict()
    comm.bcast(state, out=state)
    assert all(map(torch.equal, state.values(), network(0, dtype).state_dict().values()))
