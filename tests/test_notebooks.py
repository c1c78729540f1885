from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = {
    path.stem: nbformat.read(path, as_version=4)
    for path in sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
}


@pytest.fixture(scope="module")
def executed(tiny_backbone, tmp_path_factory):
    """Each notebook's cells after a small run. They share one kernel, which is emptied between them."""
    small = {
        "01_your_own_data": [*tiny_backbone, "model.companions=[]", "data.context=32", "trainer=debug"],
        "02_adapts": [*tiny_backbone, "data.rows=500", "data.context=32", "trainer=debug"],
        "03_mal": ["trainer=fast"],
        "04_planning": [*tiny_backbone, "experiment=fast", "data.context=32", "trainer=debug"],
    }
    folder, cells = tmp_path_factory.mktemp("notebooks"), []
    for name, notebook in NOTEBOOKS.items():
        sources = ["%reset -f"]
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            is_settings = "parameters" in cell.metadata.get("tags", ())
            sources.append(cell.source + f"\noverrides = {small[name]!r}" * is_settings)
        cells += [nbformat.v4.new_code_cell(source, metadata={"notebook": name}) for source in sources]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(folder))
        joined = NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=900).execute(cwd=folder)
    return {name: [cell for cell in joined.cells if cell.metadata.notebook == name] for name in NOTEBOOKS}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_is_stored_without_outputs(name):
    nbformat.validate(NOTEBOOKS[name])
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in NOTEBOOKS[name].cells)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_runs_quietly_and_shows_tables_and_figures(executed, name):
    outputs = [output for cell in executed[name] for output in cell.outputs]
    printed = [output.text for output in outputs if output.output_type == "stream"]
    assert printed == []
    assert {"text/html", "image/svg+xml"} <= {kind for output in outputs for kind in output.get("data", ())}
