"""The processes in which executions run, so that nothing outlives one or reaches the world.

The caller (`pool`) forks a `supervisor` for each core. That forks a `forkserver`, which has the kernel
confine it and then forks each execution. The supervisor stays outside the confinement: it judges the system
calls that the kernel suspends (`policy`), and puts the execution's `folder` back as it was.
"""
