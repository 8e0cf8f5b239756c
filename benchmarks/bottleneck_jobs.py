"""The jobs of bottlenecks.py. Each is a generator that yields after every step, for ever."""

import os
import sys
import time

import torch

DEVICE = os.environ.get("BOTTLENECK_DEVICE", "cuda")
SIDE = 8192 if DEVICE == "cuda" else 64
ELEMENTS = SIDE * SIDE * 4  # 1 GiB of fp32


def matmuls(dtype, count=8):
    a, b = (torch.randn(SIDE, SIDE, device=DEVICE, dtype=dtype) for _ in range(2))
    while True:
        for _ in range(count):
            product = a @ b
        yield product[0, 0].item()


def matmul_half():
    return matmuls(torch.float16)


def matmul_fp32():
    torch.set_float32_matmul_precision("highest")
    return matmuls(torch.float32)


def elementwise():
    values = torch.randn(ELEMENTS, device=DEVICE)
    while True:
        for _ in range(50):
            values.mul_(-1)
        yield values[0].item()


def tiny_graph():
    values, graph = torch.zeros(32, device=DEVICE), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(1000):
            values.add_(1)
    while True:
        graph.replay()
        yield values[0].item()


def item():
    layer, state = torch.nn.Linear(16, 16).to(DEVICE), torch.randn(16, device=DEVICE)
    while True:
        yield layer(state).argmax().item()


def upload(pinned):
    on_host, on_gpu = torch.ones(ELEMENTS, pin_memory=pinned), torch.empty(ELEMENTS, device=DEVICE)
    while True:
        yield on_gpu.copy_(on_host)[0].item()


def upload_pinned():
    return upload(pinned=True)


def upload_pageable():
    return upload(pinned=False)


class CostlySamples(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            yield torch.tensor(float(sum(number * number for number in range(3_000_000))))


def loaded(workers):
    steps = matmuls(torch.float16, count=1)
    for sample in torch.utils.data.DataLoader(CostlySamples(), num_workers=workers):
        sample.to(DEVICE)
        yield next(steps)


def two_workers():
    return loaded(2)


def six_workers():
    return loaded(6)


def checkpoints():
    weights = torch.randn(ELEMENTS // 2, device=DEVICE)
    for step in matmuls(torch.float16, count=100):
        with open("checkpoint.pt", "wb") as file:
            torch.save(weights, file)
            os.fsync(file.fileno())
        yield step


def sleep():
    for step in matmuls(torch.float16):
        time.sleep(0.3)
        yield step


def spin():
    values = torch.zeros(1, device=DEVICE)
    yield
    torch.cuda._sleep(10**13)  # clock cycles: over an hour
    yield values.item()


def idle():
    values = torch.zeros(ELEMENTS, device=DEVICE)
    while True:
        yield values
        time.sleep(3600)


if __name__ == "__main__":
    steps = globals()[sys.argv[1]]()
    next(steps)
    print("running", flush=True)
    for _ in steps:
        pass
