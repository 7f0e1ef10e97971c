import gzip

import intervals


def test_a_table_that_is_easy_to_learn_has_a_high_tau_and_narrow_spans(
    tmp_path, monkeypatch, capsys
):
    rows = "".join(f"{a},{b},{1 + a + b / 3}\n" for a in range(12) for b in range(12))
    (tmp_path / "grids").mkdir()
    (tmp_path / "grids/fcnet_a.csv.gz").write_bytes(gzip.compress(f"a,b,valid\n{rows}".encode()))
    monkeypatch.setitem(intervals.SUITES, "check", ["fcnet_a"])
    intervals.main([str(tmp_path), "check", "--labels", "40", "--seeds", "2"])
    labels, *_, span, _, tau = capsys.readouterr().out.splitlines()[2].strip("| ").split(" | ")
    assert labels == "40"
    assert 0 < float(span.removesuffix("%")) < 30
    assert float(tau) > 0.9
