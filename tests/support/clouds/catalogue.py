"""SkyPilot's public price lists. GitHub turns the test's computer away from AWS's, so that comes from the mirror."""

from .. import hardware

# For each instance: the accelerator's name, the machine, and dollars an hour.
TYPES = {
    "lambda": {
        "gpu_4x_rtx5090": ("RTX5090", hardware.RTX_5090, 3.2),
        "gpu_4x_rtx4090": ("RTX4090", hardware.RTX_4090, 2.0),
        "gpu_8x_h100_sxm5": ("H100", hardware.HGX_H100, 24.0),
        "gpu_8x_h200": ("H200", hardware.HGX_H200, 32.0),
    },
    "runpod": {"4x_RTX5090_SECURE": ("RTX5090", hardware.RTX_5090, 3.0)},
    "nebius": {
        "gpu-rtx5090_4gpu-64vcpu-400gb": ("RTX5090", hardware.RTX_5090, 3.6),
        "gpu-h200-sxm_8gpu-128vcpu-1600gb": ("H200", hardware.HGX_H200, 36.0),
    },
    "aws": {"g9.12xlarge": ("RTX5090", hardware.RTX_5090, 6.0)},
}
REGIONS = {
    "lambda": ("us-east-1", "us-west-1"),
    "runpod": ("CA", "US"),
    "nebius": ("eu-north1", "eu-west1", "us-central1"),
    "aws": ("eu-south-1", "us-east-1", "us-west-2"),
}


def _price_list(request):
    provider = request.path.split("/")[-2]
    lines = ["InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region,SpotPrice"]
    for instance, (name, kind, usd) in TYPES[provider].items():
        lines += [f"{instance},{name},{kind.count}.0,64.0,512.0,{usd},{region}," for region in REGIONS[provider]]
    return 200, "\n".join(lines)


SITES = {
    "raw.githubusercontent.com": lambda request: (429, "") if "/aws/" in request.path else _price_list(request),
    "skypilot-catalog.s3.us-east-1.amazonaws.com": _price_list,
}
