"""The program that rentbench keeps on each host, as PREFIX/agent.pyz.

Whatever takes long runs under supervisord, detached from SSH. The roles begin it and follow it through the
`rentbench.gpu.agent` action; `exchange` describes that exchange, and `resident` makes it quick.
"""
