---
__kv_store_folder: "{{ kv_store_folder or rentbench_probe.prefix ~ '/kv-store' }}"
__kv_store_path: "{{ __kv_store_folder ~ '/' ~ kv_store_name if kv_store_kind == 'folder' else '' }}"
