---
catalogue_gpu:
  title: H200
  names: [NVIDIA H200]
  pci_ids: ["2335"]
  aliases: [H200 SXM, H200 SXM5, HGX H200]
  count: 8
  memory_mib: 143771
  bandwidth_gb_s: 4800
  tflops: 990
  nvlink: true
  price: 2.06
  price_source: [CloudRift, January 2026]
