"""Which of a Hub repository's files serving needs, and what the Hub's refusals mean."""

from collections.abc import Mapping

HUB_TIMEOUT_S = 20
_OTHER_FORMATS = (".onnx", ".gguf", ".h5", ".msgpack", ".ot", ".tflite", ".pth", ".mlmodel")


def needed_files(sizes: Mapping[str, int]) -> dict[str, int]:
    """Leave out subfolders and second copies of the weights, which can triple a download."""
    files = {name: size for name, size in sizes.items() if "/" not in name and not name.endswith(_OTHER_FORMATS)}
    if any(name.endswith(".safetensors") and not name.startswith("consolidated") for name in files):
        return {name: size for name, size in files.items() if not name.endswith(".bin") and "consolidated" not in name}
    return files


def listing(model: str, revision: str | None) -> tuple[str, dict[str, int]]:
    """The commit that a revision names today, and the sizes of the files that serving needs from it."""
    from huggingface_hub import list_repo_tree, model_info

    commit = str(model_info(model, revision=revision or None, timeout=HUB_TIMEOUT_S).sha)
    entries = list_repo_tree(model, revision=commit)
    return commit, needed_files({entry.path: entry.size for entry in entries if hasattr(entry, "size")})


def refusal(model: str, error: Exception) -> str | None:
    """The cause and remedy of an error that trying again will not mend; None for one that it may."""
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return f"{model} is gated. Accept its terms on huggingface.co, and export HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{model} has no such revision. Check `revision` in the study."
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if status in (401, 403, 404):
        return f"The Hub refused {model} (HTTP {status}). Check the name; for a private model, export HF_TOKEN."
    return None
