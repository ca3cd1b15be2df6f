---
catalogue_gpu:
  title: RTX 4090
  names: [NVIDIA GeForce RTX 4090]
  pci_ids: ["2684"]
  aliases: ["4090"]
  count: 4
  memory_mib: 24564
  bandwidth_gb_s: 1008
  tflops: 165
  price: 0.39
  price_source: [CloudRift, October 2025]
