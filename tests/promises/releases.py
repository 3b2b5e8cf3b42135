"""Where the record of each release is kept."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDER = Path(__file__).with_name("released")
RELEASES = sorted(FOLDER.glob("*.*.*"))
