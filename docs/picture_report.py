"""Make report.png: the top of the report on the adult census table, as Chromium shows it.

Usage: python docs/picture_report.py DATA_FOLDER
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image
from sklearn.model_selection import train_test_split

from ranvier import AutoClassifier

X = pd.read_csv(Path(sys.argv[1], "tabular/adult.csv.gz"))
y = X.pop("income")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=10_000, random_state=0)
model = AutoClassifier(effort="fast", random_state=0).fit(X_train, y_train)

with tempfile.TemporaryDirectory() as folder:
    page, shot = Path(folder, "report.html"), Path(folder, "report.png")
    model.report(page, X_test, y_test, rows="test rows")
    flags = ["--headless", "--disable-background-networking", "--hide-scrollbars"]
    flags += [
        "--window-size=1168,1400",
        f"--screenshot={shot}",
        f"--user-data-dir={folder}/profile",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
    top = Image.open(shot).convert("RGB").crop((0, 0, 1168, 1150))
    top.quantize(dither=Image.Dither.NONE).save(
        Path(__file__).with_name("report.png"), optimize=True
    )
