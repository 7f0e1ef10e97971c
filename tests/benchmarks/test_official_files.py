import bz2
import hashlib
import json
import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
from records import framed, record

import archsift
from archsift.benchmarks.official import nasbench101 as nasbench101_file
from archsift.benchmarks.official import open_table
from archsift.spaces import nasbench101_hashes
from archsift.tables import read_results

NASBENCH101, NASBENCH201 = map(archsift.load_space, ("nasbench101", "nasbench201"))
RECORD = record([[0, 1], [0, 0]], ["input", "output"], 882_570, 1, 0.5, 0.6)
pytestmark = pytest.mark.usefixtures("served")


def test_real_records_convert_and_a_search_names_its_protocol(cli, data):
    assert (
        cli("data nasbench101 --from", data / "formats/ecnas_4v.tfrecord").rows[0]["rows"] == "91"
    )
    table = open_table("nasbench101", NASBENCH101)
    assert nasbench101_hashes(table.sheet.column("arch")) == table.sheet.column("hash")
    assert (NASBENCH101.facts(table.genes)["params"] == table.numbers("params")).all()
    Path("s.toml").write_text(
        "[node_cell]\nops = ['conv3x3', 'conv1x1', 'maxpool3x3']\nmax_nodes = 4"
    )
    (best,) = cli("search --space s.toml --table nasbench101 --budget 91 --out run").rows
    winner = table.numbers("valid_run1").argmax()
    assert float(best["test"]) == table.numbers("test")[winner]
    assert "searched on valid_run1" in best["protocol"]
    assert "test" not in cli("trials run").out


def test_a_download_is_checked_and_converted_once(cli, data, nasbench101, served, monkeypatch):
    folder, url = served
    cells = json.loads((data / "formats/nasbench101_runs.json").read_text()).values()
    content = b"".join(
        record(
            *(
                cell["fixed"][k]
                for k in ("module_adjacency", "module_operations", "trainable_parameters")
            ),
            *(
                cell["computed"]["108"][run][f"final_{k}"]
                for k in ("training_time", "validation_accuracy", "test_accuracy")
            ),
        )
        for run in range(3)
        for cell in cells
    )
    monkeypatch.setattr(nasbench101_file, "URL", f"{url}/file")
    monkeypatch.setattr(nasbench101_file, "CHECKSUM", hashlib.sha256(content).hexdigest())
    (folder / "file").write_bytes(content[:-9])
    assert "nothing was kept" in cli("data nasbench101").err
    assert list(Path("cache").iterdir()) == []
    (folder / "file").write_bytes(content)
    converted = cli("data nasbench101").rows
    (folder / "file").unlink()
    assert cli("data nasbench101").rows == converted
    table = open_table("nasbench101", NASBENCH101)
    expected = nasbench101.numbers("test")[nasbench101.rows_of(table.genes)]
    np.testing.assert_allclose(table.numbers("test"), expected, atol=2e-4)
    assert table.numbers("valid_run2")[0] == 92.7985


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RECORD + RECORD[:-1], "cut off in record 2"),
        (RECORD + RECORD[:5], "cut off in record 2"),
        (RECORD + RECORD[:50] + b"?" + RECORD[51:], "record 2 is corrupt"),
        (b"arch,test\noutput~0,1\n", "no TFRecord"),
        (framed(b"[1, 2]"), "record 1 is not NAS-Bench-101's"),
        (RECORD * 4, "more than 3 runs"),
        (b"", "no record"),
    ],
    ids=range(7),
)
def test_a_damaged_file_leaves_no_table(cli, content, message):
    Path("file").write_bytes(content)
    assert message in cli("data nasbench101 --from file").err
    assert (
        "Run: archsift data nasbench101"
        in cli("search --space nasbench101 --table nasbench101 --budget 1").err
    )


def test_any_payload_is_read_or_clearly_refused(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        payload = bytearray(RECORD[12:-4])
        for place in rng.integers(len(payload), size=2):
            payload[place] = rng.choice(list(b'AQZaz019+/",[]'))
        (tmp_path / "file").write_bytes(framed(bytes(payload)))
        try:
            nasbench101_file.read_nasbench101(tmp_path / "file", print)
        except archsift.InputError:
            refused += 1
    assert refused > 300


def test_the_nats_archive_gives_the_published_numbers(cli, data):
    with tarfile.open("nats.tar", "w") as archive:
        archive.add(data / "formats/NATS-tss-v1_0-3ffb9-simple", "NATS")
    assert [row["rows"] for row in cli("data nasbench201 --from nats.tar").rows] == ["3"] * 3
    for name in ("cifar10", "cifar100"):
        ours = open_table(f"nasbench201-{name}", NASBENCH201)
        published = read_results(data / f"nasbench201_{name}.csv.gz", NASBENCH201)
        for column in ("valid", "test"):
            expected = published.numbers(column)[published.rows_of(ours.genes)]
            np.testing.assert_allclose(ours.numbers(column), expected, atol=1e-3)
    Path("nats.tar").write_bytes(Path("nats.tar").read_bytes()[:100_000])
    assert "cut off" in cli("data nasbench201 --from nats.tar").err


def test_a_pickle_that_would_run_code_is_refused(cli):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    Path("nats").mkdir()
    Path("nats/000000.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps(Trap())))
    assert "mkdir, which is not plain data" in cli("data nasbench201 --from nats").err
    assert not Path("sprung").exists()
