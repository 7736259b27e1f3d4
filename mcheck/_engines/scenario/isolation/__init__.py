"""The processes in which executions run, so that nothing outlives one."""
