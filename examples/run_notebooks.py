"""Execute the notebooks, and store outputs that are small and read well on a repository page."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"


def execute(notebook: Any, folder: Path) -> None:
    """Run every cell in a fresh kernel, in that folder."""
    NotebookClient(
        notebook, timeout=900, record_timing=False, resources={"metadata": {"path": folder}}
    ).execute()


def keep_static_outputs(notebook: Any) -> None:
    """Drop progress bars, and the outputs of cells tagged "interactive", which hold megabytes of script."""
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if "interactive" in cell.metadata.get("tags", ()):
            cell.outputs = []
        elif cell.cell_type == "code":
            cell.outputs = _joined([output for output in cell.outputs if not is_progress_bar(output)])


def is_progress_bar(output: Any) -> bool:
    return "gpu-map-wiped" in output.get("data", {}).get("text/html", "")


def _joined(outputs: list[Any]) -> list[Any]:
    """Neighbouring pieces of one stream, as one output."""
    joined: list[Any] = []
    for output in outputs:
        if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all in notebooks/")
    for path in parser.parse_args().notebooks or sorted(FOLDER.glob("*.ipynb")):
        print(f"Running {path.name}", flush=True)
        notebook = nbformat.read(path, as_version=4)
        execute(notebook, path.parent)
        keep_static_outputs(notebook)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
