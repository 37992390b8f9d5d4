"""llama.cpp's server, kept busy with long prompts. It needs `llama-server` on PATH, and llama.cpp's `gguf` module.

The model has the Llama architecture, 2.7B random weights of 16 bits, and a made-up vocabulary.
"""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gguf
import numpy as np
import worker

VOCABULARY, WIDTH, HEADS, LAYERS, HIDDEN = 8192, 4096, 32, 12, 14336
PROMPT, REPLY = 4096, 16


def write_model(path):
    random, writer = np.random.default_rng(0), gguf.GGUFWriter(path, "llama")
    values = (random.standard_normal(HIDDEN * WIDTH + 4096, np.float32) * 0.02).astype(np.float16)

    def matrix(name, rows, columns):
        start = random.integers(4096)
        writer.add_tensor(f"{name}.weight", values[start : start + rows * columns].reshape(rows, columns))

    writer.add_context_length(2 * PROMPT)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_token_list(tokens + [f"w{index}" for index in range(len(tokens), VOCABULARY)])
    matrix("token_embd", VOCABULARY, WIDTH)
    matrix("output", VOCABULARY, WIDTH)
    norms = ["output_norm"]
    for layer in range(LAYERS):
        for name in "q", "k", "v", "output":
            matrix(f"blk.{layer}.attn_{name}", WIDTH, WIDTH)
        matrix(f"blk.{layer}.ffn_gate", HIDDEN, WIDTH)
        matrix(f"blk.{layer}.ffn_up", HIDDEN, WIDTH)
        matrix(f"blk.{layer}.ffn_down", WIDTH, HIDDEN)
        norms += f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Client(worker.Worker):
    def __init__(self, folder, fit):
        self.address, self.prompts = str(folder / "server.sock"), np.random.default_rng(1)
        write_model(folder / "model.gguf")
        placing = "-fit on -ub 512 -t 8" if fit else "-fit off -ngl 99 -ub 1024 -t 2"
        options = f"{placing} -c {2 * PROMPT} -np 1 -fa off --cache-ram 0 -lv 1".split()
        command = ["llama-server", "-m", folder / "model.gguf", "--host", self.address, *options]
        self.server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        while not Path(self.address).exists() or "error" in self.ask("GET", "/health"):
            assert self.server.poll() is None, "llama-server ended before it was ready"
            time.sleep(0.1)

    def ask(self, method, path, body=None):
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(self.address)
            connection.request(method, path, body and json.dumps(body))
            return json.load(connection.getresponse())

    def complete(self, prompt, count):
        request = {"prompt": prompt, "n_predict": count, "temperature": 0, "ignore_eos": True, "return_tokens": True}
        return self.ask("POST", "/completion", request | {"cache_prompt": False})["tokens"]

    def step(self):
        return self.complete(self.prompts.integers(300, VOCABULARY, PROMPT).tolist(), REPLY)

    def chat(self, seed):
        """The time to the first token of a reply to a short prompt, and then the whole reply."""
        prompt = np.random.default_rng(seed).integers(300, VOCABULARY, 64).tolist()
        began = time.monotonic()
        self.complete(prompt, 1)
        return {"first_token_s": time.monotonic() - began, "tokens": self.complete(prompt, REPLY)}

    def prepare(self):
        self.step()
        return {}

    def window(self, start, seconds):
        return worker.step_rate(self.step, start, seconds)

    def outcome(self, steps):
        """The hash of the tokens in this many more replies."""
        replies = np.array([self.step() for _ in range(steps)])
        assert len(np.unique(replies)) > steps, "the replies hardly vary, so their hash would prove nothing"
        return {"hash": worker.digest(replies)}


def main():
    parser = worker.options(__doc__)
    parser.add_argument("--fit", action="store_true", help="let the server choose how many layers go on the GPU")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        client = Client(Path(folder), args.fit)
        try:
            client.main(args)
        finally:
            # The idle server takes this as a request to shut down in order, which is safe under MPS too.
            client.server.terminate()
            client.server.wait()


if __name__ == "__main__":
    main()
