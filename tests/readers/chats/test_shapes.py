"""The ways in which files hold chats, and the rows that are bad."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from tests.readers.chats.templates import TEMPLATES
from tests.readers.chats.tiny import ChatTokenizer, learnt, numbered, text_of, turns, write_chats

TAGGED = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
SYSTEM = {"role": "system", "content": "S"}


@pytest.fixture
def read(tmp_path):
    def read_rows(*rows, template=TAGGED, parquet=False, **options):
        path = write_chats(tmp_path / "chats.jsonl", rows)
        if parquet:
            pq.write_table(pa.Table.from_pylist(list(rows)), path := tmp_path / "chats.parquet")
        return rf.read_chat(path, tokenizer=ChatTokenizer(template), **options)

    return read_rows


def shown(sample, side=""):
    """Its text, and that of what is learnt."""
    return text_of(sample[f"{side}input_ids"]), learnt(sample, side)


def share(*pairs):
    return [{"from": speaker, "value": text} for speaker, text in pairs]


@pytest.mark.parametrize("parquet", [False, True])
@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"messages": [SYSTEM, *turns("q", "b")], "prompt": "unused"}, {}),
        ({"Messages": turns("q", "b"), "System": "S"}, {}),
        ({"messages": [SYSTEM, *turns("q", "b")], "system": "S"}, {}),
        ({"messages": json.dumps([SYSTEM, *turns("q", "b")])}, {}),
        ({"messages": [json.dumps(one) for one in (SYSTEM, *turns("q", "b"))]}, {}),
        ({"messages": turns(*([{"type": "text", "text": text}] for text in "qb")), "system": "S"}, {}),
        ({"conversations": share(("system", "S"), ("human", "q"), ("gpt", "b"))}, {}),
        ({"conversations": share(("human", "q"), ("gpt", "b")), "system": "S", "tools": "[]"}, {}),
        ({"conversations": share(("human", "q"), ("bot", "b")), "system": "S"}, {"roles": {"bot": "gpt"}}),
        ({"conversations": share(("Human", "q"), (" ASSISTANT", "b")), "system": "S"}, {}),
        ({"prompt": "q", "completion": "b", "system": "S"}, {}),
        ({"prompt": [SYSTEM, *turns("q")], "completion": turns("q", "b")[1:]}, {}),
        ({"prompt": [SYSTEM, *turns("q")], "completion": "b"}, {}),
        ({"prompt": json.dumps([SYSTEM, *turns("q")]), "completion": json.dumps(turns("q", "b")[1:])}, {}),
        ({"instruction": "q", "input": "", "output": "b", "system": "S"}, {}),
        ({"instruction": "q", "output": "b", "system": "S"}, {}),
        ({"instruction": "q", "context": "", "response": "b", "system": "S"}, {}),
        ({"question": "q", "response": "b", "system_prompt": "S"}, {}),
        ({"prompt": "q", "completion": "b", "response": "unused", "system": "S"}, {}),
        ({"conversation": share(("system", "S"), ("user", "q"), ("chatgpt", "b"))}, {}),
        ({"ask": "q", "prompt": "b", "system": "S"}, {"columns": {"prompt": "ask", "completion": "prompt"}}),
        ({"dialog": [SYSTEM, *turns("q", "b")]}, {"columns": "dialog"}),
        ({"row": {"chat": [SYSTEM, *turns("q", "b")]}}, {"columns": "row.chat"}),
        (
            {"messages": turns("x", "y"), "prompt": "q", "completion": "b", "system": "S"},
            {"columns": ["completion"]},
        ),
    ],
)
def test_every_shape_gives_the_same_chat(read, row, options, parquet):
    expected = "<|system|>S<|end|><|user|>q<|end|><|assistant|>b<|end|>", ["b<|end|>"]
    assert shown(read(row, parquet=parquet, **options)[0]) == expected
    assert shown(next(iter(read(row, parquet=parquet, streaming=True, **options)))) == expected


def test_alpacas_input_and_history(read):
    row = {"instruction": "Add", "input": "1 + 1", "output": 2, "history": [["Hi", "Ho"]]}
    text = "<|user|>Hi<|end|><|assistant|>Ho<|end|><|user|>Add\n\n1 + 1<|end|><|assistant|>2<|end|>"
    assert shown(read(row)[0]) == (text, ["Ho<|end|>", "2<|end|>"])


def test_dollys_context_is_its_input(read):
    sample = read({"instruction": "When?", "context": "In May", "response": "May"})[0]
    assert shown(sample)[0] == "<|user|>When?\n\nIn May<|end|><|assistant|>May<|end|>"


@pytest.mark.parametrize(
    ("answers", "side"), [({"completion": "b"}, ""), ({"chosen": "b", "rejected": "c"}, "chosen_")]
)
@pytest.mark.parametrize(
    ("part", "column", "value", "asked"),
    [
        ("input", "context", "x", "q\n\nx"),
        ("history", "history", [["x", "y"]], "x<|end|><|assistant|>y<|end|><|user|>q"),
    ],
)
def test_a_column_beside_a_prompt_is_not_left_out_quietly(read, answers, side, part, column, value, asked):
    row, form = {"prompt": "q", column: value, **answers}, "<|user|>{}<|end|><|assistant|>b<|end|>"
    with pytest.warns(rf.DataWarning, match=f'does not see the column "{column}"'):
        assert shown(read(row)[0], side)[0] == form.format("q")
    assert shown(read(row, columns={part: None})[0], side)[0] == form.format("q")
    assert shown(read(row, columns={part: column})[0], side)[0] == form.format(asked)


def test_completions_that_are_marked_as_bad_are_not_learnt_quietly(read):
    rows = [{"prompt": "q", "completion": text, "label": text == "good"} for text in ("poor", "good")]
    with pytest.warns(rf.DataWarning, match='every completion is learnt, whatever its "label"'):
        read(*rows)
    assert list(map(learnt, read(*rows, where="label"))) == [["good<|end|>"]]


def test_answers_in_the_prompt_or_of_weight_0_are_not_learnt(read):
    assert learnt(read({"prompt": turns("a", "b", "c"), "completion": "d"})[0]) == ["d<|end|>"]
    weighted = [{**one, "weight": int(one["content"] == "b")} for one in turns("a", "b", "c", "d")]
    assert learnt(read({"messages": weighted})[0]) == ["b<|end|>"]


def test_a_completion_that_is_json_stays_text(read):
    answer = json.dumps(turns("x"))
    assert learnt(read({"prompt": "Write a chat", "completion": answer})[0]) == [f"{answer}<|end|>"]


@pytest.mark.parametrize("options", [{"template": None}, {"chat_template": False}])
def test_a_prompt_without_a_template_is_plain_text(read, options):
    rows = [{"prompt": "2 + 2 =", "completion": " 4"}, {"prompt": "<s>Hi", "completion": "!</s>"}]
    data = read(*rows, **options)
    assert [shown(data[0]), shown(data[1])] == [("<s>2 + 2 = 4</s>", [" 4</s>"]), ("<s>Hi!</s>", ["!</s>"])]
    with pytest.raises(ValueError, match="Pass chat_template="):
        read({"messages": turns("a", "b")}, **options)


def test_a_template_as_text_or_a_file(read, write):
    row = {"messages": turns("a", "b")}
    for given in (TAGGED, write(TAGGED, "chat.jinja"), str(write(TAGGED, "chat.jinja"))):
        assert learnt(read(row, template=None, chat_template=given)[0]) == ["b<|end|>"]
    with pytest.raises(ValueError, match='"chatml" is none of these'):
        read(row, chat_template="chatml")


START = turns("a", "b", "c")
GOOD, POOR = ([{"role": "assistant", "content": text}] for text in ("good", "gone"))


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": START, "chosen": GOOD, "rejected": POOR},
        {"prompt": START, "chosen": "good", "rejected": "gone"},
        {"prompt": START, "chosen": GOOD[0], "rejected": POOR[0]},
        {"prompt": START, "chosen": START + GOOD, "rejected": START + POOR},
        {"prompt": "a", "chosen": START + GOOD, "rejected": START + POOR},
        {"prompt": "a", "chosen": json.dumps(START + GOOD), "rejected": json.dumps(START + POOR)},
        {"chosen": START + GOOD, "rejected": START + POOR},
        {"input": {"messages": START}, "preferred_output": GOOD, "non_preferred_output": POOR},
    ],
)
def test_preferences_learn_what_follows_the_shared_part(read, row):
    sample = read(row)[0]
    keys = ("input_ids", "attention_mask", "labels")
    assert list(sample) == [f"{side}_{key}" for side in ("chosen", "rejected") for key in keys]
    start = "<|user|>a<|end|><|assistant|>b<|end|><|user|>c<|end|><|assistant|>"
    assert shown(sample, "chosen_") == (f"{start}good<|end|>", ["good<|end|>"])
    assert shown(sample, "rejected_") == (f"{start}gone<|end|>", ["gone<|end|>"])


def test_preferences_as_strings(read):
    sample = read({"prompt": "q", "chosen": "b", "rejected": "cc"})[0]
    assert shown(sample, "rejected_") == ("<|user|>q<|end|><|assistant|>cc<|end|>", ["cc<|end|>"])
    sample = read({"chosen": "\n\nHuman: q\n\nAssistant: ok", "rejected": "\n\nHuman: q\n\nAssistant: no!"})[
        0
    ]
    assert shown(sample, "chosen_") == ("<s>\n\nHuman: q\n\nAssistant: ok</s>", ["ok</s>"])
    assert learnt(sample, "rejected_") == ["no!</s>"]


def test_preferences_whose_prompt_has_another_name(read):
    row = {"question": "q", "chosen": "The one", "rejected": "The other"}
    with pytest.raises(rf.DataError, match=r'columns={"prompt": "question"}'):
        read(row)
    assert learnt(read(row, columns={"prompt": "question"})[0], "chosen_") == ["The one<|end|>"]
    assert learnt(read(row, columns={"prompt": None})[0], "chosen_") == ["ne</s>"]


def test_sharegpts_tool_calls(read):
    call = '{"name": "add", "arguments": {"a": 1}}'
    chat = share(("human", "q"), ("function_call", call), ("observation", "2"), ("gpt", "b"))
    data = read(
        {"conversations": chat, "tools": '[{"name": "add"}]'}, template=TEMPLATES["tool calls in tags"]
    )
    text, answers = shown(data[0])
    assert answers == [f"<tool_call>\n{call}\n</tool_call><|im_end|>", "b<|im_end|>"]
    assert (
        text.startswith('<|im_start|>system\n[{"name": "add"}]') and "<|im_start|>tool\n2<|im_end|>" in text
    )


def test_the_nulls_that_parquet_adds_are_left_out(read):
    def row(name, arguments):
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        answer = {"role": "assistant", "content": None, "tool_calls": [call]}
        return {"messages": [*turns("q"), answer], "tools": [{"name": name, "parameters": arguments}]}

    rows, template = [row("f", {"a": 1}), row("g", {"b": "x"})], TEMPLATES["tool calls in tags"]
    plain, columnar = (read(*rows, template=template, parquet=parquet) for parquet in (False, True))
    assert [shown(columnar[number]) for number in (0, 1)] == [shown(plain[number]) for number in (0, 1)]
    assert '{"a": null}' in learnt(read(row("f", {"a": None}), template=template)[0])[0]


def test_tools_may_have_any_number_of_keys(read):
    def tool(number):
        return {"function": {"parameters": {f"p{number}": {f"k{key}": 0 for key in range(900)}}}}

    assert len(read(*({"messages": turns("a", "b"), "tools": [tool(number)]} for number in range(60)))) == 60


def test_columns_that_make_no_chat_or_several(read):
    with pytest.raises(rf.DataError, match=r'the columns "q", "a" make no chat(.|\n)*Pass columns='):
        read({"q": "q", "a": "b"})
    row = {"messages": turns("a", "b"), "prompt": "a", "chosen": "b", "rejected": "c"}
    with pytest.raises(rf.DataError, match=r'columns=\["messages"\] or columns=\["chosen", "rejected"\]'):
        read(row)
    assert "chosen_labels" in read(row, columns=["chosen", "rejected"])[0]
    with pytest.raises(rf.DataError, match='no column "promt", which columns= names'):
        read(row, columns={"prompt": "promt"})
    with pytest.raises(ValueError, match='"answer" is no part'):
        read(row, columns={"answer": "chosen"})
    with pytest.raises(ValueError, match="do not go together"):
        read(row, columns=["messages", "chosen"])


def answered(**answer):
    return [*turns("a"), {"role": "assistant", **answer}]


REFUSING = "{{ raise_exception('No system, please') if messages[0].role == 'system' }}" + TAGGED
BAD = [
    (turns("a"), "no message is the assistant's"),
    (turns("a", " \n"), "the answer is empty"),
    (answered(content="b", weight=0), "every answer has the weight 0"),
    (answered(content="b", weight=0.5), "message 2: its weight must be 0 or 1, not 0.5"),
    ([{"role": "robot", "content": "a"}], 'message 1: the role "robot" is unknown'),
    ([{"content": "a"}], 'message 1: expected "role" or "from"'),
    (answered(text="b"), 'message 2: it has no "content"'),
    (answered(content=None), 'message 2: it has no "content"'),
    (answered(content=[{"type": "image"}]), "must be text or a list of text parts"),
    (answered(tool_calls=[{"function": {}}]), 'expected a tool call with a "name"'),
    (answered(tool_calls=[{"name": "f", "arguments": "{"}]), "arguments must be an object"),
    (answered(tool_calls=[{"name": "f"}]), "tool calls, which the template leaves out"),
    (["a", "b"], 'expected an object with a role and content, found "a"'),
    ([], r"expected a list of messages, found \[\]"),
    (None, "expected a list of messages, found nothing"),
    ("hello", 'or their JSON, found "hello"'),
    ([SYSTEM, *turns("a", "b")], 'the chat template refuses this chat: "No system, please"'),
    (turns("a" * 100, "b"), "the answer is lost to max_length=60: it lies in tokens 104 to 105 of 105"),
    (turns("a", "\ud83d"), "half of a character"),
    (b'{"messages": [', "not valid JSON"),
    (b"[1]", "expected a JSON object"),
]


@pytest.mark.long
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("messages", "reason"), BAD)
def test_a_bad_row_is_named_by_its_line(write, messages, reason, streaming):
    lines = [json.dumps(row) for row in numbered(30)]
    lines.insert(4, messages.decode() if isinstance(messages, bytes) else json.dumps({"messages": messages}))
    path = write("\n".join(["", *lines]), "chats.jsonl")
    options = {"tokenizer": ChatTokenizer(REFUSING), "max_length": 60, "streaming": streaming}
    with pytest.raises(rf.DataError, match=f'line 6.*{reason}(.|\n)*on_error="skip"') as caught:
        rf.read_chat(path, **options)
    assert caught.value.line == 6
    for _ in range(2):  # the second time from the cache
        with pytest.warns(rf.DataWarning, match="Skipped 1 bad row"):
            data = rf.read_chat(path, on_error="skip", **options)
            numbers = [int(learnt(sample)[0].split()[0]) for sample in data]
        assert numbers == list(range(30))
        assert [row.line for row in data.bad_rows] == [6]


def test_a_bad_row_of_parquet_is_named_by_its_number(read):
    with pytest.raises(rf.DataError, match='row 3, column "messages": there is no answer'):
        read(*numbered(3), {"id": 3, "messages": turns("a")}, parquet=True)


def test_too_many_bad_rows(read):
    with pytest.raises(rf.DataError, match="1 of 3 rows are bad"):
        read(*numbered(2), {"messages": turns("a")}, on_error="skip")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"chosen": GOOD, "rejected": POOR}, "share no prompt"),
        ({"chosen": "Yes", "rejected": "No"}, "share no prompt"),
        ({"chosen": "same", "rejected": "same"}, "no token after those of the prompt"),
        ({"prompt": "a", "chosen": "b", "rejected": None}, 'column "rejected": expected text'),
        ({"prompt": None, "completion": "b"}, "the prompt is missing"),
        (
            {"prompt": turns("a", "b"), "completion": turns("c")},
            "no message is the assistant's after the prompt",
        ),
        (
            {"prompt": "a", "chosen": str(START + GOOD), "rejected": str(START + POOR)},
            "as Python prints them",
        ),
    ],
)
def test_bad_pairs(read, row, reason):
    with pytest.raises(rf.DataError, match=f"line 1.*{reason}"):
        read(row)


@pytest.mark.parametrize("streaming", [False, True])
def test_answers_that_are_cut_in_part_are_counted(read, streaming):
    rows = [{"messages": chat} for chat in (turns("a", "b"), turns("a", "bcdefg"), turns("a", "b", "c", "d"))]
    with pytest.warns(rf.DataWarning, match="max_length=7 cuts off some of the answers in 2 of 3 chats"):
        samples = list(read(*rows, max_length=7, streaming=streaming))
    assert list(map(learnt, samples)) == [["b<|end|>"], ["bcd"], ["b<|end|>"]]


def test_a_stream_counts_cut_answers_to_its_end(tmp_path):
    rows = [{"messages": turns("a", "bcdefg")}, {"messages": turns("a", "b")}]
    paths = [write_chats(tmp_path / f"{number}.jsonl", rows) for number in range(3)]
    stream = rf.read_chat(paths, tokenizer=ChatTokenizer(TAGGED), max_length=7, streaming=True)
    with pytest.warns(rf.DataWarning) as caught:
        list(stream)
    assert "in 3 of 6 chats" in str(caught[-1].message)


def test_the_tokenizers_own_limit_and_sides(tmp_path):
    path = write_chats(tmp_path / "chats.jsonl", [{"messages": turns(ask, "b")} for ask in ("a", "c" * 20)])
    with pytest.raises(rf.DataError, match=r"line 2.*max_length=8, the limit of the tokenizer"):
        rf.read_chat(path, tokenizer=ChatTokenizer(TAGGED, model_max_length=8))
    left = ChatTokenizer(TAGGED, model_max_length=8, truncation_side="left", padding_side="left")
    batch = rf.read_chat(path, tokenizer=left)[:]
    assert [text_of(ids) for ids in batch["input_ids"]] == [
        "<pad><pad><|user|>a<|end|><|assistant|>b<|end|>",
        "cccc<|end|><|assistant|>b<|end|>",
    ]
    assert (batch["labels"] >= 0).tolist() == [[False] * 6 + [True] * 2] * 2
