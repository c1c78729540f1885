import html
import json
import os
import re
import shutil
import subprocess

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PROBE = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const texts = selector => all(selector).map(node => node.textContent.trim());
  const outside = (inner, outer) => inner.left < outer.left - 1 || inner.right > outer.right + 1
    || inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
  const seen = {
    headline: texts("h1")[0],
    verdict_bottom: document.querySelector(".points").getBoundingClientRect().bottom,
    figures: Object.fromEntries(all("figure").map(node => [node.id, node.querySelector("svg").clientHeight])),
    drawn_text: texts("svg text"),
    clipped: all("svg text")
      .filter(node => outside(node.getBoundingClientRect(), node.ownerSVGElement.getBoundingClientRect()))
      .map(node => node.textContent),
    channels: texts("#channels tbody th"),
    helpers: texts("#helpers .chip b"),
    notes: texts("#notes li"),
    foreign: all("script, img, iframe, link, [onerror]").length - 1,
    injected: "injected" in window,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  };
  document.body.innerHTML = "<pre id=seen></pre>";
  document.getElementById("seen").textContent = JSON.stringify(seen);
})</script>"""


@pytest.fixture
def browse(tmp_path_factory):
    """What Chromium makes of a report."""
    chromium = next(filter(None, map(shutil.which, ("google-chrome", "chromium", "chromium-browser"))), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium or Chrome on the PATH")

    def browse(report, width=1200):
        folder = tmp_path_factory.mktemp("browser")
        # The page's policy would stop the probe, and without it the escaping has to hold by itself.
        page = re.sub(r"<meta http-equiv.*?>", "", report.read_text(encoding="utf-8"), count=1)
        (folder / "page.html").write_text(page + PROBE, encoding="utf-8")
        flags = [*FLAGS, f"--user-data-dir={folder / 'profile'}", f"--window-size={width},800"]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [chromium, *flags, "--dump-dom", (folder / "page.html").as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout
        return json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.DOTALL)[1]))

    return browse
