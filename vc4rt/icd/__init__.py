"""The installable client driver, through which C programs and PyOpenCL reach vc4rt.

`table` lists the entry points, and `installation` builds ``shim.c`` from it. The shim starts
`driver` in the host process and hands each call to `server`, which runs on the bridge's trio
thread, decodes the call's `parameters` and gives them to its function in `calls`.
"""
