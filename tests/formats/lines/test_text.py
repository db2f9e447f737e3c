import pickle

import pytest

import rowfeed as rf
from tests.tables import plain, quietly


def tokens_of(data, row):
    x = data[row][0] if data.schema.label else data[row]
    return [("<pad>", "<unk>", *data.schema.text.tokens)[number] for number in x["input_ids"]]


def test_only_lf_ends_a_line_and_only_the_labels_tab_separates(write):
    texts = ['"open', "a\tb", " c\u2028d\u2029e\rf", "x" * 100]
    content = "\ufeff" + "".join(f"{text}\t{n % 2}\r\n\n  \n" for n, text in enumerate(texts))
    data = rf.read_text(write(content), label=-1, tokenizer=None)
    assert plain(data[:]) == [texts, [0, 1, 0, 1]]
    first = rf.read_text(write("x\ta\tb\nx\tc", "first.txt"), label=0, tokenizer=None)
    assert first.records([0]) == [{"label": "x", "text": "a\tb"}]
    assert rf.read_text(first.source.name, tokenizer=None)[:] == ["x\ta\tb", "x\tc"]


def test_a_line_without_a_label_is_a_bad_row(write):
    with pytest.raises(rf.DataError, match=r"line 3: no tab.*\nPass label=None"):
        rf.read_text(write("a\t0\n\nb\n"), label=-1)


@pytest.mark.parametrize(
    ("text", "tokenizer", "tokens"),
    [
        ("Don't SHOUT, École Ёж!", "word", ["don", "'", "t", "shout", ",", "école", "ёж", "!"]),
        ("NBA 总决赛开始", "char", list("NBA 总决赛开始")),
    ],
)
def test_the_default_tokenizer_suits_the_script(write, text, tokenizer, tokens):
    data = rf.read_text(write(text))
    assert (data.schema.text.tokenizer, tokens_of(data, 0)) == (tokenizer, tokens)
    assert data.schema.vocab_size == len(set(tokens)) + 2


def test_the_vocabulary_is_bounded_and_keeps_the_commonest(write):
    path = write("".join(f"the w{n} a{n} cat the\n" for n in range(80_000)))
    assert tokens_of(rf.read_text(path, max_vocab=4), 5) == ["the", "<unk>", "<unk>", "cat", "the"]
    assert rf.read_text(path, min_count=2).schema.vocab_size == 4


def test_batches_are_padded_to_their_longest_row(write):
    path = write("a\naaa\naaaaaa\n")
    assert plain(rf.read_text(path, tokenizer="char")[:2]) == {
        "input_ids": [[2, 0, 0], [2, 2, 2]],
        "attention_mask": [[1, 0, 0], [1, 1, 1]],
    }
    assert rf.read_text(path, tokenizer="char", max_length=4)[:]["attention_mask"].sum(1).tolist() == [
        1,
        3,
        4,
    ]
    assert rf.read_text(path, tokenizer="char", pad_to=5)[:1]["input_ids"].tolist() == [[2, 0, 0, 0, 0]]


def test_class_names_come_from_a_file_and_like_finds_the_label(write):
    names = write("\ufeffsport\r\nnews\r\n\r\n", "names.txt")
    train = rf.read_text(write("1\tgood day\n0\tgoal\n" * 2, "train.txt"), label=0, classes=names)
    assert train.schema.classes == ["sport", "news"]
    test = rf.read_text(write("1\tbad day\n"), like=train)
    assert (tokens_of(test, 0), test.labels.tolist()) == (["<unk>", "day"], [1])
    assert rf.read_text(write("bad day\n", "bare.txt"), like=train).schema.label is None


def test_a_tables_text_column_goes_beside_the_others(write):
    data = quietly(rf.read_csv, write('n,review,y\n1.5,"Good, good",1\n2.5,,0\n'), text="review", label="y")
    assert plain(data[:][0]) == {
        "numeric": [[1.5], [2.5]],
        "input_ids": [[2, 3, 2], [0, 0, 0]],
        "attention_mask": [[1, 1, 1], [0, 0, 0]],
    }


def test_a_hugging_face_tokenizer_is_kept_in_the_schema(write):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "[PAD]": 3, "[SEP]": 4}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A [SEP]", special_tokens=[("[SEP]", 4)])
    data = rf.read_text(write("a b z a\nb\n"), tokenizer=tokenizer, max_length=4)
    expected = {"input_ids": [[1, 2, 0, 4], [2, 4, 3, 3]], "attention_mask": [[1, 1, 1, 1], [1, 1, 0, 0]]}
    assert plain(pickle.loads(pickle.dumps(data))[:]) == expected and data.schema.vocab_size == 5
    assert (
        plain(rf.Schema.from_json(data.schema.to_json()).encode([{"text": "a b z a"}, {"text": "b"}]))
        == expected
    )


def test_a_function_is_called_on_whole_batches(write):
    calls = []

    def lengths(texts):
        calls.append(texts)
        return [[len(word) for word in text.split()] for text in texts]

    data = rf.read_text(path := write("a bb\nccc\n"), tokenizer=lengths)
    assert data[:]["input_ids"].tolist() == [[1, 2], [3, 0]] and calls == [["a bb", "ccc"]]
    saved = rf.Schema.from_json(data.schema.to_json())
    assert plain(rf.read_text(path, like=saved, tokenizer=lengths)[:]) == plain(data[:])
    with pytest.raises(ValueError, match="tokenizer= again"):
        rf.read_text(path, like=saved)[0]
