import io
import json

import numpy as np
import pytest
from rich.console import Console
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import rowfeed as rf
from rowfeed.cli.report.chat_display import print_chat
from tests.command_line import run
from tests.formats.tokens.writing import joined, write_flat, write_megatron

TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<end>\n{% endfor %}"
TEMPLATE += "{% if add_generation_prompt %}a:{% endif %}"
DOCUMENTS = [[5] * size + [0] for size in range(100)]


def chat(*turns):
    return {
        "messages": [{"role": ("user", "assistant")[n % 2], "content": one} for n, one in enumerate(turns)]
    }


@pytest.fixture
def lines(write):
    return lambda *rows: write("".join(f"{json.dumps(row)}\n" for row in rows), "rows.jsonl")


@pytest.fixture
def flags(tmp_path):
    """For a tokenizer that has a token for each byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({char: n for n, char in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return "--tokenizer", tmp_path / "tokenizer.json", "--chat-template", TEMPLATE


def pasted(text):
    (line,) = [line for line in text.splitlines() if line.startswith("data = ")]
    return eval(line.removeprefix("data = "), {"rf": rf})


@pytest.mark.parametrize("streaming", [(), ("--streaming",)])
def test_a_chat_is_shown_with_its_learnt_tokens(lines, flags, streaming):
    path = lines(chat("né?", "né!", "so", "ja"), chat("a", "b"))
    found = run("inspect", path, *flags, *streaming, "--json").json
    (side,), (lengths,) = found["chat"]["sides"], found["lengths"]
    assert [(part["text"], part["tokens"], part["learnt"]) for part in side["parts"]] == [
        ("u:né?<end>\na:", 10, False),
        ("né!<end>", 5, True),
        ("\nu:so<end>\na:", 9, False),
        ("ja<end>", 3, True),
        ("\n", 1, False),
    ]
    assert (found["format"], found["chat"]["line"], side["learnt_share"]) == ("chat", 1, 10 / 38)
    assert (lengths["min"], lengths["max"], lengths["sampled"]) == (10, 28, bool(streaming))
    out = run("inspect", path, *flags, *streaming).out
    assert "| u:né?<end>\n| a:⟦né!<end>⟧\n| u:so<end>\n| a:⟦ja<end>⟧\n" in out
    assert "26.3% of the tokens are learnt" in out
    assert next(iter(rf.Loader(pasted(out), 2)))["labels"].ne(-100).sum() == 10


def test_both_sides_of_a_preference_are_shown(lines, flags):
    path = lines(*({"ask": f"q{n}", "chosen": "yes", "rejected": "never", "n": n} for n in range(3)))
    out = run("inspect", path, *flags, "--columns", "prompt=ask", "--where", "n > 0", "--row", 1).out
    assert "Chosen: 13 tokens, 4 learnt\n| u:q2<end>\n| a:⟦yes<end>⟧" in out
    assert "Rejected: 15 tokens, 6 learnt\n| u:q2<end>\n| a:⟦never<end>⟧" in out
    assert all(fact in out for fact in ("Keeping 2 of 3 rows", "line 3", "30.8% of the chosen", "longest 15"))
    assert "there is no 3" in run("inspect", path, *flags, "--columns", "prompt=ask", "--row", 3).err


def test_a_chats_text_stays_text_and_is_shortened(lines, flags):
    odd = "\x1b[2J[red]:smile:\r⟦x⟧ [[y]]\ndata = 1"
    path = lines(chat(odd, f"first{'.' * 5000}last", *["q", "a"] * 40))
    out = run("inspect", path, *flags).out
    assert "| u:\\x1b[2J[red]:smile:\\r\\u27e6x\\u27e7 [[y]]\n| data = 1<end>" in out
    assert all(fact in out for fact in ("⟦first.", ".last<end>⟧", "more characters", "more tokens"))
    assert len(out) < 2500
    plain = io.TextIOWrapper(io.BytesIO(), "ascii", "replace", write_through=True)
    print_chat(run("inspect", path, *flags, "--json").json, Console(file=plain))
    assert all(fact in plain.buffer.getvalue() for fact in (b"a:[[a<end>]]", rb"[\[y]\]"))


def test_a_bad_chat_is_listed_and_then_is_the_error(lines, flags):
    code, out, err = run("inspect", lines(chat("unanswered"), chat("a", "b")), *flags)
    assert (code, "1 bad row" in out, "⟦b<end>⟧" in out, "line 1" in err) == (1, True, True, True)


def test_chats_without_a_tokenizer_say_what_to_pass(lines):
    for command in ("inspect", "profile"):
        code, _, err = run(command, lines(chat("a", "b"), chat("c", "d")))
        assert (code, "these rows are chats" in err, "pass --tokenizer" in err) == (1, True, True)
    path = lines(*(chat("a", "b") | {"n": n % 3, "y": n % 2} for n in range(9)))
    found = run("inspect", path, "--json").json
    assert (found["format"], "pass --tokenizer" in found["warnings"][0]) == ("jsonl", True)
    assert "--tokenizer" not in run("inspect", path, "--label", "y").out
    assert "--tokenizer" not in run("inspect", lines({"messages": 3}, {"messages": 4})).out


def test_every_kind_of_token_file_has_its_lengths(lines, tmp_path):
    flat = write_flat(tmp_path / "flat.bin", joined(DOCUMENTS))
    for arguments in (
        (flat, "--dtype", "uint16", "--eos", 0),
        (write_megatron(tmp_path / "pair", DOCUMENTS),),
        (lines(*({"input_ids": one} for one in DOCUMENTS)),),
    ):
        found = run("inspect", *arguments, "--json").json
        (lengths,) = found["lengths"]
        assert (found["format"], lengths["tokens"], lengths["max"]) == ("tokens", 5050, 100)
        assert lengths["percentiles"] == {"50": 50, "90": 90, "99": 99}
        assert [one["rows"] for one in lengths["histogram"]] == [1, 1, 2, 4, 8, 16, 32, 36]
        assert lengths["histogram"][-1] == {"from": 65, "to": 100, "rows": 36}
        assert len(pasted(out := run("inspect", *arguments).out)) == 100
        assert "90% have up to 90" in out
    assert "On the command line: --dtype" in run("inspect", flat).err
    assert "Pass --eos" in run("inspect", flat, "--dtype", "uint16").out


def test_each_text_has_its_lengths_in_tokens(lines, flags):
    path = lines(*({"en": "é" * n, "de": "a" * 20} for n in range(1, 11)))
    arguments = path, "--text", "en", "--text-target", "de", *flags[:2], "--max-length", "en=16"
    source, target = run("inspect", *arguments, "--json").json["lengths"]
    assert (source["columns"], source["min"], source["max"], source["at_limit"]) == (["en"], 2, 16, 3)
    assert (target["columns"], target["histogram"]) == (["de"], [{"from": 20, "to": 20, "rows": 10}])
    out = run("inspect", *arguments).out
    assert ("3 reach the limit of 16" in out, "No label" in out) == (True, False)
    assert "labels" in pasted(out)[:2]


def test_blocks_are_counted_and_the_call_packs_them(lines, flags, tmp_path, write):
    flat = write_flat(tmp_path / "flat.bin", np.tile([5, 5, 0], 8))
    for arguments, count in (
        ((flat, "--dtype", "uint16", "--pack", 8), 3),
        ((flat, "--dtype", "uint16", "--eos", 0, "--pack", 8, "--whole"), 4),
        ((lines(*[chat("a", "b")] * 6), *flags, "--pack", 25, "--whole"), 3),
        ((write("abc\n" * 6, "a.txt"), *flags[:2], "--pack", 8, "--eos", "<end>"), 3),
    ):
        out = run("inspect", *arguments).out
        assert (f"Packed into {count} blocks" in out, len(pasted(out))) == (True, count)
    assert "needs --pack" in run("inspect", flat, "--dtype", "uint16", "--whole").err


def test_profile_and_cache_take_chats_and_tokens(lines, flags, tmp_path):
    flat = write_flat(tmp_path / "flat.bin", joined(DOCUMENTS))
    for arguments in (
        (lines(*[chat("a", "b")] * 50), *flags, "--max-tokens", 64, "--bucket"),
        (flat, "--dtype", "uint16", "--eos", 0, "--pack", 16, "--cache"),
    ):
        assert run("profile", *arguments, "--seconds", 0.01, "--json").json["bottleneck"]
    assert {"chats", "documents"} <= {entry["kind"] for entry in run("cache", "--json").json["entries"]}


def test_train_points_to_fit_and_trainer(lines, flags, tmp_path):
    flat, path = write_flat(tmp_path / "a.bin", [5, 6]), lines(chat("a", "b") | {"a": "x", "b": "y"})
    for arguments in (
        (path,),
        (path, *flags),
        (flat, "--dtype", "uint16"),
        (path, "--text", "a", "--text-target", "b"),
    ):
        code, _, err = run("train", *arguments)
        assert (code, "rf.fit or to rf.hf.Trainer" in err) == (1, True), err


def test_train_batches_labelled_text_by_tokens(write):
    path = write("a fine day\tgood\na wet and windy day\tbad\n" * 10, "lines.txt")
    assert "in batches of 12 tokens" in run("train", path, "--max-tokens", 12, "--epochs", 1).out
    assert "max_tokens" in run("train", write("a,y\n1,0\n2,1\n3,1\n"), "--label", "y", "--max-tokens", 9).err


def test_a_model_of_text_reads_rows_that_look_like_chats_as_it_was_trained(lines, flags, tmp_path):
    path = lines(*({"prompt": f"q{n}", "completion": "ab"[n % 2]} for n in range(20)))
    columns = "--text", "prompt", "--label", "completion"
    assert run("train", path, *columns, *flags[:2], "--epochs", 1, "--out", tmp_path / "run").code == 0
    assert "accuracy" in run("evaluate", tmp_path / "run", path, *flags[:2], "--json").json
