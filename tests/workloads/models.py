"""The models behind the workloads: real architectures, seeded random weights, no downloads."""

import torch

VOCABULARY = 50304
# Steps of matrix products alone: how often, and the sizes m, k and n of each.
PRODUCTS = {
    "matmul": (32, [(8192, 8192, 8192)]),
    # From 1 to 6 ms, under one kernel's name and shape.
    "uneven": (3, [(16384, 4096, 6144), (16384, 4096, 4096), (16384, 4096, 28672), (16384, 14336, 4096)]),
}


def _network(name):
    torch.manual_seed(0)
    if name == "resnet50":
        import torchvision

        return torchvision.models.resnet50().to(memory_format=torch.channels_last).cuda()
    layer = torch.nn.TransformerEncoderLayer(
        768, 12, 3072, activation="gelu", batch_first=True, norm_first=name == "gpt2"
    )
    body = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    head = torch.nn.Linear(768, VOCABULARY if name == "gpt2" else 2)
    return torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, 768), body, head).cuda()


def _batch(name, size, tokens):
    if name == "resnet50":
        return torch.randn(size, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    return torch.randint(VOCABULARY, (size, tokens), device="cuda")


def captured(function):
    """Warm `function` up, capture it, and return a function that replays it and gives its output."""
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        output = function()
    torch.cuda.synchronize()

    def replay():
        graph.replay()
        return output

    # The graph reads the function's tensors, which must outlive it.
    replay.function = function
    return replay


def build_inference(name):
    """The input batch, and a function that answers it."""
    torch.set_grad_enabled(False)
    network = _network(name).half().eval()
    batch = _batch(name, 8, 384)
    batch = batch.half() if batch.is_floating_point() else batch
    for _ in range(10):
        network(batch)
    torch.cuda.synchronize()
    return batch, lambda: network(batch)


def _products(name):
    count, shapes = PRODUCTS[name]
    widest = max(max(shape) for shape in shapes)
    values = torch.randn(widest * widest, device="cuda", dtype=torch.bfloat16)
    pairs = [(values[: m * k].view(m, k), values[: k * n].view(k, n)) for m, k, n in shapes]

    def multiply():
        for left, right in pairs * count:
            left @ right

    return multiply


def _compiled(size):
    """Four transformer layers, whose forward and backward passes `torch.compile` turns into graphs."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, 0, "gelu", batch_first=True, norm_first=True)
    network = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda()
    batch = torch.randn(size, 1024, 1024, device="cuda")
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9)

    @torch.compile(mode="reduce-overhead")
    def loss(batch):
        with torch.autocast("cuda", torch.bfloat16):
            return network(batch).float().square().mean()

    def step():
        torch.compiler.cudagraph_mark_step_begin()
        loss(batch).backward()
        optimizer.step()
        optimizer.zero_grad()

    for _ in range(3):
        step()
    return step, list(network.parameters())


def build_training(name, size=None):
    """A function that makes one step, and the weights that it changes."""
    if name in PRODUCTS:
        return _products(name), []
    if name == "long":
        import long_kernels

        return long_kernels.build(), []
    if name == "compiled":
        return _compiled(size or 16)
    network = _network(name)
    batch = _batch(name, size or (128 if name == "resnet50" else 16), 512)
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9)

    def step(batch=batch):
        with torch.autocast("cuda", torch.bfloat16):
            loss = network(batch).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    # Loads the libraries without taking the memory of a whole batch.
    step(batch[:2])
    return step, list(network.parameters())
