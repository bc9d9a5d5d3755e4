"""Running an exported model in ONNX Runtime or from a C program, as a user would."""

import json
import re
import shutil
import struct
import subprocess

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

TYPES = {"double": np.float64, "float": np.float32}


def as_input(column, kind):
    """`kind` names a type in ONNX or in C."""
    if kind not in TYPES:
        return np.array([None if pd.isna(cell) else str(cell) for cell in column], object)[:, None]
    if isinstance(column, pd.Series):
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        return column.to_numpy(TYPES[kind])[:, None]
    return column.astype(TYPES[kind])


class Exported:
    def assert_agrees(self, X, scale=1, coverage=0.9):
        model, found = self.model, self.run(X)
        if hasattr(model, "predict_proba"):
            p = model.predict_proba(X)
            expected = {"probabilities": np.hstack(p) if isinstance(p, list) else p}
        elif hasattr(model, "decision_function"):
            expected = {"scores": model.decision_function(X)}
        else:
            expected = {"prediction": model.predict(X)}
        if hasattr(model, "predict_interval"):
            ends = model.predict_interval(X, coverage)
            expected |= {"lower": ends[..., 0], "upper": ends[..., 1]}
        assert list(found) == ["label"] * ("prediction" not in expected) + list(expected)
        for name, values in expected.items():
            assert found[name].shape == values.shape
            np.testing.assert_allclose(found[name], values, 0, 1e-5 * scale, equal_nan=False)
        if "label" in found:
            assert found["label"].tolist() == model.predict(X).tolist()


class InOnnxRuntime(Exported):
    def __init__(self, path, model=None):
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.model, self.session = model, onnxruntime.InferenceSession(path, options)
        self.inputs = {each.name: (each.type, each.shape) for each in self.session.get_inputs()}

    def run(self, X):
        feed = {}
        for name, (kind, _) in self.inputs.items():
            cells = as_input(X[name] if isinstance(X, pd.DataFrame) else X, kind[7:-1])
            feed[name] = np.where(pd.isna(cells), "", cells) if cells.dtype == object else cells
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feed), strict=True))


FLAGS = "-std=c99 -pedantic -Wall -Wextra -Werror -fno-sanitize-recover=all"
FLAGS += " -fsanitize=address,undefined,float-cast-overflow"
FIELD = re.compile(r'^    (const char \*|\w+ )(\w+)([\d\[\]]*);(?: /\* "(.*)":)?', re.MULTILINE)
FORMATS = {"const char *": ('\\"%s\\"', ""), "int64_t": ("%lld", "long long"), "int": ("%d", "int")}
FORMATS["uint64_t"] = ("%llu", "unsigned long long")
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include "{header}"
#define READ(x) if (fread(&x, sizeof x, 1, stdin) != 1) return 0;
#define READ_TEXT(x) {{ int n; READ(n) char *s = n < 0 ? NULL : calloc(n + 1, 1); x = s; \\
    for (int i = 0; i < n; i++) READ(s[i]) }}
int main(void) {{
    for (;;) {{
        {name}_input in; {name}_output out;
        {reading}
        {name}_predict(&in, &out);
        {printing}
    }}
}}
"""


class InC(Exported):
    """A program under the sanitisers, which reads rows and prints a line for each output."""

    def __init__(self, path, model=None):
        if not (compiler := shutil.which("cc")):
            pytest.skip("there is no C compiler called cc")
        self.model, self.program = model, path.parent / "program"
        self.header = path.with_suffix(".h").read_text(encoding="utf-8")
        inputs, name, outputs = re.split(r"^} (\w+)_input;", self.header, flags=re.MULTILINE)
        self.inputs, self.outputs = FIELD.findall(inputs), FIELD.findall(outputs)
        reading = [f"READ{'_TEXT' * ('*' in t)}(in.{field})" for t, field, *_ in self.inputs]
        printing = []
        for kind, field, *_ in self.outputs:
            form, cast = FORMATS.get(kind.strip(), ("%.17e", "double"))
            printing.append(
                f"for (size_t i = 0, n = sizeof({kind}); i < sizeof out.{field} / n; i++)"
                f' printf("{form}\\n", ({cast or kind})(({kind} *)&out.{field})[i]);'
            )
        printing += [f"free((char *)in.{field});" for t, field, *_ in self.inputs if "*" in t]
        parts = {"reading": "\n".join(reading), "printing": "\n".join(printing)}
        shutil.copy(path.with_suffix(".h"), path.parent / "included.h")
        main = path.parent / "main.c"
        main.write_text(PROGRAM.format(header="included.h", name=name, **parts))
        command = [compiler, *FLAGS.split(), main, path, "-lm", "-o", self.program]
        subprocess.run(command, check=True)

    def run(self, X):
        columns = []
        for kind, _, _, comment in self.inputs:
            name = re.sub(r"(\\\d{3})+", _unescaped, comment)
            cells = as_input(X[name] if isinstance(X, pd.DataFrame) else X, kind.strip())
            columns.append(
                [_packed(*row) if row.dtype == object else row.tobytes() for row in cells]
            )
        rows = b"".join(cell for row in zip(*columns, strict=True) for cell in row)
        # LeakSanitizer needs ptrace, which containers forbid, and the model allocates nothing.
        ran = subprocess.run(
            self.program, input=rows, stdout=-1, check=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
        )
        lines, found = iter(ran.stdout.decode().split("\n")), {each[1]: [] for each in self.outputs}
        for _ in range(len(X)):
            for kind, field, lengths, _ in self.outputs:
                shape = json.loads(lengths.replace("][", ",") or "[]")
                parse = (lambda s: s[1:-1]) if "*" in kind else int if "int" in kind else float
                cells = [parse(next(lines)) for _ in np.ndindex(*shape)]
                found[field].append(np.reshape(np.array(cells, object), shape).tolist())
        return {field: np.array(values) for field, values in found.items()}


def _unescaped(octals):
    return bytes(int(each, 8) for each in octals[0].split("\\")[1:]).decode()


def _packed(text):
    return struct.pack("i", -1 if text is None else len(text.encode())) + (text or "").encode()


@pytest.fixture(scope="session")
def runners():
    return {"onnx": InOnnxRuntime, "c": InC}


@pytest.fixture(scope="session")
def exporter(tmp_path_factory, runners):
    def export(format, model, name="model", **options):
        path = tmp_path_factory.mktemp(format) / f"{name}.{format}"
        getattr(model, f"to_{format}")(path, **options)
        return runners[format](path, model)

    return export


@pytest.fixture(scope="session", params=["onnx", "c"])
def export(exporter, request):
    return lambda model, **options: exporter(request.param, model, **options)


@pytest.fixture(scope="session")
def to_onnx(exporter):
    """For what is traced, and so the same in both formats. Compiling takes much longer."""
    return lambda model, **options: exporter("onnx", model, **options)


@pytest.fixture(scope="session")
def to_c(exporter):
    return lambda model, **options: exporter("c", model, **options)
