"""Data-parallel training of a small neural network, whose parameters are a dict of arrays.

Each rank takes its part of every batch, and one call averages the gradients and the loss.
Run it with `mpiexec -n 4 python examples/training.py`.
"""

from typing import Any

import numpy as np

import mpjpy

Parameters = dict[str, dict[str, np.ndarray]]


def spirals(count: int = 600) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy points on three spirals, and the spiral of each."""
    random = np.random.default_rng(0)
    labels, radii = random.integers(3, size=count), random.uniform(0.1, 1, count)
    angles = 2 * np.pi * labels / 3 + 4 * radii + random.normal(0, 0.15, count)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), labels


def initial_parameters(width: int = 32) -> Parameters:
    random = np.random.default_rng(1)
    return {
        "hidden": {"weight": random.normal(size=(2, width)), "bias": np.zeros(width)},
        "output": {"weight": random.normal(0, 0.1, (width, 3)), "bias": np.zeros(3)},
    }


def forward(model: Parameters, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hidden layer, and the probability of each class."""
    hidden = np.tanh(points @ model["hidden"]["weight"] + model["hidden"]["bias"])
    scores = hidden @ model["output"]["weight"] + model["output"]["bias"]
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return hidden, odds / odds.sum(1, keepdims=True)


def backward(
    model: Parameters, points: np.ndarray, labels: np.ndarray, weight: float
) -> dict[str, Any]:
    """Return the cross-entropy and its gradients, to which each point adds with that `weight`."""
    hidden, chances = forward(model, points)
    loss = -weight * np.log(chances[np.arange(len(labels)), labels]).sum()
    outer = weight * (chances - np.eye(3)[labels])
    inner = outer @ model["output"]["weight"].T * (1 - hidden**2)
    gradients = {
        "hidden": {"weight": points.T @ inner, "bias": inner.sum(0)},
        "output": {"weight": hidden.T @ outer, "bias": outer.sum(0)},
    }
    return {"loss": loss, "gradients": gradients}


def train(
    comm: mpjpy.Comm, points: np.ndarray, labels: np.ndarray, steps: int = 400, batch: int = 100
) -> tuple[Parameters, float]:
    """Return the model, which has the same bits on every rank, and the last batch's loss."""
    model = comm.bcast(initial_parameters() if comm.rank == 0 else None)
    random = np.random.default_rng(2)  # so all ranks draw the same batches
    for _ in range(steps):
        mine = random.choice(len(points), batch)[comm.rank :: comm.size]
        # Parts may be uneven, so every point is weighed by the size of an average part.
        step = backward(model, points[mine], labels[mine], comm.size / batch)
        comm.allreduce(step, "mean", out=step)
        for layer, gradients in step["gradients"].items():
            for name, gradient in gradients.items():
                model[layer][name] -= 0.8 * gradient
    return model, step["loss"]


def main(comm: mpjpy.Comm) -> None:
    points, labels = spirals()
    model, loss = train(comm, points, labels)
    mine = slice(comm.rank, None, comm.size)
    hits = forward(model, points[mine])[1].argmax(1) == labels[mine]
    tally = comm.reduce({"right": hits.sum(), "seen": len(hits)})
    if comm.rank == 0:
        print(f"loss: {loss:.9f}, accuracy: {tally['right'] / tally['seen']:.4f}")


if __name__ == "__main__":
    main(mpjpy.world())
