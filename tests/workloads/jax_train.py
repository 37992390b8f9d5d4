"""A transformer trained with JAX at its default settings, under which XLA runs each step as CUDA graphs."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import worker

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, TOKENS = 8192, 1024, 16, 6, 16, 512


def initial_weights():
    random = np.random.default_rng(0)

    def matrix(rows, columns):
        return jnp.asarray(random.standard_normal((rows, columns), np.float32) / np.float32(rows**0.5))

    shapes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
    layers = [[matrix(*shape) for shape in shapes] for _ in range(LAYERS)]
    return {"embedding": matrix(VOCABULARY, WIDTH), "layers": layers, "head": matrix(WIDTH, VOCABULARY)}


def normalized(x):
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5)


def loss(weights, tokens):
    weights = jax.tree.map(lambda weight: weight.astype(jnp.bfloat16), weights)
    x = weights["embedding"][tokens[:, :-1]]
    for into, out_of, up, down in weights["layers"]:
        query, key, value = jnp.split((normalized(x) @ into).reshape(BATCH, TOKENS, 3 * HEADS, -1), 3, axis=2)
        x += jax.nn.dot_product_attention(query, key, value, is_causal=True).reshape(x.shape) @ out_of
        x += jax.nn.gelu(normalized(x) @ up) @ down
    chances = jax.nn.log_softmax((normalized(x) @ weights["head"]).astype(jnp.float32))
    return -jnp.take_along_axis(chances, tokens[:, 1:, None], -1).mean()


def descend(weights, tokens):
    value, slopes = jax.value_and_grad(loss)(weights, tokens)
    return jax.tree.map(lambda weight, slope: weight - 1e-3 * slope, weights, slopes), value


class Trainer(worker.Worker):
    def __init__(self):
        self.weights, self.descend = initial_weights(), jax.jit(descend)
        self.tokens = jnp.asarray(np.random.default_rng(1).integers(VOCABULARY, size=(BATCH, TOKENS + 1)))
        self.value = jnp.zeros(())
        for _ in range(3):
            self.step()

    def step(self):
        """The weights are not donated, so their addresses change, and XLA has to update its graphs.

        As in a loop that logs its loss, it waits for the step before, and so keeps one ahead of the GPU.
        """
        before = self.value
        self.weights, self.value = self.descend(self.weights, self.tokens)
        before.block_until_ready()

    def window(self, start, seconds):
        return worker.step_rate(self.step, start, seconds)

    def outcome(self, steps):
        """The hash of the weights after this many more steps."""
        for _ in range(steps):
            self.step()
        return {"hash": worker.digest(map(np.asarray, jax.tree.leaves(self.weights)))}


def main():
    parser = worker.options(__doc__)
    parser.add_argument("--deterministic", action="store_true", help="end with the same weights in every run")
    args = parser.parse_args()
    # Otherwise it takes three quarters of the card.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if args.deterministic:
        os.environ["XLA_FLAGS"] = "--xla_gpu_exclude_nondeterministic_ops=true --xla_gpu_autotune_level=0"
    Trainer().main(args)


if __name__ == "__main__":
    main()
