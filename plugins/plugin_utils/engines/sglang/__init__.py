"""What is particular to SGLang. Its results can be imported; rentbench does not start it."""
