"""Chat templates that are built in different ways.

Each has `{{ on }}` and `{{ off }}` round what is to be learnt. Only the reference defines those.
"""

_EACH = "{% for m in messages %}"
_IF_ANSWER = "{% if m.role == 'assistant' %}"
_ON = _IF_ANSWER + "{{ on }}{% endif %}"
_TOOLS = "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"

TEMPLATES = {
    "chatml": _EACH + "<|im_start|>{{ m.role }}\n" + _ON + "{{ m.content }}<|im_end|>{{ off }}\n{% endfor %}",
    "a default system message": (
        "{% if messages[0].role != 'system' %}<|im_start|>system\nYes.<|im_end|>\n{% endif %}"
        + (_EACH + "{{ '<|im_start|>' + m['role'] + '\n' }}" + _ON)
        + "{{ m['content'] + '<|im_end|>' }}{{ off }}\n{% endfor %}"
    ),
    "headers, trimmed": (
        "{{ bos_token }}" + _EACH + "<|head|>{{ m.role }}<|/head|>\n\n" + _ON
        + "{{ m.content | trim }}<|eot|>{{ off }}{% endfor %}"
    ),
    "inst, with the system folded in": (
        "{% set has = messages[0].role == 'system' %}{% for m in messages[1 if has else 0:] %}"
        + _IF_ANSWER + " {{ on }}{{ m.content.strip() }} {{ eos_token }}{{ off }}{% else %}"
        "{{ bos_token }}[INST] "
        "{% if has and loop.first %}<<SYS>>\n{{ messages[0].content }}\n<</SYS>>\n\n{% endif %}"
        "{{ m.content.strip() }} [/INST]{% endif %}{% endfor %}"
    ),
    "the system moved to the last question": (
        _EACH + _IF_ANSWER + "{{ on }}{{ m.content }}</s>{{ off }}{% elif m.role == 'user' %}[INST]"
        "{% if loop.revindex == 2 and messages[0].role == 'system' %}{{ messages[0].content }}\n\n{% endif %}"
        "{{ m.content }}[/INST]{% endif %}{% endfor %}"
    ),
    "reasoning kept only in the last turn": (
        _EACH + "<|im_start|>{{ m.role }}\n" + _IF_ANSWER
        + "{% set parts = m.content.split('</think>') %}"
        "{% set thought = m.reasoning_content or (parts[0].split('<think>')[-1] if parts[1:] else '') %}"
        "{% if loop.last %}{{ on if thought.strip() }}<think>\n{{ thought.strip() }}\n</think>\n\n{% endif %}"
        "{{ on }}{{ parts[-1].lstrip('\n') }}{% else %}{{ m.content }}{% endif %}"
        "<|im_end|>{{ off }}\n{% endfor %}"
    ),
    "generation tags": (
        _EACH + "<|{{ m.role }}|>\n" + _IF_ANSWER
        + "{% generation %}{{ on }}{{ m.content }}<|end|>{{ off }}\n{% endgeneration %}"
        "{% else %}{{ m.content }}<|end|>\n{% endif %}{% endfor %}"
    ),
    "an end token after the whole chat": (
        _EACH + "<|{{ m.role }}|>\n" + _ON + "{{ m.content }}<|end|>{{ off }}\n{% endfor %}{{ eos_token }}"
    ),
    "a header after the whole chat": (
        _EACH + "<|head|>{{ m.role }}<|/head|>" + _ON
        + "{{ m.content }}<|eot|>{{ off }}{% endfor %}<|head|>assistant<|/head|>"
    ),
    "another ending for the last turn": (
        _EACH + "<|{{ m.role }}|>" + _ON
        + "{{ m.content }}{{ '</s>' if loop.last else '<|end|>' }}{{ off }}{% endfor %}"
    ),
    "an ending of several tokens": (
        _EACH + "<turn>{{ m.role }}\n" + _ON + "{{ m.content }}</turn>{{ off }}\n{% endfor %}"
    ),
    "a macro, and parts": (
        "{% macro said(m) %}{% for part in ([{'text': m.content}] if m.content is string else m.content) %}"
        "{{ part.text | trim }}{{ ' ' if not loop.last }}{% endfor %}{% endmacro %}"
        + _EACH + "{{ m.role | upper }}: " + _ON + "{{ said(m) }}</s>{{ off }}\n{% endfor %}"
    ),
    "tool calls in tags": (
        _TOOLS + _EACH + "<|im_start|>{{ m.role }}\n" + _ON + "{{ m.content }}"
        "{% for call in m.tool_calls %}{{ '\n' if m.content or not loop.first }}"
        '<tool_call>\n{"name": "{{ call.function.name }}", '
        '"arguments": {{ call.function.arguments | tojson }}}'
        "\n</tool_call>{% endfor %}<|im_end|>{{ off }}\n{% endfor %}"
    ),
    "tool calls with their own ending": (
        _EACH + "<|{{ m.role }}|>" + _ON + "{% if m.tool_calls %}{% for call in m.tool_calls %}"
        "[CALL]{{ call.id }}:{{ call.function | tojson }}{% endfor %}<|call|>"
        "{% else %}{{ m.content }}<|end|>{% endif %}{{ off }}{% endfor %}"
    ),
}  # fmt: skip

# These leave the last answer open, and so get a warning.
UNENDED = {
    "no end token in the last turn": (
        _EACH + "<|{{ m.role }}|>" + _ON
        + "{{ m.content | trim }}{{ '<|end|>' if not loop.last }}{{ off }}{% endfor %}"
    ),
    "only headers": _EACH + "<|{{ m.role }}|>\n" + _ON + "{{ m.content | trim }}{{ off }}\n{% endfor %}",
}  # fmt: skip
