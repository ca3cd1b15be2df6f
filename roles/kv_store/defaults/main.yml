---
kv_store_kind: folder
kv_store_device: cuda
kv_store_folder: ""
kv_store_nfs: ""
kv_store_name: "rentbench-{{ inventory_hostname }}"
kv_store_replicas: 1
kv_store_memory_gb: 16
kv_store_room_bytes: 0
