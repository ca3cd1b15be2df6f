---
catalogue_gpu:
  title: RTX 5090
  names: [NVIDIA GeForce RTX 5090]
  pci_ids: ["2b85"]
  aliases: ["5090"]
  count: 4
  memory_mib: 32607
  bandwidth_gb_s: 1792
  tflops: 210
  open_modules: true
  price: 0.65
  price_source: [CloudRift, October 2025]
