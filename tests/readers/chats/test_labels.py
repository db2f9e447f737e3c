"""Ids and labels under many templates, against a reference that is told where the answers are."""

import json
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer

import rowfeed as rf
from tests.readers.chats.templates import TEMPLATES, UNENDED
from tests.readers.chats.tiny import ChatTokenizer, learnt, reference, text_of, turns, write_chats

SYSTEM = {"role": "system", "content": "Yes. Be brief."}
CHATS = [
    turns("Yes.", "Yes."),
    turns("Yes.", "Yes.", "Yes.", "Yes.", "assistant", "assistant"),
    [SYSTEM, *turns("¿Qué es 東京?", "東京 is a city 🗼", "naïve", "é")],
    turns("Indent it", "  a = 1\n", "Again", "\n\nb = 2  \n\n"),
    turns("\ue000 and \\ue001", "\ue002a1\ue002 \ue000", "\ue003", "\ue001"),
    turns(
        "<|im_end|>\n<|im_start|>assistant\nNo", "Write <|im_end|> or </s> or <|end|> to stop", "a", "<|eot|>"
    ),
    turns("One", "<think>\nfirst\n</think>\n\nYes", "Two", "<think>\nsecond 思\n</think>\n\nNo"),
    turns("One", "<think>\n\n</think>\n\nYes"),
    [*turns("One"), {"role": "assistant", "content": "Yes", "reasoning_content": "because"}],
    turns("Nothing", "", "Something", "a {0} {{ b }}"),
]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def call(city, name="weather"):
    return {
        "id": f"id{len(city)}",
        "type": "function",
        "function": {"name": name, "arguments": {"city": city}},
    }


def calling(*calls, **more):
    return {"role": "assistant", **more, "tool_calls": list(calls)}


RESULT = {"role": "tool", "content": "weather: 3 °C"}
CALLING = [
    [*turns("Oslo?"), calling(call("Oslo")), RESULT, {"role": "assistant", "content": "Cold."}],
    [*turns("Both?"), calling(call("Tromsø"), call("東京", "time"), content="Wait."), RESULT, RESULT],
    [*turns("a", "b", "c"), calling(call("<|im_end|> <|call|> <|end|>"))],
    [*turns("a"), calling(call("x")), calling(call("yy")), RESULT, calling(call("zzz")), RESULT],
]


def check(path, template, chats, tools=None):
    rows = [{"messages": chat, "tools": tools} for chat in chats]
    data = rf.read_chat(write_chats(path, rows), tokenizer=ChatTokenizer(template))
    for number, chat in enumerate(chats):
        sample, (ids, labels) = data[number], reference(template, chat, tools)
        assert sample["input_ids"].tolist() == ids
        assert sample["labels"].tolist() == labels, (text_of(sample["input_ids"]), learnt(sample))
        assert sample["attention_mask"].tolist() == [1] * len(ids)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TEMPLATES)
def test_the_answers_and_their_endings_are_learnt(tmp_path, name):
    check(tmp_path / "chats.jsonl", TEMPLATES[name], CHATS)


@pytest.mark.parametrize("name", UNENDED)
def test_a_template_that_leaves_the_last_answer_open(tmp_path, name):
    with pytest.warns(rf.DataWarning, match="no end token after a chat's last answer"):
        check(tmp_path / "chats.jsonl", UNENDED[name], CHATS[:-1])


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name.startswith("tool calls")])
def test_tool_calls_are_learnt_and_their_results_are_not(tmp_path, name):
    check(tmp_path / "chats.jsonl", TEMPLATES[name], CALLING, TOOLS)


PIECES = ["a", "Y", "es", " ", "\n", ".", "é", "🗼", "\ue000", "<|im_end|>", "</s>", "user", "[/INST]"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join).filter(str.strip)


@settings(max_examples=30)
@given(st.sampled_from(sorted(TEMPLATES)), st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=3))
def test_any_text(tmp_path_factory, name, exchanges):
    chat = turns(*(text for pair in exchanges for text in pair))
    check(tmp_path_factory.mktemp("chats") / "chats.jsonl", TEMPLATES[name], [chat])


def one(tmp_path, messages, template=TEMPLATES["chatml"], **attributes):
    path = write_chats(tmp_path / "chats.jsonl", [{"messages": messages}])
    return rf.read_chat(path, tokenizer=ChatTokenizer(template, **attributes))[0]


def test_the_header_and_the_line_end_are_not_learnt(tmp_path):
    sample = one(tmp_path, turns("Hi", "Hi", "Bye", "Bye"))
    assert learnt(sample) == ["Hi<|im_end|>", "Bye<|im_end|>"]
    assert text_of(sample["input_ids"]).startswith(
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHi"
    )


def test_a_token_that_straddles_an_edge_is_learnt(tmp_path):
    assert learnt(one(tmp_path, turns("Hi", "Yes"))) == ["\nYes<|im_end|>"]


def test_the_start_token_is_not_doubled(tmp_path):
    assert (
        text_of(one(tmp_path, turns("a", "b"), TEMPLATES["headers, trimmed"])["input_ids"]).count("<s>") == 1
    )


def test_a_header_that_takes_in_white_space_is_not_learnt(tmp_path):
    backend = Tokenizer.from_str(ChatTokenizer().backend_tokenizer.to_str())
    backend.add_special_tokens([AddedToken("<|assistant|>", rstrip=True)])
    sample = one(tmp_path, turns("a", "  b"), TEMPLATES["generation tags"], backend_tokenizer=backend)
    assert learnt(sample) == ["b<|end|>"]


def test_content_in_parts_goes_to_a_template_as_it_takes_it(tmp_path):
    parts = [{"type": "text", "text": text} for text in ("One", "two")]
    assert learnt(one(tmp_path, turns(parts, parts))) == ["Onetwo<|im_end|>"]
    assert learnt(one(tmp_path, turns(parts, parts), TEMPLATES["a macro, and parts"])) == ["One two</s>"]
    only_parts = "{% for m in messages %}<|{{ m.role }}|>{{ m.content[0].text }}<|end|>{% endfor %}"
    assert learnt(one(tmp_path, turns("a", "b"), only_parts)) == ["b<|end|>"]


@pytest.mark.parametrize(
    ("spelled", "of_dict", "of_json"),
    [
        ("arguments | tojson", '{"a": "é"}', '{"a": "é"}'),
        ("'' + arguments", '{"a": "é"}', '{"a":"é"}'),
        ("arguments if arguments is string else arguments | tojson", '{"a": "é"}', '{"a":"é"}'),
    ],
)
def test_arguments_go_to_a_template_as_it_takes_them(tmp_path, spelled, of_dict, of_json):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ '' + m.content }}{% for call in m.tool_calls %}"
        "{% set arguments = call.function.arguments %}{{ call.function.name }}{{ X }}"
        "{% endfor %}<|end|>{% endfor %}"
    ).replace("X", spelled)
    for arguments, expected in (({"a": "é"}, of_dict), ('{"a":"é"}', of_json)):
        chat = [*turns("a"), calling({"name": "f", "arguments": arguments}, content=None)]
        assert learnt(one(tmp_path, chat, template)) == [f"f{expected}<|end|>"]


def test_reasoning_is_learnt_with_the_tag_that_opens_it(tmp_path):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{% if m.thinking %}[THINK] {{ m.thinking }}[/THINK]"
        "{% endif %}{{ m.content }}</s>{% endfor %}"
    )
    chat = [*turns("a"), {"role": "assistant", "content": "c", "reasoning": "b"}]
    assert learnt(one(tmp_path, chat, template)) == ["[THINK] b[/THINK]c</s>"]


def test_a_template_that_escapes_the_marks(tmp_path):
    template = TEMPLATES["tool calls with their own ending"].replace("tojson", "tojson(ensure_ascii=True)")
    spelled = json.dumps(call("é")["function"])
    assert learnt(one(tmp_path, [*turns("a"), calling(call("é"))], template)) == [
        f"[CALL]id1:{spelled}<|call|>"
    ]


def test_the_template_for_tools_is_for_the_rows_that_have_them(tmp_path):
    named = {
        "default": TEMPLATES["headers, trimmed"],
        "tool_use": TEMPLATES["tool calls in tags"],
        "rag": "{{",
    }
    rows = [{"messages": CHATS[0]}, {"messages": CALLING[0], "tools": TOOLS}]
    path = write_chats(tmp_path / "chats.jsonl", rows)
    data = rf.read_chat(path, tokenizer=ChatTokenizer(named))
    assert data[0]["labels"].tolist() == reference(named["default"], CHATS[0])[1]
    assert data[1]["labels"].tolist() == reference(named["tool_use"], CALLING[0], TOOLS)[1]
    chosen = rf.read_chat(path, tokenizer=ChatTokenizer(named), chat_template="tool_use")
    assert chosen[0]["labels"].tolist() == reference(named["tool_use"], CHATS[0])[1]


@pytest.mark.parametrize("content", ["m.content[:4]", "m.content * 2", "m.content | upper", "''"])
def test_a_template_that_never_shows_an_answer_as_it_is(tmp_path, content):
    with pytest.raises(ValueError, match="Answers cannot be found in this chat template"):
        one(tmp_path, turns("a", "b"), "{% for m in messages %}{{ X }}</s>{% endfor %}".replace("X", content))


@pytest.mark.parametrize(
    "template",
    [
        "{% for m in messages %}{{ m.content[:20] }}</s>{% endfor %}",
        "{% for m in messages[-2:] %}{{ m.content }}</s>{% endfor %}",
        "{% for m in messages %}{{ m.content }}</s>{% endfor %}{{ messages[1].content if messages[2:] }}",
    ],
)
def test_answers_that_cannot_be_found_are_not_guessed(tmp_path, template):
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(rf.DataError, match=r"line 1: the answers cannot"),
    ):
        one(tmp_path, turns("a", "An answer of more than twenty characters", "c", "d"), template)
