"""Warping a chunk's pictures: draw each one's mixture of fields and, after a product, resample."""

from __future__ import annotations

from ranvier.engines.codegen.control import loop
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix
from ranvier.engines.codegen.values import Value
from ranvier.engines.cpu.kernels.draws import draws, row_key
from ranvier.engines.cpu.kernels.job import Step
from ranvier.formulas import distortion


def draw_mixtures(v: Vectors, /, step: Step, *, seed: Value, fields: Value, out: Matrix) -> None:
    for row in loop(step.begin, step.end):
        key = row_key(step, seed, distortion.STREAM, row)
        for field in loop(0, fields, v.lanes):
            out.row(row)[field] = distortion.coefficient(draws(v, key, field).to(v.real))


def resample(
    v: Vectors,
    /,
    step: Step,
    *,
    pictures: Matrix,
    places: Matrix,
    height: Value,
    width: Value,
    out: Matrix,
) -> None:
    pixels = height * width
    for row in loop(step.begin, step.end):
        picture, place = pictures.row(row), places.row(row)
        for column in loop(0, pixels, v.lanes):
            out.row(row)[column] = distortion.resample(
                lambda index, picture=picture: picture.gather(index.to("i32")),  # type: ignore[misc]
                lambda number: number.to("i32").to(v.real),
                place.vector(column),
                place.vector(pixels + column),
                height=height.to(v.real),
                width=width.to(v.real),
            )
