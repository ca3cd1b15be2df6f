---
catalogue_gpu:
  title: H100
  names: [NVIDIA H100 80GB HBM3, NVIDIA H100]
  pci_ids: ["2330", "2339"]
  aliases: [H100 SXM, H100 SXM5, H100 80GB, H100 80GB SXM, HGX H100]
  count: 8
  memory_mib: 81559
  bandwidth_gb_s: 3350
  tflops: 990
  nvlink: true
  price: 1.91
  price_source: [CloudRift, January 2026]
