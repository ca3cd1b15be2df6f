"""`rentbench shortlist`."""

import json
from pathlib import Path

from ..plugins.plugin_utils.capacity import shapes
from ..plugins.plugin_utils.config.model_shape import ModelShape
from ..plugins.plugin_utils.errors import InputError
from ..shortlist import choices, output, study_file
from ..shortlist.answer import Answer
from ..shortlist.market import Market
from ..shortlist.question import Question
from ..shortlist.selection import Shortlist


def shortlist(question: Question, market: Market, out: Path | None, *, as_json: bool) -> None:
    if out:
        study_file.refuse_to_replace(out)
    shape = _shape(question.study.models[0].id)
    found = Shortlist(*choices.weigh(question.study, shape, market.offers(question.study), question.needs))
    if out and found.choices:
        study_file.write(out, question, found)
    answer = Answer(found, question, market, out)
    if as_json:
        print(json.dumps(output.as_data(answer), indent=2))
    else:
        output.show(answer)


def _shape(model: str) -> ModelShape:
    shape = shapes.look_up(model)
    if shape is None:
        remedy = "Check the path" if model.startswith("/") else "Check that this computer reaches the Hub"
        raise InputError(
            f"The config of {model} cannot be read, and nothing can be estimated without it. {remedy}, or give a folder"
            " that has its config.json."
        )
    if shape.is_guessed:
        raise InputError(
            f"The config of {model} is not understood ({shape.unread}), so an estimate would be a guess. Write a study"
            " for it, and see `rentbench plan`."
        )
    return shape
