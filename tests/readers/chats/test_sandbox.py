"""What a template is offered, and what it is refused."""

import tracemalloc

import pytest

import rowfeed as rf
from tests.readers.chats.tiny import ChatTokenizer, learnt, text_of, turns, write_chats

TAGGED = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"


@pytest.fixture
def start(tmp_path):
    """What some Jinja writes before a chat."""

    def written(source, **options):
        path = write_chats(tmp_path / "chats.jsonl", [{"messages": turns("a", "b")}])
        sample = rf.read_chat(path, tokenizer=ChatTokenizer(source + TAGGED), **options)[0]
        return text_of(sample["input_ids"]).partition("<|user|>")[0]

    return written


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ {'b': '<é>', 'a': 1} | tojson }}", '{"b": "<é>", "a": 1}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        ("{% for n in range(9) %}{% if n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}", "01"),
        ("  {% if true %}\nx\n  {% endif %}\n", "x\n"),
        ("{% set ns = namespace(n=1) %}{% set ns.n = ns.n * 2 ** 3 % 5 %}{{ ns.n ~ dict(a='-').a }}", "3-"),
        ("{{ '{}!'.format(bos_token) }}{{ '%s' % tools }}{{ add_generation_prompt }}", "<s>!NoneFalse"),
        ("{{ messages | selectattr('role', 'eq', 'x') | map(attribute='role') | join(',') }}.", "."),
    ],
)
def test_what_transformers_offers(start, source, text):
    assert start(source) == text


def test_the_date_is_fixed(start):
    assert start("{{ strftime_now('%d %b %Y %H:%M') }}") == "26 Jul 2024 00:00"
    assert start("{{ strftime_now('%Y-%m-%d') }}", today="2031-02-03") == "2031-02-03"


def test_variables_of_the_users(start):
    assert start("{{ mood }}{{ bos_token }}", template_variables={"mood": 1, "bos_token": "^"}) == "1^"


def doubling(start, twice):
    loop = f"{{% for _ in range(60) %}}{{% set ns.x = {twice} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(x={start}) %}}{loop}{{{{ ns.x }}}}"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ messages[0].update(content='') }}", "unsafe"),
        ("{{ dict.update(messages[0], content='') }}", "no attribute"),
        ("{{ raise_exception.__globals__.keys() }}", "unsafe"),
        ("{{ namespace(__html__=range) }}", "underscore"),
        ("{% include 'other' %}", "no loader"),
        ("{{ [1, 2] | random }}", "No filter named"),
        ("{% if %}", "cannot be read at its line 1"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "far more steps"),
        ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(9999) }}", "recursion"),
        ("{{ 9 ** (9 ** 9) }}", "huge number"),
        (doubling(3, "ns.x * ns.x"), "huge number"),
        (doubling("'a' * 999", "[ns.x, ns.x]"), "far more steps"),
        (doubling("'a' * 999", "{1: ns.x, 2: ns.x}"), "far more steps"),
    ],
)
def test_a_template_reaches_no_code_and_ends(start, source, reason):
    with pytest.raises(ValueError, match=f"chat template.*{reason}"):
        start(source)


@pytest.mark.parametrize(
    "source",
    [
        "{{ 'a' * 10 ** 9 }}",
        "{{ 'a'.ljust(10 ** 9) }}",
        "{{ 'a' | center(1000000000) }}",
        "{{ '%1000000000d' % 1 }}",
        "{{ '{:1000000000}'.format(1) }}",
        "{% set a = 'a' * 40000 %}{{ a.replace('a', a) }}",
        "{% set a = 'a' * 40000 %}{{ a | join(a) }}",
        "{% set a = 'a' * 40000 %}{% for _ in a %}{{ a }}{% endfor %}",
        *(doubling("'a'", twice) for twice in ("ns.x + ns.x", "ns.x ~ ns.x", "[ns.x, ns.x] | join")),
    ],
)
def test_a_template_takes_little_memory(start, source):
    start("")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"steps or memory|may be huge"):
            start(source)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_a_long_chat_may_take_more_work(tmp_path):
    quadratic = "{% for a in messages %}{% for b in messages %}{% endfor %}{% endfor %}" + TAGGED
    path = write_chats(tmp_path / "chats.jsonl", [{"messages": turns(*["Some words, and more"] * 760)}])
    assert len(learnt(rf.read_chat(path, tokenizer=ChatTokenizer(quadratic))[0])) == 380
