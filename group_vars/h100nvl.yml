---
catalogue_gpu:
  title: H100 NVL
  family: h100
  takes_family_settings: true
  names: [NVIDIA H100 NVL]
  pci_ids: ["2321"]
  aliases: [H100 NVL 94GB]
  memory_mib: 95830
  bandwidth_gb_s: 3900
  tflops: 835
