"""Questions with known answers, which catch a model that serves fast nonsense."""

import contextlib
import re

from ...plugin_utils.records.record import Answer
from .target import Engine, EngineError

# The start of a sentence, the same as a question, and the answer.
_QUESTIONS = (
    ("The capital of France is", "What is the capital of France?", "paris"),
    ("The opposite of hot is", "What is the opposite of hot?", "cold"),
    ("Monday, Tuesday, Wednesday,", "Which day comes after Wednesday?", "thursday"),
    ("The capital of Japan is", "What is the capital of Japan?", "tokyo"),
)


def ask(engine: Engine, timeout: float) -> list[Answer]:
    """Base models go on with a sentence. Some chat models make sense only in their template, so that is tried next."""
    answers = []
    for opening, question, expected in _QUESTIONS:
        answer = engine.complete(opening, 12, timeout) if engine.completes else engine.chat(question, 256, timeout)
        if engine.completes and not _holds(answer, expected):
            with contextlib.suppress(EngineError):  # a base model has no template
                answer = engine.chat(question, 256, timeout)
        answers.append(Answer(question=question, answer=answer.strip()[:200], correct=_holds(answer, expected)))
    return answers


def _holds(answer: str, expected: str) -> bool:
    return expected in re.findall(r"\w+", answer.lower())


def score(answers: list[Answer]) -> float:
    return sum(answer.correct for answer in answers) / len(answers)
