import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from arro3 import core, io

import archsift
from archsift.tables import read_results
from archsift.tables.parquet import write_parquet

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
    write_parquet(tmp_path / "r.parquet", {"arch": [A, B], "accuracy": np.array(expected[1])})
    book = openpyxl.Workbook()
    for row in [("arch", "accuracy"), *zip(*expected, strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "r.xlsx")
    assert read(tmp_path, None, "r.xlsx") == expected
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "r.csv.gz") == expected
    assert read(tmp_path, "\n\n".join(map(json.dumps, records)), "r.jsonl") == expected
    assert read(tmp_path, json.dumps(records, indent=1), "r.json") == expected
    assert read(tmp_path, None, "r.parquet") == expected


FRAME = pd.DataFrame({"arch": [A, B], "accuracy": [93.1, 90.25]}, index=[7, 3])


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", [None, "index", "records"])
def test_pandas_json_reads_like_csv(tmp_path, orient, indent):
    for rows in (1, 2):
        text = FRAME[:rows].to_json(orient=orient, indent=indent)
        assert read(tmp_path, text, "r.json") == ([A, B][:rows], [93.1, 90.25][:rows])


def test_an_object_of_columns_may_have_gaps(tmp_path):
    columns = {"ms": {"3": 1}} | FRAME.to_dict()
    assert read(tmp_path, json.dumps(columns), "r.json") == ([B, A], [90.25, 93.1])


@pytest.mark.parametrize("orient", ["split", "table"])
def test_other_layouts_of_json_are_refused_with_the_one_to_use(tmp_path, orient):
    with pytest.raises(archsift.InputError, match="orient='records'"):
        read(tmp_path, FRAME.to_json(orient=orient), "r.json")


@pytest.mark.parametrize(
    "names",
    [
        [("params", "arch"), ("accuracy", ""), ("state", "")],
        [("state", ""), ("params", "arch"), ("metrics", "accuracy")],
        [("arch", ""), ("accuracy", "mean"), ("accuracy", "std")],
    ],
)
@pytest.mark.parametrize("index", [True, False])
def test_two_header_rows_are_refused_as_that(tmp_path, names, index):
    frame = pd.DataFrame([[1, 2, 3]], columns=pd.MultiIndex.from_tuples(names))
    with pytest.raises(archsift.InputError, match="on more than one row"):
        read(tmp_path, frame.to_csv(index=index))


def test_a_title_over_pandas_index_is_no_header(tmp_path):
    assert read(tmp_path, f"My runs,May\n{FRAME.to_csv()}") == ([A, B], [93.1, 90.25])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"arch,acuracy\n{A},1\n", "no column 'accuracy'. Did you mean 'acuracy'"),
        (f"cell,accuracy\n{A},1\n", "no column 'arch'"),
        (f"arch,accuracy\n\n{A},93,1\n", "row 3: 3 values under 2"),
        (f"arch,accuracy\n{A},1\n{B},oops\n", "row 3: accuracy is 'oops'"),
        (f'arch,accuracy\n{A},"1,234"\n', "row 2.*may mean 1234 or 1.234"),
        (f"arch;lr;accuracy\n{A};0,1;1.250\n{B};0,2;310\n", "row 2.*may mean 1.25 or 1250"),
        (f"arch\tlr\taccuracy\n{A}\t0,1\t1.250\n", "row 2.*may mean 1.25 or 1250"),
        (f"arch;lr;accuracy\n{A};0.1;1,250\n", "row 2.*may mean 1250 or 1.25"),
        (f"arch;accuracy\n{A};1.250\n", "row 2.*may mean 1.25 or 1250"),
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


@pytest.mark.parametrize("row", ["{},0.1,1.250", "{},1,1.250", "{};0.1;1.250", "{};0,1;1,250"])
def test_the_rest_of_a_file_settles_a_decimal_mark(tmp_path, row):
    header = row[2].join(["arch", "lr", "accuracy"])
    assert read(tmp_path, f"{header}\n{row.format(A)}")[1] == [1.25]


def test_parquet_may_have_gaps_single_precision_and_nested_columns(tmp_path):
    kinds = core.DataType
    sizes = core.fixed_size_list_array(core.Array([1, 2, 3, 4], kinds.int8()), 2)
    for kind in (kinds.float32(), kinds.float64()):
        columns = {
            "arch": core.Array([A, B], kinds.string()),
            "accuracy": core.Array([0.1, None], kind),
            "sizes": sizes,
        }
        io.write_parquet(core.Table.from_pydict(columns), tmp_path / "r.parquet")
        assert read(tmp_path, None, "r.parquet")[1] == pytest.approx([0.1, np.nan], 0, 0, True)


@pytest.mark.parametrize("name", ["r.parquet", "r.xlsx", "r.xls"])
@pytest.mark.parametrize("content", [b"", CLEAN.encode(), b"PAR1" + b"x" * 99 + b"PAR1"])
def test_a_damaged_binary_file_is_refused(tmp_path, name, content):
    with pytest.raises(archsift.InputError, match=name):
        read(tmp_path, content, name)
