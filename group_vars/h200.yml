---
catalogue_gpu:
  title: H200
  names: [NVIDIA H200, NVIDIA H200 NVL]
  pci_ids: ["2335", "233b"]
  aliases: [H200 SXM]
  count: 8
  memory_mib: 143771
  bandwidth_gb_s: 4800
  tflops: 990
  nvlink: true
  price: 2.06
