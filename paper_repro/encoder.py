"""Vectors for words and mentions from a frozen BERT (Devlin et al. 2019), run in JAX.

It needs the `encoder` extra. Hugging Face's own library has no JAX models, so this file holds the
forward pass. Shapes: T word pieces, H the encoder's width, M mentions.
"""

import functools
import hashlib
import itertools
import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from ssvmjax.datasets import Document

WINDOW = 256  # word pieces that the encoder reads at once, with its two markers


class Encoder:
    """A BERT, by its name on Hugging Face or by a folder that holds its three files."""

    def __init__(self, name: str) -> None:
        def locate(file: str) -> str:
            return str(Path(name, file)) if Path(name).is_dir() else hf_hub_download(name, file)

        self.config = json.loads(Path(locate("config.json")).read_text())
        if (kind := (self.config["model_type"], self.config["hidden_act"])) != ("bert", "gelu"):
            raise ValueError(f"{name} is a {kind[0]} with {kind[1]}, but must be a bert with gelu")
        tokenizer = Tokenizer.from_file(locate("tokenizer.json"))
        tokenizer.padding = tokenizer.truncation = None
        self.tokenizer = tokenizer.compile()
        self.weights = {
            # Older files call a layer norm's weight and bias gamma and beta.
            key.removeprefix("bert.").replace("gamma", "weight").replace("beta", "bias"): value
            for key, value in load_file(locate("model.safetensors")).items()
        }
        self.weights = jax.device_put(self.weights)

    def encode(self, words: list[str], depth: float) -> np.ndarray:
        """``(words, H)`` the mean of each word's pieces, after this share of the layers."""
        pieces = [self.tokenizer.encode(word, add_special_tokens=False).ids for word in words]
        ids, counts = list(itertools.chain(*pieces)), np.array(list(map(len, pieces)))
        windows = np.array_split(ids, -(-len(ids) // (WINDOW - 2)))
        vectors = np.concatenate([self.read_window(window, depth)[1:-1] for window in windows])
        totals = np.zeros((len(words), vectors.shape[1]), np.float32)
        np.add.at(totals, np.repeat(np.arange(len(words)), counts), vectors)
        return totals / counts.clip(1)[:, None]

    def read_window(self, ids: Any, depth: float) -> np.ndarray:
        """``(T + 2, H)`` the vectors of these pieces, between those of the two markers."""
        config, (first, last) = self.config, self.tokenizer.encode("").ids
        n_layers, length = round(depth * config["num_hidden_layers"]), len(ids) + 2
        window = np.pad([first, *ids, last], (0, WINDOW - length))
        sizes = n_layers, config["num_attention_heads"], config["layer_norm_eps"]
        return np.asarray(_run_bert(self.weights, window, length, *sizes))[:length]


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _run_bert(
    weights: Any, ids: jax.Array, length: int, n_layers: int, n_heads: int, epsilon: float
) -> jax.Array:
    """``(T, H)`` the output of the first `n_layers` layers, for ids that are padded."""

    def linear(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"][None, :]

    def normalize(name: str, x: jax.Array) -> jax.Array:
        scale, shift = (weights[f"{name}.LayerNorm.{part}"][None, :] for part in ("weight", "bias"))
        return jax.nn.standardize(x, epsilon=epsilon) * scale + shift

    size = len(ids)
    x = weights["embeddings.word_embeddings.weight"][ids]
    x += weights["embeddings.position_embeddings.weight"][:size]
    x = normalize("embeddings", x + weights["embeddings.token_type_embeddings.weight"][:1])
    is_real = (jnp.arange(size) < length)[None, None, :]
    for layer in (f"encoder.layer.{number}" for number in range(n_layers)):
        query, key, value = (
            linear(f"{layer}.attention.self.{role}", x).reshape(size, n_heads, -1)
            for role in ("query", "key", "value")
        )
        attended = jax.nn.dot_product_attention(query, key, value, mask=is_real).reshape(size, -1)
        x += linear(f"{layer}.attention.output.dense", attended)
        x = normalize(f"{layer}.attention.output", x)
        hidden = jax.nn.gelu(linear(f"{layer}.intermediate.dense", x), approximate=False)
        x = normalize(f"{layer}.output", x + linear(f"{layer}.output.dense", hidden))
    return x


def embed_mentions(name: str, documents: list[Document], depth: float, cache: Path) -> list[Any]:
    """For each document, ``(M, 3, H)`` each mention's first word, its last, and the mean of all.

    The folder `cache` keeps them, so the encoder is loaded only for a document that is new.
    """
    cache.mkdir(parents=True, exist_ok=True)
    load_encoder, embeddings = functools.cache(Encoder), []
    for document in documents:
        about = repr((name, depth, WINDOW, document.sentences, document.mentions))
        path = cache / f"{hashlib.sha256(about.encode()).hexdigest()[:20]}.npy"
        if not path.exists():
            words = [word for sentence in document.sentences for word in sentence]
            vectors = load_encoder(name).encode(words, depth)
            starts = np.cumsum([0, *map(len, document.sentences)])
            spans = (vectors[starts[s] + a : starts[s] + b] for s, a, b in document.mentions)
            unfinished = path.with_suffix(".unfinished.npy")
            np.save(
                unfinished, np.array([(v[0], v[-1], v.mean(axis=0)) for v in spans], np.float16)
            )
            unfinished.replace(path)
        embeddings.append(np.load(path))
    return embeddings
