import os


def device_count() -> int:
    return len([gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",") if gpu])


def set_device(device: int | str) -> None:
    if int(str(device).removeprefix("cuda:")) >= device_count():
        raise RuntimeError("CUDA error: invalid device ordinal")


def synchronize(device: object = None) -> None:
    """Nothing here is asynchronous."""
