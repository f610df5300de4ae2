"""A trained model with its names, in one file. docs/reference/model-files.md has the format."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ssvmjax import saving
from ssvmjax.core.model import Model, Params
from ssvmjax.kernels import storing
from ssvmjax.kernels.functions import Kernel
from ssvmjax.named.encoder import Encoder, number_names
from ssvmjax.named.templates import Templates
from ssvmjax.storage import archive
from ssvmjax.storage.plain_values import from_json, to_json

_KIND, _FORMAT = "named model", 5
_RECORDS = ("settings", "certificate", "origin")


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamedModel:
    """All that a model file holds.

    Attributes:
        description: a built-in model as JSON values; None for a user's own.
        params: the parameters, as NumPy arrays.
        kernel_arrays: the landmarks and the rest of its feature map, if the model has a kernel.
        labels: the name of each label, if the model has labels.
        encoder: what makes the columns of ``params["weights"]``, if features have names.
        settings: the options that it was trained with.
        certificate: how training ended.
        origin: what the estimator or the command that wrote it needs beside.
        then: a model that works on this one's answers, as a parser's classifier of relations does.
    """

    description: Mapping[str, Any] | None
    params: Params
    kernel_arrays: Mapping[str, NDArray[Any]] = dataclasses.field(default_factory=dict)
    labels: list[Any] | None = None
    encoder: Encoder | None = None
    settings: Mapping[str, Any]
    certificate: Mapping[str, Any]
    origin: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    then: "NamedModel | None" = None

    @property
    def structure(self) -> str | None:
        """The name of the model's class, such as ``"Chain"``."""
        return None if self.description is None else self.description["class"]

    def with_settings(self, **settings: Any) -> Self:
        """The same, with more settings on record."""
        return dataclasses.replace(self, settings={**self.settings, **settings})

    def build_model(self, path: archive.PathLike, kernel: Kernel | None = None) -> Any:
        """The model itself; None for a user's own. Errors name `path`."""
        header, arrays = saving.to_stored(None, self.params)
        header["model"] = self.description
        if self.description and "feature_map" in self.description:
            header["feature_map"] = self.description["feature_map"]
        return saving.from_stored(path, header, {**arrays, **self.kernel_arrays}, kernel=kernel)[0]

    def build_params(self, path: archive.PathLike, like: Params) -> Params:
        """The parameters in the containers of `like`, whose shapes they must have."""
        return saving.from_stored(path, *saving.to_stored(None, self.params), like)[1]

    def save(self, path: archive.PathLike) -> None:
        """Write the file. An earlier one is replaced only once the new one is whole."""
        archive.write(path, _KIND, *self._to_stored(""), _FORMAT)

    @classmethod
    def load(cls, path: archive.PathLike) -> Self:
        """Read the file. Nothing in it is imported or run."""
        header, packed = archive.read(path, _KIND)
        with archive.reporting_damage(path):
            return cls._from_stored(path, header, packed, "")

    def _to_stored(self, prefix: str) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The header, and the arrays with `prefix` before their names."""
        named = self._drop_unused_features()
        header, arrays = saving.to_stored(None, named.params)
        arrays |= named.kernel_arrays
        _require_finite(arrays)
        header["model"] = named.description
        header["shapes"] = {name: array.shape for name, array in arrays.items()}
        header["labels"] = named.labels and [to_json(label) for label in named.labels]
        header["features"] = named.encoder and _describe_encoder(named.encoder)
        for record in _RECORDS:
            header[record] = {key: to_json(v) for key, v in getattr(named, record).items()}
        packed = _leave_out_zeros({prefix + name: array for name, array in arrays.items()})
        header["then"], more = self.then._to_stored(prefix + "then.") if self.then else (None, {})
        return header, packed | more

    @classmethod
    def _from_stored(
        cls, path: archive.PathLike, header: Any, packed: Mapping[str, NDArray[Any]], prefix: str
    ) -> Self:
        shapes = dict(header["shapes"])
        arrays = {name: _put_back_zeros(packed, prefix + name, shapes[name]) for name in shapes}
        _require_finite(arrays)
        records = {
            record: {key: from_json(value) for key, value in dict(header[record]).items()}
            for record in _RECORDS
        }
        named = cls(
            description=header["model"],
            params=saving.from_stored(path, header | {"model": None}, arrays)[1],
            kernel_arrays=_keep_kernel_arrays(arrays),
            labels=header["labels"] and [from_json(label) for label in header["labels"]],
            encoder=header["features"] and _build_encoder(header["features"]),
            then=header["then"]
            and cls._from_stored(path, header["then"], packed, prefix + "then."),
            **records,
        )
        named._require_a_name_for_each_weight()
        return named

    def _drop_unused_features(self) -> Self:
        if self.encoder is None or self.description is None:
            return self
        weights = self.params["weights"]
        is_used: Any = np.atleast_2d(weights).any(axis=0)
        is_used[0] |= not is_used.any()  # a model needs a feature
        names = (name for name, column in self.encoder.vocabulary.items() if is_used[column])
        fields = self.description["fields"] | {"n_features": int(is_used.sum())}
        return dataclasses.replace(
            self,
            description={**self.description, "fields": fields},
            params=self.params | {"weights": weights[..., is_used]},
            encoder=dataclasses.replace(self.encoder, vocabulary=number_names(names)),
        )

    def _require_a_name_for_each_weight(self) -> None:
        if self.encoder and len(self.encoder.vocabulary) != self.params["weights"].shape[-1]:
            raise ValueError("its weights do not fit its features")
        if self.structure in ("Chain", "Multiclass") and self.labels is not None:
            rows = {len(leaf) for leaf in self.params.values()}
            if rows != {len(set(self.labels))}:
                raise ValueError("its weights do not fit its labels")


def describe(model: Model, params: Params) -> dict[str, Any]:
    """The fields of a `NamedModel` that stand for a model with these parameters."""
    header, arrays = saving.to_stored(model, params)
    fields = {"description": header["model"], "params": params}
    if header["model"] is not None and "feature_map" in header:
        header["model"]["feature_map"] = header["feature_map"]
        fields["kernel_arrays"] = _keep_kernel_arrays(arrays)
    return fields


def _keep_kernel_arrays(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name: array for name, array in arrays.items() if name.startswith(storing.PREFIX)}


def _describe_encoder(encoder: Encoder) -> dict[str, Any]:
    return {
        "names": list(encoder.vocabulary),
        "templates": encoder.templates and encoder.templates.lines,
        "decode_keys": encoder.decode_keys,
    }


def _build_encoder(stored: Mapping[str, Any]) -> Encoder:
    templates = stored["templates"] and Templates(stored["templates"])
    return Encoder(number_names(stored["names"]), templates, stored["decode_keys"])


def _require_finite(arrays: Mapping[str, NDArray[Any]]) -> None:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")


def _leave_out_zeros(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Each array as a bit for each entry, and the entries whose bit says that they are not 0."""
    packed = {}
    for name, array in arrays.items():
        is_stored = array != 0
        packed[f"{name}.mask"], packed[f"{name}.values"] = np.packbits(is_stored), array[is_stored]
    return packed


def _put_back_zeros(packed: Mapping[str, NDArray[Any]], name: str, shape: list[int]) -> Any:
    mask, values, size = packed[f"{name}.mask"], packed[f"{name}.values"], math.prod(shape)
    if mask.size != -(-size // 8):
        raise ValueError(f"{name} claims the shape {shape}, but has a mask of another size")
    array = np.zeros(size, values.dtype)
    array[np.unpackbits(mask, count=size).view(bool)] = values
    return array.reshape(shape)
