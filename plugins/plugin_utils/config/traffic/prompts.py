"""One request's text, from a plain prompt, OpenAI's messages or a ShareGPT conversation."""

import json
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ...protocol.traffic import Prompt
from . import nesting

BYTES_PER_TOKEN = 4  # in English, by which lengths are estimated until a model's tokenizer counts them
MOST_TEMPLATE_TOKENS = 256  # that a chat template may add to a whole prompt
_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "bing": "assistant", "bard": "assistant"}
_KEPT = ("name", "tool_calls", "tool_call_id")


def parse(value: object, system: object = None, tools: object = None, answer: object = None) -> Prompt | None:
    """Return the prompt in a row's cells, or None if there is nothing to send.

    The caller puts words such as "line 5" before an error's text.
    """
    if isinstance(value, list):
        prompt = _of_list(value)
    elif isinstance(value, str):
        prompt = Prompt(text=value) if value.strip() else None
    elif value in (None, {}) or value != value:  # NaN is not equal to itself
        prompt = None
    else:
        raise InputError("has a prompt that is neither text nor a list of messages. Write one of those.")
    if system and isinstance(system, str | list):
        if prompt:
            messages = [{"role": "system", "content": _text(system)}, *prompt.as_chat]
            prompt = replace(prompt, text="", messages=messages)
        elif not isinstance(value, list):  # an instruction that needs no input
            prompt = Prompt(text=_text(system))
    if not prompt:
        return None
    if answer and (answered := _answer(answer)):
        prompt = replace(prompt, answer=answered)
    return replace(prompt, tools=tools) if prompt.messages and isinstance(tools, list) else prompt


def decoded(cell: str) -> object:
    """Return the messages that a table's cell holds as JSON."""
    messages = nesting.decoded(cell)
    if isinstance(messages, str):
        raise InputError("has messages that are not JSON. Write them as a list in square brackets.")
    return messages


def _answer(value: object) -> str:
    """Return the answer's text, from plain text or from all of a response's choices."""
    match value:
        case str(text) | {"text": str(text)}:
            return text
        case {"message": dict(message)}:
            return _said(_message(message))
        case list(choices):
            return "".join(_answer(choice) for choice in choices if isinstance(choice, dict))
    return ""


def _of_list(items: list[Any]) -> Prompt | None:
    if not all(isinstance(item, dict) and ("role" in item or "from" in item) for item in items):
        raise InputError("has a list that is not of messages. Give each a role and content, and each request a line.")
    messages = [_message(item) for item in items]
    roles = [message["role"] for message in messages]
    if "user" not in roles and not set(roles) <= {"system", "assistant"}:
        raise InputError("has no message from the user. Call the roles system, user and assistant.")
    if "user" not in roles or not any(one["content"].strip() for one in messages if one["role"] != "assistant"):
        return None
    if "from" in items[0]:  # as vLLM reads ShareGPT: the first question and its answer
        asked = roles.index("user")
        answer = [one for one in messages[asked + 1 : asked + 2] if one["role"] == "assistant"]
        messages = [*(one for one in messages[:asked] if one["role"] == "system"), messages[asked], *answer]
    if messages[-1]["role"] == "assistant":
        return Prompt(messages=messages[:-1], answer=_said(messages[-1]))
    return Prompt(messages=messages)


def _message(item: dict[str, Any]) -> dict[str, Any]:
    role = str(item.get("role") or item.get("from")).strip().lower()
    kept = {key: item[key] for key in _KEPT if item.get(key)}
    return {"role": _ROLES.get(role, role), "content": _text(item.get("content", item.get("value"))), **kept}


def _text(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        return "\n".join(str(part["text"]) for part in content)
    raise InputError(
        "has a message that is not text, such as an image. Remove it, or give lengths in place of prompts."
    )


def content(prompt: Prompt) -> bytes:
    """Return all that the model reads, roughly in the order of a chat template."""
    if prompt.text:
        return prompt.text.encode()
    tools = [json.dumps(prompt.tools, default=str)] if prompt.tools else []
    messages = (f"{one['role'][:1]}:{_said(one)}" for one in prompt.messages)
    return "\n".join((*tools, *messages)).encode()


def as_text(prompt: Prompt) -> str:
    """Join a prompt's messages without their roles, so that it can be sent as one message."""
    tools = [json.dumps(prompt.tools, default=str)] if prompt.tools else []
    return prompt.text or "\n\n".join((*tools, *map(_said, prompt.messages)))


def _said(message: dict[str, Any]) -> str:
    return f"{message['content']}{json.dumps(message['tool_calls']) if 'tool_calls' in message else ''}"


def most_tokens(prompt: Prompt, size: int) -> int:
    """Return the most tokens that a prompt of `size` bytes can have. No tokenizer makes two tokens of one byte."""
    return size + (MOST_TEMPLATE_TOKENS + 8 * len(prompt.messages) if prompt.messages else 8)
