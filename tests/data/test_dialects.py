"""Tables as people save them are read as meant, and later tables as the first one was."""

from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, will, will_json, write
from support.data import loaded, refusal, save, save_image, schema_of, sources_of, to_predict

from will.data.read import streams
from will.errors import InputError

THREE = "node = 3; active = softmax"
LINE = "node = 1; active = none"
TAGS = "node = 3; active = sigmoid"
GERMAN = "km;age;label\n850;0,5;low\n12.500;1,5;high\n1.250,5;2,5;low\n"


def flat(values):
    return np.reshape(values[:], (len(values), -1)).tolist()


def predicted(train, later, *ini, more="", said=None):
    """The inputs that a later table gives, with the preprocessing as a checkpoint stores it."""
    sources = sources_of(f"train_data_file = {save('t.csv', train)}; {more}", *ini, said=said)
    stored = schema_of(sources.load().schema.to_json())
    return flat(to_predict(sources, save("new.csv", later), stored).x)


@pytest.mark.parametrize(
    ("later", "x"),
    [
        ("km;age\n24.000;3\n", [24000, 3]),
        ("24.000;3\n", [24000, 3]),
        ("24.000;3,125;low\n", [24000, 3.125]),
        ("24,5;3,5\n", [24.5, 3.5]),
        ("age\tkm\n3\t24.000\n", [24000, 3]),
        ("km,age\n24.125,3.5\n", [24.125, 3.5]),  # 3.5 plainly has a decimal point
    ],
)
def test_a_later_table_keeps_the_decimal_mark_of_training(later, x):
    assert predicted(GERMAN, later) == [x]


def test_a_later_table_keeps_a_thousands_comma_and_its_one_column():
    english = 'km,label\n"1,250.5",low\n3,high\n'
    assert predicted(english, 'km\n"24,000"\n', "node = 1") == [[24000]]
    assert predicted(english, "km\n24,000\n3,000\n", "node = 1") == [[24000], [3000]]
    assert predicted("km;label\n1,5;low\n3;high\n", "2,5\n4,5\n", "node = 1") == [[2.5], [4.5]]
    with pytest.raises(InputError, match="24 or 24000; set decimal_mark"):
        predicted(GERMAN, "km,age\n24.000,3\n")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a;b;label\n24.000;3;x\n12.500;4;y\n", None),
        ("a\tb\tlabel\n24.000\t3\tx\n850\t4\ty\n", None),
        ("a,b,label\n24.000,3,x\n850,4,y\n", None),
        ("a;b;label\n24.000;3,5;x\n12.500;4;y\n", 24000),
        ("a;b;label\n24.000;3.5;x\n12.500;4;y\n", 24),
        ("a;b;label\n24.000;3;x\n1.012.500;4;y\n", 24000),
        ("a,b,label\n24.000,3,x\n12.500,4,y\n", 24),
        ("a\tb\tlabel\n24.125\t3\tx\n12\t4\ty\n", 24.125),
    ],
)
def test_a_point_that_may_group_thousands_is_settled_by_the_table_or_refused(text, value):
    save("t.csv", text)
    if value is None:
        assert "t.csv:2" in (message := refusal("t.csv")) and "decimal_mark" in message
        assert flat(loaded("t.csv", more="decimal_mark = comma").x)[0][0] == 24000
    else:
        assert flat(loaded("t.csv").x)[0][0] == value


@pytest.mark.parametrize(
    "later",
    [
        "ann,x,5,red\n",
        "ann,5,red\n",
        "x,5,red\n",
        "5,red\n",
        "5;red\n",
        "colour,a\nred,5\n",
        "Sales,May\ncolour,a\nred,5\n",
        "Report\n\nA;more;COLOUR;label\n5;1;red;y\n",
    ],
)
def test_a_later_table_may_lack_the_header_the_label_and_ignored_columns(later):
    train = "name,label,a,colour\nal,x,1,red\nbo,y,2,blue\n"
    assert predicted(train, later, "node = 3", more="ignore_columns = name") == [[5, 0, 1]]


@pytest.mark.parametrize(
    ("train", "later", "x"),
    [
        ("1,2,x\n3,4,y\n", "p,q\n5,6\n", [[5, 6]]),
        ("1,2,x\n3,4,y\n", "p,q,kind\n5,6,x\n", [[5, 6]]),
        ("2019,2020,kind\n1,2,x\n3,7,y\n9,4,y\n", "2020,2019\n5,6\n", [[6, 5]]),
        ("x,y,label\n1,2,x\n3,4,y\n", "5,6,y\n7,8,x\n", [[5, 6], [7, 8]]),
        ("a,b,label\n1,2,x\n3,4,y\n", "1,5;2,5\n", [[1.5, 2.5]]),
        ("c,label\nred,p\nblue,q\n", "red\nblue\n", [[0, 1], [1, 0]]),
        ("a,b,label\n1,2,x\n3,4,y\n", ",6,x\n", [[2, 6]]),
    ],
)
def test_training_tells_a_later_header_from_a_sample(train, later, x):
    assert predicted(train, later, more="missing_values = fill") == x


def test_a_test_table_without_a_header_has_its_label_where_training_had():
    save("u.csv", "y,5,6\nx,7,8\n")
    save("t.csv", "label,a,b\nx,1,2\ny,3,4\n")
    test = sources_of("train_data_file = t.csv; test_data_file = u.csv; header = yes").load().test
    assert (flat(test.x), test.labels.tolist()) == ([[5, 6], [7, 8]], [1, 0])


def test_columns_that_fit_training_in_two_ways_need_a_header():
    with pytest.raises(InputError, match=r"may be n, a, b, or else a, b, y|may be a, b, y, or"):
        train = "n,a,b,y\n1,2,3,0.5\n1,5,6,1.5\n"
        predicted(train, "7,8,9\n", "node = 2", LINE, more="ignore_columns = n")


def test_a_later_table_keeps_the_encoding_and_the_key_names_one():
    russian = "\u0446\u0432\u0435\u0442,label\n\u0434\u0430,x\n\u043d\u0435\u0442,y\n"
    for encoding in ("cp1251", "utf-8"):
        later = russian.encode(encoding)
        x = predicted(russian.encode("cp1251"), later, more="encoding = cp1251")
        assert x == [[1, 0], [0, 1]]
    assert "encoding = ascii" in refusal("t.csv", more="encoding = ascii")


def test_the_guesses_are_shown_under_their_keys():
    said = []
    predicted(GERMAN, "km;age\n24.000;3\n", said=said)
    assert [line for line in said if "read with" in line] == [
        "notice: t.csv: read with delimiter = semicolon, header = yes, decimal_mark = comma, "
        "encoding = utf-8"
    ]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ('1   2.5\t"a b"  x\n3   4.0\t"c d"  y\n', "ignore_columns = 3"),
        ("1\t\t2.5\tx\n3\t4\ty\n", ""),
        ("a b label\n1 2,5 x\n3 4,0 y\n", ""),
        ("# a b label\n1 2.5 x\n# 7 7 x\n3 4 y\n", ""),
        ("1:2.5:x\n3:4:y\n", "delimiter = :"),
        ("10,20,30\n1,2.5,0\n3,4,1\n", "header = yes"),
        ("Weights,of,May\na,b,label\n1,2.5,x\n3,4,y\n", "header = 2"),
        ("a,b,label\n1,2.5,x\n3,4,y\n5,-999,y\n", "missing_words = -999; missing_values = drop"),
    ],
)
def test_layouts(text, keys):
    assert flat(loaded(save("t.txt", text), more=keys).x) == [[1, 2.5], [3, 4]]


def test_two_delimiters_that_both_fit_need_the_key():
    save("t.csv", "a;b,x\nc;d,y\n")
    assert "delimiter = semicolon or comma" in refusal("t.csv")
    assert loaded("t.csv", more="delimiter = comma; header = no").labels.tolist() == [0, 1]


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize(
    "notes",
    [
        {3: '"big one', 4: '"other'},
        {3: '"never closed'},
        {19: '"last'},
        {3: '5" disk', 7: '"so" good'},
        {3: '"two\nlines"', 7: '"three\n\nlines"'},
    ],
)
def test_quote_marks_lose_no_row(delimiter, notes, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK", 64)
    rows = [[str(at), "7", notes.get(at, "ok"), "xy"[at % 2]] for at in range(20)]
    text = "".join(f"{delimiter.join(row)}\n" for row in [["a", "b", "note", "label"], *rows])
    train = loaded(save("t.csv", text), more="ignore_columns = note")
    assert flat(train.x) == [[at, 7] for at in range(20)]


def test_a_quoted_cell_may_hold_what_looks_like_a_row():
    rows = "good,x\nbad,y\n" * 3 + '"well, then\ngood",x\n'
    assert len(loaded(save("t.csv", f"text,label\n{rows}"), "node = 3")) == 7
    save("t.csv", 'text,label\n"a,x\nb",y\nc,x\n')
    assert len(loaded("t.csv", said=(said := []))) == 2
    assert "as on line 2 (if not, set quotes = 0)" in " ".join(said)
    assert len(loaded("t.csv", "node = 3", more="quotes = 0")) == 3


@pytest.mark.parametrize(
    ("text", "inputs", "rows"),
    [
        ("x,label\n1,low\n2,low\n3,high\n4,high\n", 1, 4),
        ("size,colour,label\n3,red,p\n2,blue,q\n", 3, 2),
        ("3 red p\n2 blue q\n3 red p\n", 3, 3),
        ("2;2;0\n1,5;2,5;1\n", 2, 2),
    ],
)
def test_a_table_is_never_the_originals_text(text, inputs, rows):
    train = loaded(save("t.txt", text), f"node = {inputs}")
    assert len(train) == rows and train.schema.input.row


def auto(text, more="", later=None):
    """The preprocessing of a net that takes its sizes from the table, and what it printed."""
    net = chain_ini(
        "node = auto",
        "type = fc; node = auto; active = auto",
        common=f"train_data_file = {save('t.csv', text)}; train_epoches = 1; kernels = reference",
    )
    result = will("-c", write("net.ini", net), *more.split(), "--train", "--predict", "t.csv")
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()[0], result.stderr


def test_na_is_a_class_or_a_category_where_the_net_has_a_node_for_it():
    text = "region,label\nEU,cat\nNA,NA\nAS,dog\n"
    save("t.csv", text)
    data = sources_of("train_data_file = t.csv; test_data_file = t.csv", "node = 3", THREE).load()
    assert data.schema.output.classes == (
        "cat",
        "dog",
        "NA",
    )
    assert data.test.labels.tolist() == [0, 2, 1]
    assert flat(data.test.x) == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert len(loaded("t.csv", more="missing_values = drop")) == 2
    assert "missing_words = none" in refusal("t.csv")


def test_without_sizes_na_is_a_class_among_codes_or_by_the_key():
    assert "NA" in auto("a,label\n1,EU\n2,NA\n4,APAC\n")[0]
    words = "a,label\n1,cat\n2,NA\n4,dog\n"
    assert "NA" not in auto(words, "-s missing_values=drop")[0]
    assert "NA" in auto(words, "-s missing_words=none")[0]


def test_merges_of_case_are_reported_and_can_be_turned_off():
    text, said = "gene,b,label\nAA,1,p\nAa,2,q\naa,3,p\naa,3,P\n", []
    assert flat(loaded(save("t.csv", text), said=said).x) == [[1, 1], [1, 2], [1, 3], [1, 3]]
    assert any("'AA' as 'aa', 'Aa' as 'aa'; match_case = 1" in line for line in said)
    assert predicted(text, "Aa,5\n", "node = 4") == [[0, 1, 0, 5]]
    apart = loaded("t.csv", "node = 4", THREE, more="match_case = 1")
    assert apart.schema.output.classes == (
        "P",
        "p",
        "q",
    )
    assert "node = 4" in refusal("t.csv", more="match_case = 1")


def test_one_value_in_several_spellings_is_one_category():
    train = "code,town,label\n07,Bogot\u00e1,x\n12,Bogota\u0301,y\n12.0,Bogot\u00e1,x\n"
    later = "code,town\n7.0,Bogota\u0301\n12,BOGOT\u00c1\n"
    x = predicted(train, later, "node = 3", more="text_columns = code")
    assert x == [[1, 0, 1], [0, 1, 1]]


@pytest.mark.parametrize("spell", [" ".join, ";".join, " | ".join, ", ".join, str])
def test_each_tag_gets_a_sigmoid(spell):
    tags = [["sun"], ["sun", "sea"], ["sea"], ["sky"], ["sea", "sun"], [], ["sky", "sun"]]
    rows = "".join(f'{at * at},1,"{spell(each)}"\n' for at, each in enumerate(tags))
    save("t.csv", f"a,b,tags\n{rows}")
    save("u.csv", "tags,b,a\nSky,1,1\n")
    data = sources_of("train_data_file = t.csv; test_data_file = u.csv", outputs=TAGS).load()
    names = data.schema.output.names
    assert (names, data.schema.output.classes) == (("sea", "sky", "sun"), ())
    assert flat(data.train.targets) == [[name in each for name in names] for each in tags]
    assert flat(data.test.targets) == [[0, 1, 0]]
    assert "node = 3 and active = sigmoid" in refusal("t.csv")
    save("u.csv", "tags,b,a\nrain,1,1\n")
    assert "u.csv:2: the tag 'rain'" in refusal(
        "t.csv", outputs=TAGS, more="test_data_file = u.csv"
    )


def test_tags_size_the_net_and_are_scored_by_f1():
    text = "a,tags\n1,sun\n2,sun sea\n4,sea\n8,sky\n9,sky sun\n"
    header, said = auto(text)
    assert header.endswith("sea,sky,sun") and "3 tags" in said
    assert "test_f1" in will_json("-c", "net.ini", "-s", "test_data_file=t.csv", "--train")
    assert "sun sea" in auto(text, "-s tag_separator=none")[0]
    assert "very good" in auto("a,y\n1,good\n2,very good\n4,bad\n8,very bad\n9,fair\n")[0]


def test_a_list_of_images_may_have_tags():
    for at in range(4):
        save_image(f"{at}.png")
    save("l.csv", "file,tags\n0.png,sun sea\n1.png,sky\n2.png,sea\n3.png,sun\n")
    train = loaded("l.csv", "data = 4, 4, 1", TAGS)
    assert flat(train.targets) == [[1, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 1]]


def test_chunks_give_the_rows_and_the_numbers_of_the_whole(monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK", 256)
    sources = sources_of(f"train_data_file = {save('t.csv', GERMAN)}; missing_values = drop")
    schema = sources.load().schema
    rows = [f"{1 + at}.000;{'' if 300 <= at < 400 else 3}\n" for at in range(600)]
    chunks = list(sources.to_predict(Path(save("new.csv", "".join(rows))), schema))
    numbers = [*range(1, 301), *range(401, 601)]
    assert len(chunks) > 5
    assert np.concatenate([chunk.names for chunk in chunks]).tolist() == numbers
    assert [row[0] / 1000 for chunk in chunks for row in flat(chunk.x)] == numbers
    with pytest.raises(InputError, match=r"new\.csv:601: row 601.*decimal point"):
        list(sources.to_predict(Path(save("new.csv", "".join(rows) + "2.5;3\n")), schema))
