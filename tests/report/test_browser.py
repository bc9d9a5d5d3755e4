"""The page as headless Chromium shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from ranvier import AutoClassifier, AutoRegressor

NAMES = ["<img src=x onerror=f()>", "</svg><b>$x^2$</b>", "--> & 東京 {{ 1 }}"]
LABELS = ["<script>f()</script>", r"=$\frac{$", '_"a"']

# The report allows no script, so another page holds it in frames and measures it.
VIEWER = """
<iframe src="table.html" width="1200"></iframe><iframe src="table.html" width="390"></iframe>
<iframe src="images.html" width="1200"></iframe><iframe src="rare.html" width="1200"></iframe>
<iframe src="forecast.html" width="1200"></iframe><pre></pre>
<script>
onload = async () => {
  const findings = await Promise.all([...document.querySelectorAll("iframe")].map(async frame => {
    const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
    const decoded = all("image").map(each => new Promise(done => {
      const image = Object.assign(new Image(), {src: each.href.baseVal});
      image.onload = image.onerror = () => done(image.naturalWidth);
    }));
    return {
      tags: [...new Set(all("*").map(each => each.localName))],
      drawn: all("svg text").map(each => each.textContent),
      cells: all("h1, th, td").map(each => each.textContent),
      plots: all("svg").map(each => each.getBoundingClientRect().width),
      cut: all("svg text").filter(each => {
        const [own, outer] = [each, each.ownerSVGElement].map(one => one.getBoundingClientRect());
        return own.left < outer.left - 2 || own.right > outer.right + 2;
      }).map(each => each.textContent),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      links: all("*").flatMap(each => [...each.attributes])
        .filter(each => ["src", "href"].includes(each.localName))
        .map(each => each.value.slice(0, 5)),
      images: await Promise.all(decoded),
    };
  }));
  document.querySelector("pre").textContent = JSON.stringify(findings);
};
</script>
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory, fit, X, values, digit_pictures):
    """What the browser found on each of the viewer's pages. The second is the first on a phone."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    y = pd.Series(np.array(LABELS)[np.digitize(values, [-1, 2])], name="</title><i>y")
    frame = pd.DataFrame(
        {NAMES[0]: X[:, 0], NAMES[1]: X[:, 2], NAMES[2]: np.resize(LABELS, len(X))}
    )
    model = AutoClassifier(effort="fast", random_state=0).fit(frame, y)
    model.report(folder / "table.html", frame, y, rows="<u>rows")
    pixels, digits = digit_pictures[0].reshape(-1, 64) / 240, digit_pictures[1]
    fit(pixels, digits, max_iter=2).report(
        folder / "images.html", pixels, digits, image_shape=(8, 8)
    )
    rare = values > np.quantile(values, 0.95)
    fit(X, rare).report(folder / "rare.html", X, rare)
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=len(X)), "x": X[:, 2]})
    model = AutoRegressor(effort="fast", random_state=0).fit(days, values, times=days.day)
    model.report(folder / "forecast.html", days, values, held_out=True)
    (folder / "viewer.html").write_text(VIEWER)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", "--virtual-time-budget=5000", "--dump-dom"),
        *("--enable-logging=stderr", f"--user-data-dir={folder / 'profile'}"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    command = [chromium, *flags, (folder / "viewer.html").as_uri()]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    assert ":CONSOLE" not in result.stderr  # Where a blocked request or a faulty SVG is reported.
    return json.loads(html.unescape(re.search(r"<pre>(.+)</pre>", result.stdout)[1]))


def test_names_and_labels_stay_text(seen):
    page = seen[0]
    assert not {"script", "img", "b", "i", "u"} & set(page["tags"])
    assert {*NAMES, LABELS[1], LABELS[2]} <= set(page["drawn"])
    assert {*NAMES, *LABELS, "Classifier of “</title><i>y”"} <= set(page["cells"])


def test_the_page_refers_to_nothing_outside_itself(seen):
    links = {link for page in seen for link in page["links"]}
    assert {link if link[0] != "#" else "#" for link in links} == {"#", "data:"}


def test_plots_are_whole_on_a_wide_screen_and_on_a_phone(seen):
    assert [len(page["plots"]) for page in seen] == [11, 11, 10, 12, 9]
    for page in seen:
        assert (page["overflow"], page["cut"]) == (0, [])
        assert min(page["plots"]) > 250


def test_a_rare_class_has_its_thresholds_and_a_forecast_its_dates(seen):
    assert {"Threshold", "Lift"} <= set(seen[3]["cells"])
    assert {"actual", "predicted", "Oct"} <= set(seen[4]["drawn"])


def test_the_images_load(seen):
    assert seen[2]["images"] == [8] * (21 + 2 * 12 + 8)
