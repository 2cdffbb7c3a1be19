"""Makes report.png again, from a real run of the demo. Needs Chromium on PATH."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent
DEMO = HERE.parent.parent / "examples" / "demo.py"
WIDTH = 1060
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def photograph(page_file: Path) -> Image.Image:
    """The page down to the end of its first chart."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000}, offline=True)
        page.goto(page_file.as_uri())
        page.locator("canvas").first.wait_for()
        chart = page.locator(".chart").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": chart["y"] + chart["height"] + 20}
        return Image.open(io.BytesIO(page.screenshot(clip=clip)))


with tempfile.TemporaryDirectory() as folder:
    shutil.copy(DEMO, Path(folder, "train.py"))
    command = [sys.executable, "-m", "unleak", "run", "--html", "report.html", "train.py"]
    subprocess.run(command, cwd=folder, check=True)
    picture = photograph(Path(folder, "report.html")).convert("RGB")
picture.quantize(256, dither=Image.Dither.NONE).save(HERE / "report.png", optimize=True)
