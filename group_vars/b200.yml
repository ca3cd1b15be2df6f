---
catalogue_gpu:
  title: B200
  names: [NVIDIA B200]
  pci_ids: ["2901", "2909"]
  aliases: [B200 SXM, B200 SXM6, HGX B200]
  count: 8
  memory_mib: 183359
  bandwidth_gb_s: 8000
  tflops: 2250
  nvlink: true
  open_modules: true
  price: 2.68
  price_source: [CloudRift, January 2026]
