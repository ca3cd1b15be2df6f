---
catalogue_gpu:
  title: H100 PCIe
  family: h100
  takes_family_settings: true
  names: [NVIDIA H100 PCIe]
  pci_ids: ["2331"]
  aliases: [H100 80GB PCIe, H100 PCIe 80GB]
  memory_mib: 81559
  bandwidth_gb_s: 2000
  tflops: 756
