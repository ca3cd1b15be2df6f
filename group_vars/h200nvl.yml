---
catalogue_gpu:
  title: H200 NVL
  family: h200
  takes_family_settings: true
  names: [NVIDIA H200 NVL]
  pci_ids: ["233b"]
  aliases: [H200 PCIe]
  memory_mib: 143771
  bandwidth_gb_s: 4800
  tflops: 835
