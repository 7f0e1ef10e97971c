import json
from pathlib import Path


def test_select_then_predict(cli):
    archs = [row["arch"] for row in cli("select --space nasbench101 -n 40").rows]
    lines = [f"{arch},{arch.count('conv3x3')}" for arch in archs]
    Path("results.csv").write_text("\n".join(["arch,accuracy", *lines]))
    run = cli("predict --space nasbench101 --labels results.csv --metric accuracy --top 5 --json")
    top = json.loads(run.out)
    assert len(top) == 5
    assert all(row["arch"].count("conv3x3") >= 4 and row["arch"] not in archs for row in top)
    assert [row["predicted"] for row in top] == sorted((r["predicted"] for r in top), reverse=True)


def test_a_table_that_lacks_an_architecture_names_it(cli):
    Path("table.csv").write_text("arch,test\noutput~0,50\n")
    run = cli(
        "search --space nasbench101 --table table.csv --metric test --budget 2 --strategy random"
    )
    assert run.code == 1
    assert "table.csv has no row for " in run.err
    assert "|output~" in run.err


def test_a_missing_study_is_a_clear_error(cli):
    run = cli("trials nowhere")
    assert (run.code, run.out) == (1, "")
    assert "nowhere holds no study" in run.err
    assert not Path("nowhere").exists()
