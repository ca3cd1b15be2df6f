"""Tell the models that generate text from those that vLLM serves for another task, by the names in their config."""

import re

from .config_keys import Config

SENTENCE_MODEL = "an embedding model for sentence-transformers"
# The first pattern that an architecture's name matches decides. vLLM 0.35's registry follows these patterns.
_TASKS = {
    r"Whisper|Canary|ASR|Asr|Transcri|ForCTC|ForRNNT|Speech2Text|ForTextToSpeech": "a speech model",
    r"Reward": "a reward model",
    r"Classification|ForRanking|ForJointSchema|ForMultipleChoice": "a classifier or reranker",
    r"ForMaskedLM|ForPreTraining|ForQuestionAnswering": "an encoder",
    r"(LMHead|Chat|ChatGLM|Aquila|Diffusion|MiDashengLM|MossAudio|Ultravox)Model$": "",
    r"Model$|ForRetrieval|ForTextEncoding|ColBERT|ColQwen": "an embedding model",
}
_ENCODER_TYPES = re.compile(r"(distil|modern|nomic_|al|camem)?bert|(xlm-)?roberta|deberta(-v2)?|electra|mpnet")


def other_task(config: Config) -> str:
    """Return what a model is, such as `a reward model`, or nothing if it generates text or may do so."""
    names = config.get("architectures")
    if isinstance(names, list) and names:
        task = next((task for pattern, task in _TASKS.items() if re.search(pattern, str(names[0]))), "")
    else:
        task = "an encoder" if _ENCODER_TYPES.fullmatch(str(config.get("model_type"))) else ""
    return task or ("an encoder-decoder model" if config.get("is_encoder_decoder") else "")
