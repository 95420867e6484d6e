"""The model file: a ZIP of one JSON header and raw arrays. docs/model-file.md is the format."""

import io
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpuboost.data.columns import Kind
from gpuboost.data.features import NO_KEYS, Encoding, Features
from gpuboost.data.schema import Schema
from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.model.validation import check_model, require
from gpuboost.objectives.links import Link

FORMAT, VERSION = "gpuboost model", 1
HEADER = "header.json"
FOREST_ARRAYS = {
    "base_scores": "<f8",
    "n_splits": "<i4",
    "parent": "<i4",
    "feature": "<i4",
    "is_category": "?",
    "threshold": "<f8",
    "missing_left": "?",
    "gain": "<f8",
    "leaf_values": "<f8",
    "leaf_cover": "<f8",
}
ARRAYS = FOREST_ARRAYS | {"encoding_tables": "<f4", "encoding_keys": "<i8"}
# Whatever a wrong type or a missing key in a foreign header can raise on the way.
UNREADABLE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class ModelFileError(ValueError):
    """The file is not a model that this version can open."""


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """A new file that takes `path`'s place once it is whole and on disk, and otherwise vanishes."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_model(path: str | os.PathLike, model: Model, estimator: dict[str, Any]) -> None:
    schema, encodings = model.features.schema, model.features.encodings
    header = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": estimator,
        "link": {"name": model.link.name, "ranks": model.link.ranks},
        "names": schema.names,
        "has_text_names": schema.has_text_names,
        "kinds": schema.kinds,
        "levels": schema.levels,
        "encodings": [
            {"columns": e.columns, "statistic": e.statistic, "length": len(e.table)}
            for e in encodings
        ],
    }
    arrays = {name: getattr(model.forest, name) for name in FOREST_ARRAYS}
    arrays["encoding_tables"] = np.concatenate([[], *(encoding.table for encoding in encodings)])
    arrays["encoding_keys"] = np.concatenate([NO_KEYS, *(encoding.keys for encoding in encodings)])
    members = {HEADER: json.dumps(header).encode()}
    members |= {name: array.astype(ARRAYS[name]).tobytes() for name, array in arrays.items()}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:  # on disk, each member would seek
        for name in list(members):
            archive.writestr(zipfile.ZipInfo(name), members.pop(name))  # undated, so reproducible
    with replacing(path) as file:
        file.write(packed.getbuffer())


@contextmanager
def reading_model(path: str | os.PathLike) -> Iterator[tuple[Model, dict[str, Any]]]:
    """Yield the model and the estimator's part of the header, whose faults count as damage too."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header, arrays = _read_members(archive, os.fstat(file.fileno()).st_size, path)
            model = _build_model(header, arrays)
            check_model(model)
            yield model, header["estimator"]
        except ModelFileError:
            raise
        except UNREADABLE as error:
            raise ModelFileError(
                f"{path} is damaged, or is not a gpuboost model: {error}. Save or copy it again."
            ) from error


def _read_members(
    archive: zipfile.ZipFile, file_size: int, path: str | os.PathLike
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    def read(name: str) -> bytes:
        member = archive.getinfo(name)
        # With nothing compressed, no member can be larger than the file.
        is_plain = member.compress_type == zipfile.ZIP_STORED
        require(is_plain and member.compress_size <= file_size, f"{name} is not stored plainly")
        return archive.read(member)

    header = json.loads(read(HEADER))
    require(header["format"] == FORMAT and header["version"] >= 1, "it has another format")
    if header["version"] > VERSION:
        raise ModelFileError(
            f"{path} has format version {header['version']}, from a newer gpuboost. This one reads "
            f"up to version {VERSION}: upgrade it."
        )
    arrays = {}
    for name, dtype in ARRAYS.items():
        stored = np.frombuffer(read(name), np.uint8 if dtype == "?" else dtype)
        arrays[name] = stored.astype(np.dtype(dtype).newbyteorder("="))
    return header, arrays


def _build_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    schema = Schema(
        header["names"],
        bool(header["has_text_names"]),
        [Kind(kind) for kind in header["kinds"]],
        {int(column): levels for column, levels in header["levels"].items()},
    )
    tables, all_keys, encodings = arrays.pop("encoding_tables"), arrays.pop("encoding_keys"), []
    for entry in header["encodings"]:
        columns, length = tuple(entry["columns"]), entry["length"]
        table, tables = tables[:length], tables[length:]
        require(len(table) == length, "an encoding's table is cut short")
        keys, all_keys = np.split(all_keys, [length - 1 if len(columns) > 1 else 0])
        encodings.append(Encoding(columns, str(entry["statistic"]), table, keys))
    require(len(tables) == len(all_keys) == 0, "the encodings' lengths do not add up")
    arrays["leaf_values"] = arrays["leaf_values"].reshape(-1, len(arrays["base_scores"]))
    link = Link(header["link"]["name"], tuple(header["link"]["ranks"]))
    return Model(Features(schema, encodings), Forest(**arrays), link)
