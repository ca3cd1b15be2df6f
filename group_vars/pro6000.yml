---
catalogue_gpu:
  title: RTX PRO 6000
  names:
    - NVIDIA RTX PRO 6000 Blackwell Workstation Edition
    - NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition
    - NVIDIA RTX PRO 6000 Blackwell Server Edition
  pci_ids: ["2bb1", "2bb4", "2bb5"]
  aliases: [RTX PRO 6000 Blackwell]
  count: 8
  memory_mib: 97887
  bandwidth_gb_s: 1792
  tflops: 500
  open_modules: true
  price: 0.93
  price_source: [CloudRift, January 2026]
