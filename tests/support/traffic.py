"""Writing traffic files, and reading what `rentbench traffic` says of them."""

import json


def lines(*objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


def main_figures(found):
    return found["requests"], found["mean_input_len"], found["mean_output_len"], found["duration_s"]
