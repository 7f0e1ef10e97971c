import gzip
import json

import duckdb
import pytest

import archsift
from archsift.tables import read_results

SPACE = archsift.load_space("nasbench101")
A, B = "conv3x3~0|output~1", "conv1x1~0|output~0+1"
CLEAN = f"arch,accuracy\n{A},93.1\n{B},90.25\n"


def read(tmp_path, content, name="results.csv"):
    path = tmp_path / name
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    results = read_results(path, SPACE)
    return SPACE.format(results.genes), results.numbers("accuracy").tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        f"R\xe9sultats\n\nArch;ACCURACY;\n;;\n{A};93,1;\n\n{B};90,25;\n".encode("cp1252"),
        f'My runs, May\n arch , Accuracy\n"{A}", 93.1%\n{B} ,90.25 %\n,\n',
        f'sep=,\naccuracy,arch\n"93,1",{A}\n"90,25",{B}',
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == ([A, B], [93.1, 90.25])


def test_other_formats_read_like_csv(tmp_path):
    expected = read(tmp_path, CLEAN)
    records = [{"arch": arch, "accuracy": value} for arch, value in zip(*expected, strict=True)]
    duckdb.read_csv(str(tmp_path / "results.csv"), sep=",").write_parquet(
        str(tmp_path / "r.parquet")
    )
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "r.csv.gz") == expected
    assert read(tmp_path, "\n\n".join(map(json.dumps, records)), "r.jsonl") == expected
    assert read(tmp_path, json.dumps(records, indent=1), "r.json") == expected
    assert read(tmp_path, None, "r.parquet") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"arch,acuracy\n{A},1\n", "no column 'accuracy'. Did you mean 'acuracy'"),
        (f"cell,accuracy\n{A},1\n", "no column 'arch'"),
        (f"arch,accuracy\n\n{A},93,1\n", "row 3: 3 values under 2"),
        (f"arch,accuracy\n{A},1\n{B},oops\n", "row 3: accuracy is 'oops'"),
        (f'arch,accuracy\n{A},"1,234"\n', "row 2.*may mean 1234 or 1.234"),
        (f"arch,accuracy\n{A},93%\n{B},0.9\n", "row 3.*one unit"),
        (f"arch,accuracy\n{A},1\nconv~0|output~1,2\n", "row 3.*unknown operation 'conv'"),
        (f"arch,accuracy,accuracy\n{A},1,2\n", "two columns called 'accuracy'"),
        (f'arch,accuracy\n"{A},1\n{B},2\n', "Cannot read"),
        ("", "has no rows"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_refused_with_the_row_and_the_cause(tmp_path, content, message):
    with pytest.raises(archsift.InputError, match=message):
        read(tmp_path, content)
