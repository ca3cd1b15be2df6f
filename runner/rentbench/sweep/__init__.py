"""`rentbench run`: what spans layouts and hosts."""
