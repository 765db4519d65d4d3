"""Writes the language reference that ships with Python to manual.txt, for docs/tutorial-module.md."""

from pathlib import Path
from pydoc_data.topics import topics

paragraphs = [" ".join(paragraph.split()) for topic in topics.values() for paragraph in topic.split("\n\n")]
# The topics overlap, and a repeated paragraph could be both trained on and held out.
Path("manual.txt").write_text("\n".join(dict.fromkeys(paragraphs)), encoding="utf-8")
