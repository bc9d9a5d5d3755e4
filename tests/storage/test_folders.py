"""Folders whose files are one table."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ranvier.storage.source import ReadOptions
from tests.storage.reading import read_table


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/1", "Hudi"),
        ("metadata/1.metadata.json", "Ice"),
    ],
)
def test_a_table_that_keeps_its_old_versions_is_refused(tmp_path, log, kind):
    (part := tmp_path / "table/year=2024").mkdir(parents=True)
    pq.write_table(pa.table({"x": [1, 2]}), part / "0.parquet")
    assert len(read_table(tmp_path)) == 2
    (part.parent / log).parent.mkdir()
    (part.parent / log).write_text("{}")
    for folder in (tmp_path, part.parent, part):
        with pytest.raises(ValueError, match=f"{kind}.*deleted rows"):
            read_table(folder)


def test_what_is_skipped_is_noted_once(tmp_path):
    for name in ("1.csv", "2.csv", "3.txt", "_SUCCESS"):
        (tmp_path / name).write_text("Sales\na,b\n1,2\n")
    notes = []
    assert len(read_table(tmp_path, ReadOptions(note=notes.append))) == 2
    other_file, title = notes
    assert other_file.startswith("skipped 1 file") and other_file.endswith("3.txt")
    assert "'Sales'" in title
