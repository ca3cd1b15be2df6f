---
model_next: {}
model_keep: []
model_wait: true
