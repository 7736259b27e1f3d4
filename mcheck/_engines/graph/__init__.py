"""The engine for protocols. It compiles one to its state graph, which the C core searches."""
